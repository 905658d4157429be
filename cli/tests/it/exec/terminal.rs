//! A command on a real pseudo-terminal, as under a user's shell.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use crate::cluster::until;

pub(super) struct Terminal {
    master: File,
    /// Held so that the terminal keeps its modes after the command has gone.
    slave: File,
    pub(super) child: Child,
    unread: Vec<u8>,
}

impl Terminal {
    pub(super) fn start(mut command: Command) -> Self {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
        let master = options.open("/dev/ptmx").unwrap();
        // SAFETY: the calls take a valid descriptor, and nothing else owns the new one.
        let slave = unsafe {
            assert_eq!(libc::unlockpt(master.as_raw_fd()), 0);
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            let slave = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags);
            assert!(slave >= 0);
            File::from_raw_fd(slave)
        };
        resize(&master, 30, 100);
        let end = || slave.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "vt100");
        let controlling = end();
        let take_over = move || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(&controlling)?)
        };
        // SAFETY: it makes two system calls and allocates nothing.
        let child = unsafe { command.pre_exec(take_over) }.spawn().unwrap();
        Self { master, slave, child, unread: Vec::new() }
    }

    pub(super) fn types(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for these words, and forgets all up to them.
    #[track_caller]
    pub(super) fn shows(&mut self, words: &str) {
        let end = until(&format!("the terminal shows {words:?}"), || {
            let _ = self.master.read_to_end(&mut self.unread);
            let at = self.unread.windows(words.len()).position(|it| it == words.as_bytes());
            at.map(|at| at + words.len()).ok_or(String::from_utf8_lossy(&self.unread).into_owned())
        });
        self.unread.drain(..end);
    }

    pub(super) fn resize(&self, rows: u16, columns: u16) {
        resize(&self.master, rows, columns);
    }

    pub(super) fn is_raw(&self) -> bool {
        // SAFETY: the struct holds only integers, and the call fills it.
        let modes = unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            assert_eq!(libc::tcgetattr(self.slave.as_raw_fd(), &mut modes), 0);
            modes
        };
        let usual = libc::ICANON | libc::ECHO | libc::ISIG;
        modes.c_lflag & usual != usual
    }

    #[track_caller]
    pub(super) fn ends(&mut self) -> Option<i32> {
        until("the command ends", || self.child.try_wait().unwrap().ok_or("it runs")).code()
    }
}

fn resize(master: &File, rows: u16, columns: u16) {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request reads one `winsize`.
    assert_eq!(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &size) }, 0);
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
