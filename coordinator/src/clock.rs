//! The coordinator's wall clock.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use godwit_events::Timestamp;

static SHIFT_MILLIS: AtomicI64 = AtomicI64::new(0);

/// The machine's clock, as this process's coordinators see it.
pub fn now() -> Timestamp {
    let machine = Timestamp::from(SystemTime::now());
    Timestamp(machine.0.saturating_add_signed(SHIFT_MILLIS.load(Ordering::Relaxed)))
}

/// Has [`now`] read this far from the machine's clock. It is for a daemon that allows chaos.
pub fn shift_clock(millis: i64) {
    SHIFT_MILLIS.store(millis, Ordering::Relaxed);
}
