//! Doing file work with a job's rights, in a process that runs as root.

use std::io;

use libc::c_long;
use serde::{Deserialize, Serialize};

/// Leaves an id as it is.
const SAME: u32 = u32::MAX;

/// Whom a job runs as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// Runs `work` on this thread with this user's rights and no others. It must start no thread.
    ///
    /// The real and saved ids stay root's, so the user can neither signal nor trace the thread.
    pub fn act<T>(self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let own = Self::of_thread();
        if own == self {
            return work();
        }
        let groups = rustix::process::getgroups()?.iter().map(|gid| gid.as_raw()).collect();
        set_groups(&[])?;
        let _restore = Restore { user: own, groups };
        set_effective(libc::SYS_setresgid, self.gid)?;
        set_effective(libc::SYS_setresuid, self.uid)?;
        work()
    }

    fn of_thread() -> Self {
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }
}

struct Restore {
    user: User,
    groups: Vec<u32>,
}

impl Drop for Restore {
    fn drop(&mut self) {
        let restored = set_effective(libc::SYS_setresuid, self.user.uid)
            .and_then(|()| set_effective(libc::SYS_setresgid, self.user.gid))
            .and_then(|()| set_groups(&self.groups));
        // The thread would go on to do another tenant's work with these rights.
        if restored.is_err() {
            std::process::abort();
        }
    }
}

// These are bare system calls, because libc's wrappers would change every thread.

fn set_effective(call: c_long, id: u32) -> io::Result<()> {
    // SAFETY: both calls take three integers.
    checked(unsafe { libc::syscall(call, SAME, id, SAME) })
}

fn set_groups(groups: &[u32]) -> io::Result<()> {
    // SAFETY: the pointer is valid for that many ids.
    checked(unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) })
}

fn checked(result: c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
