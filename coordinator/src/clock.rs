//! The coordinator's wall clock, and the leader's steadier one.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use godwit_events::Timestamp;
use godwit_events::units::Span;
use tokio::time::Instant;

use crate::lock;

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

/// The time by which a leader decides.
///
/// The log's time never runs back. If it merely stood still until the wall clock had caught up, a
/// clock that stepped back an hour, or an earlier leader's that was an hour ahead, would hold up
/// every retry and deadline for that hour. So it runs on, a tenth slower, until the two meet.
pub(crate) struct LeaderClock(Mutex<(Timestamp, Instant)>);

impl LeaderClock {
    pub(crate) fn after(newest_event: Timestamp) -> Self {
        Self(Mutex::new((newest_event, Instant::now())))
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.read(now(), Instant::now())
    }

    fn read(&self, wall: Timestamp, instant: Instant) -> Timestamp {
        let mut mark = lock(&self.0);
        let slowed = mark.0 + Span::from((instant - mark.1) * 9 / 10);
        if wall >= slowed {
            *mark = (wall, instant);
        }
        wall.max(slowed)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn time_runs_on_while_the_wall_clock_is_behind_and_then_follows_it() {
        let start = Instant::now();
        let clock = LeaderClock(Mutex::new((Timestamp(100_000), start)));
        let read = |wall: u64, elapsed| {
            clock.read(Timestamp(wall * 1000), start + Duration::from_secs(elapsed)).0 / 1000
        };
        assert_eq!(read(110, 10), 110);
        // It steps back by 20 s.
        assert_eq!(read(100, 20), 119);
        assert_eq!(read(190, 110), 200);
        assert_eq!(read(300, 220), 300);
    }
}
