//! When a job with `on_disconnect: stop` must end, unless its lease is renewed.

use godwit_events::spec::Lease;
use godwit_events::units::Span;
use serde::{Deserialize, Serialize};

/// The time since boot. All processes share it, nobody can set it, and it counts a suspension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Uptime(Span);

impl Uptime {
    pub(crate) fn now() -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live value of the right type, and Linux has this clock.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        Self(Span::from_millis(time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000))
    }

    /// Zero once it has come.
    pub(crate) fn left(self) -> Span {
        self.0 - Self::now().0
    }
}

/// Moments and not lengths, so that an order which waits to be read gains nothing by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Term {
    pub(crate) ends: Uptime,
    pub(crate) kill_at: Uptime,
}

impl Term {
    pub(crate) fn of(lease: Lease, Uptime(asked): Uptime) -> Self {
        let ends = asked + lease.0;
        Self { ends: Uptime(ends), kill_at: Uptime(ends + lease.kill_grace()) }
    }
}
