//! Jobs whose folders were deleted under them, so that no order can reach their supervisors.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rustix::process::Signal;

use crate::supervisor::{self, processes};

const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// How long killed processes get to go.
const KILL_PATIENCE: Duration = Duration::from_secs(3);

/// Ends every job whose attempt's folder is or was under `root`, going by the process table alone.
/// Each gets TERM, and KILL after `grace`. No agent may be running there.
pub fn stop_strays(root: &Path, grace: Duration) -> anyhow::Result<()> {
    let mut supervisors = supervisor::all_under(root);
    for supervisor in &supervisors {
        supervisor.signal(Signal::TERM);
        supervisor.signal(Signal::CONT);
    }
    let kill_at = Instant::now() + grace;
    loop {
        supervisors.retain(|supervisor| supervisor.is_alive());
        let Some(left) = supervisors.first() else { return Ok(()) };
        let now = Instant::now();
        ensure!(now < kill_at + KILL_PATIENCE, "the job under process {} will not die", left.pid);
        if now >= kill_at {
            // The supervisor is spared, since it clears away the job's container and cgroups.
            let jobs = processes::family(|it| supervisors.iter().any(|own| own.pid == it.parent));
            jobs.iter().for_each(|process| _ = process.id.signal(Signal::KILL));
        }
        std::thread::sleep(LOOK_AGAIN);
    }
}
