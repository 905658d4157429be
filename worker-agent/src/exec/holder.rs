//! A holder is the command of a member that only waits for sessions: one beside a launcher, or an
//! interactive job's. So such a member has a user, limits and a container like any other.
//!
//! It is a shell that reads its exit status from a FIFO. It is ready once it has that open.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use godwit_artifacts::User;
use godwit_events::agent::exec::{Party, Phase, Step};
use godwit_events::spec::Run;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, StopManner};
use rustix::fs::{CWD, Mode};
use tokio::time::{Instant, sleep};

use super::{duty_of, reserve_for, session, socket, when};
use crate::folder::Folder;
use crate::member::{Duty, Member};
use crate::records;
use crate::supervisor::protocol::{Order, bare_exit};

/// How long an interactive job keeps its GPUs with no client.
const UNATTENDED: Duration = Duration::from_secs(15);
/// How long the launcher has to fetch the status of a worker that has exited.
const LAST_WORDS: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

fn idle_fifo(folder: &Folder) -> PathBuf {
    folder.launcher().join("idle")
}

fn status_fifo(folder: &Folder) -> PathBuf {
    folder.launcher().join("status")
}

fn own_command(folder: &Folder) -> PathBuf {
    folder.agent().join("command")
}

pub(super) fn idle(folder: &Folder, user: Option<User>) -> io::Result<Run> {
    hold(&idle_fifo(folder), user)
}

pub(super) fn interactive(folder: &Folder, user: Option<User>, run: &Run) -> io::Result<Run> {
    let args = match run {
        Run::Args(args) => args.clone(),
        Run::Shell(script) => ["/bin/sh", "-c", script].map(String::from).into(),
    };
    records::write(&own_command(folder), &args)?;
    hold(&status_fifo(folder), user)
}

fn hold(fifo: &Path, user: Option<User>) -> io::Result<Run> {
    match rustix::fs::mkfifoat(CWD, fifo, Mode::RUSR | Mode::WUSR) {
        Ok(()) | Err(rustix::io::Errno::EXIST) => reserve_for(user, fifo)?,
        Err(error) => return Err(error.into()),
    }
    let script = r#"read -r status <>"$1" && exit "$status""#;
    let args = ["/bin/sh", "-c", script, "godwit-holder", &fifo.to_string_lossy()];
    Ok(Run::Args(args.map(String::from).into()))
}

/// An interactive job's command. Only the first to ask gets it.
pub(super) fn claim_command(folder: &Folder) -> io::Result<Vec<String>> {
    let args = records::read(&own_command(folder))?.ok_or(io::ErrorKind::NotFound)?;
    fs::remove_file(own_command(folder)).map(|()| args)
}

/// This fails unless the holder has the other end.
fn open(fifo: &Path) -> io::Result<File> {
    File::options().write(true).custom_flags(libc::O_NONBLOCK).open(fifo)
}

/// Whether the member has a holder, and its container or `setup` is still in the way.
pub(super) fn is_on_its_way(folder: &Folder) -> bool {
    [idle_fifo(folder), status_fifo(folder)].iter().any(|fifo| fifo.exists() && open(fifo).is_err())
}

/// Ends an interactive job.
pub(super) fn release(folder: &Folder, status: u8) -> io::Result<()> {
    open(&status_fifo(folder))?.write_all(format!("{status}\n").as_bytes())
}

/// Whether the member is to leave a job that carries on. Its workers must not see a `stop` file or
/// a signal, which would stop them all: the launcher takes them away.
pub(crate) fn is_dismissed(duty: &Duty) -> bool {
    let member = &duty.assignment;
    member.gang.get(member.rank as usize).is_some_and(|peer| peer.has_left)
        && member.stop.as_ref().is_some_and(|stop| stop.manner == StopManner::Save)
}

/// How an idle member's holder took its stop says nothing about the job.
pub(crate) fn excuse_holder(folder: &Folder, exit: Exit) -> Exit {
    let is_own = matches!(exit.status, ExitStatus::Code(_) | ExitStatus::Signal(_));
    if is_own && exit.stopped && idle_fifo(folder).exists() {
        return bare_exit(ExitStatus::NotRun);
    }
    exit
}

/// Ends the member's holder, if it has one, when it has no more use.
pub(super) async fn tend(member: &Member) {
    if idle_fifo(&member.folder).exists() {
        leave_after_workers(member).await;
    } else if status_fifo(&member.folder).exists() {
        end_if_unattended(&member.folder).await;
    }
}

async fn leave_after_workers(member: &Member) {
    when(member, |duty| duty.is_some_and(|duty| duty.stop_by.is_some())).await;
    let mut last_at_work = Instant::now();
    let within = loop {
        let workers = workers(&member.folder).await;
        if workers.contains(&Phase::Running) {
            last_at_work = Instant::now();
        }
        if workers.is_empty() || last_at_work.elapsed() > LAST_WORDS {
            break Span::from(LAST_WORDS);
        }
        if duty_of(member).and_then(|duty| duty.stop_by).is_none_or(|by| by <= Instant::now()) {
            break Span::ZERO;
        }
        sleep(LOOK_AGAIN).await;
    };
    let order = Order::Stop { manner: StopManner::Terminate, reason: "left".into(), within };
    // This fails only if the supervisor is gone.
    let _ = order.send(&member.folder);
}

/// A session ends the job itself. This is for a client that died before it began one.
async fn end_if_unattended(folder: &Folder) {
    let mut attended = Instant::now();
    while attended.elapsed() < UNATTENDED || release(folder, session::HUNG_UP).is_err() {
        sleep(Duration::from_secs(1)).await;
        let mut has_use = is_on_its_way(folder);
        for path in session::all(folder, Party::Client) {
            has_use = has_use || socket::is_live(&path).await;
        }
        if has_use {
            attended = Instant::now();
        }
    }
}

async fn workers(folder: &Folder) -> Vec<Phase> {
    let mut phases = Vec::new();
    for path in session::all(folder, Party::Launcher) {
        if let Ok(Ok(answer)) = socket::ask(&path, &Step::Look).await {
            phases.push(answer.phase);
        }
    }
    phases
}
