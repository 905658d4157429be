//! More commands inside a running job: `godwit exec`, interactive jobs, and a launcher's workers.
//!
//! ```text
//! godwit exec ───────────────────────▶ leader ─▶ agent ─▶ session ─▶ command
//! launcher ─▶ ssh ─▶ rank 0's agent ─▶
//! ```
//!
//! | module | runs in | its job |
//! |---|---|---|
//! | `line` | the agent | takes steps from the leader, and sends a launcher's to it |
//! | `holder` | the agent | the command of a member that only waits for sessions |
//! | `launcher`, `hosts` | rank 0's agent | what a launcher is given, kept current |
//! | `session`, `streams`, `command` | a child of the supervisor | one command and its streams |
//! | `ssh`, `words` | the job | stands in for ssh |
//!
//! A session is under the supervisor, so it ends with the job and outlives the agent.

mod command;
mod holder;
mod hosts;
mod launcher;
mod line;
mod session;
mod socket;
mod ssh;
mod streams;
mod words;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use godwit_artifacts::User;
use godwit_events::ExitStatus;
use godwit_events::spec::{JobSpec, RunOn};

pub(crate) use self::holder::{excuse_holder, is_dismissed};
pub(crate) use self::line::Line;
pub(crate) use self::session::start_session;
use crate::folder::{Folder, PASSABLE};
use crate::member::{Duty, Member, Wish};
use crate::text::clip;

/// Runs a session or the stand-in for ssh, if this process was started as one.
pub(crate) fn serve_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os();
    if Path::new(&args.next()?).file_name()? == ssh::NAME {
        return Some(ssh::main(args.collect()));
    }
    if args.next()? != session::FLAG {
        return None;
    }
    let served = session::main(&Folder(args.next()?.into()), args.next()?.to_str()?);
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prepares a member of a job with `run_on: first`, and returns the job as this member is to run
/// it. On rank 0, that is once the other members can take workers.
pub(crate) async fn arrange(
    member: &Member,
    duty: &Duty,
    user: Option<User>,
    env: &mut BTreeMap<String, String>,
) -> Result<JobSpec, ExitStatus> {
    let mut spec = JobSpec::clone(&duty.assignment.spec);
    if spec.run_on != RunOn::First {
        return Ok(spec);
    }
    let fault = |error| ExitStatus::NodeFault(clip(format!("cannot run the job: {error}")));
    let (folder, shared) = (&member.folder, member.folder.launcher());
    fs::create_dir_all(&shared).and_then(|()| set_mode(&shared, PASSABLE)).map_err(fault)?;
    if duty.is_idle() {
        spec.run = holder::idle(folder, user).map_err(fault)?;
    } else {
        launcher::equip(member, &duty.assignment, env).await.map_err(fault)?;
        tokio::select! {
            biased;
            () = when(member, |duty| duty.is_none_or(|duty| duty.stop_by.is_some())) => {
                return Err(ExitStatus::NotRun);
            }
            gathered = hosts::gather(member) => gathered.map_err(fault)?,
        }
        spec.run = match spec.interactive {
            true => holder::interactive(folder, user, &spec.run).map_err(fault)?,
            false => launcher::with_ssh(spec.run, env),
        };
    }
    Ok(spec)
}

/// Tends the member, and meanwhile its launcher or holder.
pub(crate) async fn tend(member: Arc<Member>) -> Arc<Member> {
    let beside = async {
        let mut life = member.life();
        let _ = life.wait_for(|life| life.started).await;
        if member.folder.launcher().exists() {
            tokio::select! {
                _ = life.wait_for(|life| life.exit.is_some()) => {}
                _ = async { tokio::join!(holder::tend(&member), launcher::tend(&member)) } => {}
            }
        }
    };
    tokio::join!(Arc::clone(&member).tend(), beside).0
}

/// Waits until the member's duty passes the test. A dropped member has none.
async fn when(member: &Member, test: impl Fn(Option<&Duty>) -> bool) {
    let passes = |wish: &Wish| match wish {
        Wish::Unknown => false,
        Wish::Assigned(duty) => test(Some(duty)),
        Wish::Dropped => test(None),
    };
    let _ = member.wish.subscribe().wait_for(passes).await;
}

fn duty_of(member: &Member) -> Option<Arc<Duty>> {
    match &*member.wish.borrow() {
        Wish::Assigned(duty) => Some(Arc::clone(duty)),
        Wish::Unknown | Wish::Dropped => None,
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Leaves a socket or FIFO to the job's user alone.
fn reserve_for(user: Option<User>, path: &Path) -> io::Result<()> {
    set_mode(path, 0o600)?;
    user.map_or(Ok(()), |user| chown(path, Some(user.uid), Some(user.gid)))
}
