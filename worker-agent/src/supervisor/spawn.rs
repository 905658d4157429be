//! Starting the first process of a job's step, already inside its cgroups and as its user.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use godwit_artifacts::User;
use godwit_events::ExitStatus;
use godwit_events::output::Stream;

use super::protocol::Launch;
use super::signals;
use super::streams::Streams;
use crate::text::clip;

pub(super) fn make_cgroups(launch: &Launch) -> io::Result<()> {
    // If this is refused, the subreaper still holds the job.
    let _ = launch.cgroup.as_ref().map(fs::create_dir);
    launch.limits.iter().try_for_each(|limit| limit.impose())
}

/// Returns the pid once the program is running, or else whose fault it is that it is not.
pub(super) fn spawn(
    launch: &Launch,
    mut command: Command,
    streams: &Streams,
) -> io::Result<Result<i32, ExitStatus>> {
    command.stdin(Stdio::null());
    if launch.container.is_some() {
        command.stdout(streams.end(Stream::Note)?).stderr(streams.end(Stream::Note)?);
        return Ok(Ok(command.process_group(0).spawn()?.id().cast_signed()));
    }
    command.stdout(streams.end(Stream::Stdout)?).stderr(streams.end(Stream::Stderr)?);

    // A successful exec closes this pipe; a failed one writes its errno, and a failure before
    // that writes the negative.
    let (mut verdict, mut verdict_end) = io::pipe()?;
    let (pid, is_in_cgroup) = fork_into(launch.cgroup.as_deref())?;
    if pid == 0 {
        // In a session of its own, the job's `kill 0` does not reach the supervisor.
        let _ = rustix::process::setsid();
        signals::unblock_all();
        let number = |error: io::Error| error.raw_os_error().unwrap_or(libc::EINVAL);
        let errno = match confine(launch, is_in_cgroup) {
            Ok(()) => number(command.exec()),
            Err(error) => -number(error),
        };
        let _ = verdict_end.write_all(&errno.to_ne_bytes());
        // SAFETY: ends this copy of the process without running the original's clean-up.
        unsafe { libc::_exit(127) };
    }
    drop(verdict_end);
    let mut errno = [0; size_of::<i32>()];
    Ok(match verdict.read_exact(&mut errno) {
        Ok(()) => Err(blame(command.get_program(), i32::from_ne_bytes(errno))),
        Err(_) => Ok(pid),
    })
}

/// Puts this process under the job's limits, and gives up for good all that its user lacks.
pub(super) fn confine(launch: &Launch, is_in_cgroup: bool) -> io::Result<()> {
    launch.limits.iter().try_for_each(|limit| limit.enter(is_in_cgroup))?;
    let Some(User { uid, gid }) = launch.user else { return Ok(()) };
    // An agent may be shielded from the kernel's search for memory, and a job must not be.
    if fs::read("/proc/self/oom_score_adj").is_ok_and(|score| score.starts_with(b"-")) {
        fs::write("/proc/self/oom_score_adj", "0")?;
    }
    rustix::process::umask(0o077.into());
    // SAFETY: these take only integers, and an empty list.
    let failed = unsafe {
        libc::setgroups(0, std::ptr::null()) != 0
            || libc::setresgid(gid, gid, gid) != 0
            || libc::setresuid(uid, uid, uid) != 0
            || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn blame(program: &OsStr, errno: i32) -> ExitStatus {
    if errno < 0 {
        let error = io::Error::from_raw_os_error(-errno);
        return ExitStatus::NodeFault(format!("cannot give the job its limits and user: {error}"));
    }
    let why = clip(format!("{program:?}: {}", io::Error::from_raw_os_error(errno)));
    match errno {
        libc::EAGAIN | libc::EIO | libc::EMFILE | libc::ENFILE | libc::ENOMEM => {
            ExitStatus::NodeFault(why)
        }
        _ => ExitStatus::CannotStart(why),
    }
}

/// Like `fork`: 0 in the child, and the child's pid in the parent. The child also learns whether
/// it is in the cgroup.
///
/// Moving a process into a cgroup waits several milliseconds for an RCU grace period. Being born
/// there does not, so moving is only for old kernels and for sandboxes that forbid `clone3`.
fn fork_into(cgroup: Option<&Path>) -> io::Result<(i32, bool)> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    if let Some(folder) = cgroup.and_then(|path| File::open(path).ok()) {
        // SAFETY: the struct holds only integers, and zero is the default of each.
        let mut args: libc::clone_args = unsafe { std::mem::zeroed() };
        args.flags = CLONE_INTO_CGROUP;
        args.exit_signal = libc::SIGCHLD as u64;
        args.cgroup = folder.as_raw_fd() as u64;
        // SAFETY: without CLONE_VM this is a fork, and the supervisor has one thread, so the
        // child inherits no held lock.
        let pid = unsafe { libc::syscall(libc::SYS_clone3, &raw const args, size_of_val(&args)) };
        if pid >= 0 {
            return Ok((pid as i32, true));
        }
    }
    // SAFETY: the supervisor has one thread, so the child inherits no held lock.
    match (unsafe { libc::fork() }, cgroup) {
        (..0, _) => Err(io::Error::last_os_error()),
        (0, Some(cgroup)) => Ok((0, join(cgroup))),
        (pid, _) => Ok((pid, false)),
    }
}

/// Moves this process into a cgroup, and says whether it could.
pub(super) fn join(cgroup: &Path) -> bool {
    fs::write(cgroup.join("cgroup.procs"), "0").is_ok()
}
