//! A session's command, on pipes or a pseudo-terminal.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use godwit_events::agent::exec::{Terminal, Window};
use godwit_events::output::{MAX_FRAME_BYTES, Stream};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Signal;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::process::Child;
use tokio::task::JoinSet;

use super::streams::Streams;
use crate::folder::Folder;
use crate::supervisor::processes::{self, Process, ProcessId};
use crate::supervisor::protocol::{Fate, Launch};

/// Finds the command's processes even in a container, where they are not our descendants.
pub(super) const SESSION_VARIABLE: &str = "GODWIT_SESSION";
/// What the supervisor sends to the job. The session must outlast these, for the last output.
const IGNORED: [i32; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
/// As much as a pipe can hold. Any more after the exit comes from a process that was left behind.
const MAX_LAST_BYTES: usize = 1 << 20;

type End = Arc<AsyncFd<OwnedFd>>;

pub(super) struct Handle {
    /// The first process, and those that have been signalled, which may have lost their parents.
    known: Mutex<HashSet<ProcessId>>,
    tag: String,
    terminal: Option<End>,
}

pub(super) fn ignore_signals() {
    set_action(libc::SIG_IGN);
    // The supervisor blocks them all, and a blocked signal would pass for one that is handled.
    // SAFETY: an empty set is all zeroes, and the old set is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut()) };
}

fn set_action(action: libc::sighandler_t) {
    for signal in IGNORED {
        // SAFETY: the action is not a handler.
        unsafe { libc::signal(signal, action) };
    }
}

pub(super) fn spawn(
    launch: &Launch,
    folder: &Folder,
    session: &str,
    args: &[String],
    terminal: Option<Terminal>,
    streams: &Arc<Streams>,
) -> io::Result<Handle> {
    let mut env = vec![(SESSION_VARIABLE, session.to_owned())];
    env.extend(terminal.iter().map(|terminal| ("TERM", terminal.kind.clone())));
    let has_terminal = terminal.is_some();
    let mut command = crate::supervisor::beside(launch, folder, args, &env, has_terminal)?;
    let (theirs, input, outputs) = match terminal {
        Some(Terminal { window, .. }) => {
            let (master, slave) = open_terminal(window)?;
            let master = watched(master)?;
            let theirs = [slave.try_clone()?, slave.try_clone()?, slave];
            (theirs, Arc::clone(&master), vec![(Stream::Stdout, master)])
        }
        None => {
            let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
            let (out, err) = (watched(stdout.0.into())?, watched(stderr.0.into())?);
            let theirs = [stdin.0.into(), stdout.1.into(), stderr.1.into()];
            (theirs, watched(stdin.1.into())?, vec![(Stream::Stdout, out), (Stream::Stderr, err)])
        }
    };
    if let Some(user) = launch.user {
        // Or it could not open /dev/stdout.
        theirs.iter().try_for_each(|end| fchown(end, Some(user.uid), Some(user.gid)))?;
    }
    let [stdin, stdout, stderr] = theirs;
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let detach = move || {
        set_action(libc::SIG_DFL);
        // It may lead a session already.
        let _ = rustix::process::setsid();
        if has_terminal {
            rustix::process::ioctl_tiocsctty(io::stdin())?;
        }
        Ok(())
    };
    // SAFETY: this process has one thread, so the child inherits no held lock.
    unsafe { command.pre_exec(detach) };
    let child = tokio::process::Command::from(command).spawn()?;
    let first = child.id().and_then(|pid| Process::read(pid.cast_signed()));
    let handle = Handle {
        known: Mutex::new(first.map(|process| process.id).into_iter().collect()),
        tag: format!("{SESSION_VARIABLE}={session}"),
        terminal: has_terminal.then(|| Arc::clone(&input)),
    };
    tokio::spawn(feed(input, Arc::clone(streams)));
    tokio::spawn(collect(child, outputs, Arc::clone(streams), Fate::read(&folder.fate()).main));
    Ok(handle)
}

impl Handle {
    pub(super) fn resize(&self, window: Window) {
        if let Some(master) = &self.terminal {
            // SAFETY: the request reads one `winsize`.
            unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &winsize(window)) };
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        for process in self.processes() {
            process.signal(signal);
            // A suspended process would not act on it.
            process.signal(Signal::CONT);
        }
    }

    /// Returns when all its processes are gone.
    pub(super) async fn end_with(&self, signal: Signal) {
        self.signal(signal);
        while !self.processes().is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
            if signal == Signal::KILL {
                self.signal(signal);
            }
        }
    }

    fn processes(&self) -> Vec<ProcessId> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let is_tagged = |id: ProcessId| id.has_variable(|it| it == self.tag.as_bytes());
        let family = processes::family(|it| known.contains(&it.id) || is_tagged(it.id));
        *known = family.iter().map(|process| process.id).collect();
        family.iter().map(|process| process.id).collect()
    }
}

