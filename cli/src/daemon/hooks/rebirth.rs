//! A death that undoes itself.
//!
//! The daemon replaces itself with a process that only sleeps, and that then becomes the daemon
//! again. To everything that the daemon was doing, `exec` is as sudden as KILL: its threads stop
//! where they are, and its sockets and locks go. Yet the pid lives, so no service manager steps in.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::time::Instant;

/// The first argument of the sleeper. Milliseconds follow, then the data folder of a machine that
/// is to vanish or an empty word, and then the daemon's own arguments.
const FLAG: &str = "--sit-out-fault";

#[derive(Clone, Copy)]
pub(super) struct Rebirth {
    pub(super) at: Instant,
    /// Otherwise it is only for a daemon that fails, and a TERM still ends it for good.
    pub(super) even_if_stopped: bool,
}

/// Returns only if it cannot.
pub(super) fn die_until(end: Instant, vanish: Option<&Path>) -> anyhow::Error {
    let millis = end.saturating_duration_since(Instant::now()).as_millis().to_string();
    let own = [FLAG.into(), millis.into(), vanish.map(OsString::from).unwrap_or_default()];
    become_godwit(own.into_iter().chain(env::args_os().skip(1)))
}

/// Runs the sleeper, if this process was started as one.
pub(crate) fn sit_out_if_asked() -> Option<ExitCode> {
    let mut args = env::args_os().skip(1);
    if args.next()? != FLAG {
        return None;
    }
    let (millis, vanish) = (args.next()?.to_str()?.parse().ok()?, args.next()?);
    if !vanish.is_empty()
        && let Err(error) = godwit_worker_agent::forget_machine(Path::new(&vanish))
    {
        crate::show::warning(&format!("{error:#}"));
    }
    thread::sleep(Duration::from_millis(millis));
    Some(crate::failure::report(&become_godwit(args)))
}

fn become_godwit(args: impl Iterator<Item = OsString>) -> anyhow::Error {
    // The second path still works after an upgrade has replaced the file, but changes the name in ps.
    let program = env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(program.unwrap_or_else(|| PathBuf::from("/proc/self/exe")));
    let error = command.arg0(env::args_os().next().unwrap_or_default()).args(args).exec();
    anyhow::Error::new(error).context("cannot start godwit anew")
}

/// The supervisors of an earlier life are still this pid's children, and would stay as zombies.
pub(super) fn reap_inherited_children() {
    let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    for child in children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
        thread::spawn(move || waitpid(Some(child), WaitOptions::empty()));
    }
}
