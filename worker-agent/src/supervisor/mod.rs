//! The supervisor: one small process for each attempt, which lets the job outlive the agent.
//!
//! It owns the job's processes, output and exit status. It has one thread and sleeps in `poll`.
//! The agent starts it with the `orders` FIFO as standard input and the `news` FIFO as standard
//! output. A byte of news means "look again", and the end of news means that the supervisor is
//! gone. So any later agent can adopt it by opening two paths, and no pid is ever trusted.

pub(crate) mod cgroup;
mod command;
pub(crate) mod container;
pub(crate) mod control;
mod first_error;
mod launchers;
pub(crate) mod lease;
pub(crate) mod limits;
mod output;
pub(crate) mod processes;
pub(crate) mod protocol;
mod ranks;
mod signals;
mod spawn;
mod stop;
mod streams;
mod watch;

use std::path::Path;
use std::process::ExitCode;

pub(crate) use self::command::beside;
pub(crate) use self::output::note_in;
use self::processes::ProcessId;
pub(crate) use self::ranks::RANK_VARIABLES;
use crate::folder::Folder;

/// The first argument of a supervisor. The second is its attempt's folder.
pub(crate) const FLAG: &str = "--supervise-attempt";

/// Runs the supervisor, if this process was started as one. Call it first in `main`: it relies
/// on being the only thread.
pub fn supervise_if_asked() -> Option<ExitCode> {
    if let Some(status) = crate::exec::serve_if_asked() {
        return Some(status);
    }
    let mut args = std::env::args_os().skip(1);
    if args.next()? != FLAG {
        return None;
    }
    let recorded = watch::supervise(&Folder(args.next()?.into()));
    Some(if recorded.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The supervisors that were started with a folder under `root`, whether or not it still exists.
pub(crate) fn all_under(root: &Path) -> Vec<ProcessId> {
    let is_one = |id: &ProcessId| match &id.arguments()[..] {
        [_, flag, folder] => flag == FLAG && Path::new(folder).starts_with(root),
        _ => false,
    };
    processes::all().filter(|it| !it.is_fork).map(|it| it.id).filter(is_one).collect()
}

/// When the FIFO is full, the agent has been told enough.
fn tell_agent() {
    let _ = rustix::io::write(std::io::stdout(), b".");
}
