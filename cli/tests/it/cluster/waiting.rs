//! Waiting on conditions, with one generous bound.

use std::fmt::Debug;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Far beyond what any wait should need, even on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `check` gives a value. Its last `Err` is shown if it never does.
#[track_caller]
pub(crate) fn until<T, E: Debug>(what: &str, mut check: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) if started.elapsed() > PATIENCE => {
                panic!("gave up waiting until {what}; last saw {seen:#?}")
            }
            Err(_) => thread::sleep((started.elapsed() / 10).min(Duration::from_millis(200))),
        }
    }
}

/// Polls until what `look` gives satisfies `holds`, and returns it.
#[track_caller]
pub(crate) fn watch<T: Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    holds: impl Fn(&T) -> bool,
) -> T {
    until(what, || {
        let seen = look();
        if holds(&seen) { Ok(seen) } else { Err(seen) }
    })
}

/// A zombie counts as dead, since a container's first process may never reap it. But its ports and
/// locks are held until its last thread has ended, which on a busy machine is well after its first.
pub(crate) fn is_alive(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.map(|thread| fs::read_to_string(thread.path().join("stat"))).any(|stat| {
        let stat = stat.unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
    })
}

#[track_caller]
pub(crate) fn await_death(pid: u32) {
    watch(&format!("process {pid} is gone"), || is_alive(pid), |alive| !alive);
}