fn winsize(Window { rows, columns }: Window) -> libc::winsize {
    libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}

fn open_terminal(window: Window) -> io::Result<(OwnedFd, OwnedFd)> {
    let (mut master, mut slave, size) = (0, 0, winsize(window));
    // SAFETY: the pointers are valid or null, and nothing else owns the new descriptors.
    let ends = unsafe {
        if libc::openpty(&mut master, &mut slave, ptr::null_mut(), ptr::null(), &size) != 0 {
            return Err(io::Error::last_os_error());
        }
        (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(slave))
    };
    [&ends.0, &ends.1].iter().try_for_each(|end| fcntl_setfd(end, FdFlags::CLOEXEC))?;
    Ok(ends)
}

fn watched(end: OwnedFd) -> io::Result<End> {
    fcntl_setfl(&end, OFlags::NONBLOCK)?;
    // SAFETY: an `OwnedFd` is one open descriptor for as long as it lives.
    Ok(Arc::new(unsafe { AsyncFd::register(end) }?))
}

async fn feed(input: End, streams: Arc<Streams>) -> io::Result<()> {
    loop {
        let data = streams.next_input().await;
        if data.is_empty() {
            return Ok(());
        }
        let mut rest = data.as_slice();
        while !rest.is_empty() {
            let mut ready = input.writable().await?;
            // A terminal that nobody holds stays ready, and takes nothing.
            if ready.ready().is_write_closed() {
                return Ok(());
            }
            if let Ok(written) = ready.try_io(|end| Ok(rustix::io::write(end, rest)?)) {
                rest = &rest[written?..];
            }
        }
    }
}

async fn copy(stream: Stream, output: End, streams: Arc<Streams>) {
    let mut buffer = vec![0; MAX_FRAME_BYTES];
    loop {
        streams.room_for_output().await;
        let read =
            output.async_io(Interest::READABLE, |end| Ok(rustix::io::read(end, &mut buffer)?));
        let Ok(length @ 1..) = read.await else { return };
        streams.record(stream, &buffer[..length]);
    }
}

/// Does not wait for the streams to end, since a process in the background may hold them.
async fn collect(
    mut child: Child,
    outputs: Vec<(Stream, End)>,
    streams: Arc<Streams>,
    job: Option<ProcessId>,
) {
    let mut copying = JoinSet::new();
    for (stream, output) in outputs.iter().cloned() {
        copying.spawn(copy(stream, output, Arc::clone(&streams)));
    }
    let ended = child.wait().await.ok();
    copying.shutdown().await;
    let mut buffer = vec![0; MAX_FRAME_BYTES];
    for (stream, output) in outputs {
        let mut copied = 0;
        while copied < MAX_LAST_BYTES
            && let Ok(length @ 1..) = rustix::io::read(&output, &mut buffer)
        {
            streams.record(stream, &buffer[..length]);
            copied += length;
        }
    }
    let status = ended.and_then(|ended| ended.code().or(ended.signal().map(|signal| 128 + signal)));
    // The supervisor is clearing up, and this process is next. That tells the caller more.
    if status == Some(128 + libc::SIGKILL) && job.is_some_and(|job| !job.is_alive()) {
        return;
    }
    streams.finish(status.map_or(u8::MAX, |status| status as u8));
}
