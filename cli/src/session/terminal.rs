//! This process's terminal, while a command on a node uses it.

use std::io;
use std::mem::MaybeUninit;

use godwit_events::agent::exec::{Terminal, Window};

/// Every key goes to the command, Ctrl-C too, until this is dropped.
pub(super) struct RawMode(libc::termios);

impl RawMode {
    pub(super) fn enter() -> io::Result<Self> {
        let mut before = MaybeUninit::uninit();
        // SAFETY: `before` is read only once it has been filled, and the pointers are valid.
        unsafe {
            check(libc::tcgetattr(libc::STDIN_FILENO, before.as_mut_ptr()))?;
            let (before, mut raw) = (before.assume_init(), before.assume_init());
            libc::cfmakeraw(&mut raw);
            check(libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &raw))?;
            Ok(Self(before))
        }
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // SAFETY: the pointer is valid. This fails only if the terminal has gone.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &self.0) };
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub(super) fn describe() -> Terminal {
    Terminal { kind: std::env::var("TERM").unwrap_or_else(|_| "xterm".into()), window: window() }
}

pub(super) fn window() -> Window {
    let of = |stream| {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request writes one `winsize`, or fails and leaves it empty.
        unsafe { libc::ioctl(stream, libc::TIOCGWINSZ, &raw mut size) };
        (size.ws_col > 0).then_some(Window { rows: size.ws_row, columns: size.ws_col })
    };
    let streams = [libc::STDOUT_FILENO, libc::STDIN_FILENO, libc::STDERR_FILENO];
    streams.into_iter().find_map(of).unwrap_or(Window { rows: 24, columns: 80 })
}
