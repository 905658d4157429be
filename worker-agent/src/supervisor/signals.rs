//! A clean slate for the supervisor, and so for the job: nothing of the agent's is inherited.

use std::fs::{self, File};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, RawFd};
use std::ptr;

/// The supervisor's signals, as something to poll.
pub(super) struct Signals(File);

impl Signals {
    /// Blocks every signal, so that none but KILL ends the supervisor unrecorded, and gives each
    /// its default action, which is what the job will inherit.
    pub(super) fn take_over() -> io::Result<Self> {
        let mut all = MaybeUninit::<libc::sigset_t>::uninit();
        // The kernel's `struct sigaction` for SIG_DFL. libc's wrapper refuses its own signals.
        let default_action = [0_u64; 4];
        // SAFETY: `all` is filled before it is read, the other pointers are valid or null, and
        // this process has no handler that it relies on.
        let fd = unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), ptr::null_mut());
            for signal in 1..=libc::SIGRTMAX() {
                let no_old = ptr::null_mut::<u64>();
                libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, no_old, 8_usize);
            }
            libc::signalfd(-1, all.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd) }))
    }

    /// Takes the pending signals, and says whether one asks the supervisor to end.
    pub(super) fn asks_to_end(&mut self) -> bool {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        let mut asked = false;
        while self.0.read_exact(&mut info).is_ok() {
            let signal = i32::from_ne_bytes([info[0], info[1], info[2], info[3]]);
            asked |= matches!(signal, libc::SIGTERM | libc::SIGINT);
        }
        asked
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn unblock_all() {
    let mut none = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `none` is emptied before it is read.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
}

/// Closes what the agent's own parent, or a C library, left open.
///
/// # Safety
/// Nothing in this process may own a descriptor beyond the standard three.
pub(super) unsafe fn close_inherited_files() -> io::Result<()> {
    let open = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = open.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > libc::STDERR_FILENO) {
        // SAFETY: the caller vouches that it has no owner.
        unsafe { libc::close(fd) };
    }
    Ok(())
}
