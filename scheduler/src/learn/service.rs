//! How a job has been served so far, worked out from its attempts.

use godwit_events::Timestamp;
use godwit_events::policy::{PolicySettings, TiresiasOrder};
use godwit_events::units::Span;

use crate::policy::Standing;
use crate::state::Job;

/// It has waited `max_wait`, or it did and has yet to run for a quarter of that.
pub(super) fn is_overdue(job: &Job, max_wait: Span, now: Timestamp) -> bool {
    let mut since = job.eligible_at;
    let mut owed = Span::ZERO;
    for attempt in &job.attempts {
        if attempt.placed_at.since(since) >= max_wait {
            owed = max_wait / 4;
        }
        owed = owed - attempt.until(now).since(attempt.placed_at);
        since = since.max(attempt.until(now));
    }
    owed > Span::ZERO || (job.running().is_none() && now.since(since) >= max_wait)
}

/// The mean time between its last few starts, if it has had that many.
pub(super) fn tenure(job: &Job, now: Timestamp) -> Option<Span> {
    const RECENT: usize = 4;
    let first = job.attempts.iter().rev().nth(RECENT - 1)?;
    Some(now.since(first.placed_at) / RECENT as u64)
}

/// Tiresias's two queues. A job drops once it has had its threshold of GPU-time, and returns,
/// with a clean slate, once it has waited a multiple of the time that it ran.
pub(super) fn standing(job: &Job, policy: &PolicySettings, now: Timestamp) -> Standing {
    let mut ledger = Ledger { entered: job.submitted_at, ..Ledger::default() };
    let mut clock = job.submitted_at;
    for attempt in &job.attempts {
        ledger.wait(clock, attempt.placed_at, policy);
        clock = attempt.until(now);
        ledger.run(attempt.placed_at, clock, attempt.gpus(), policy);
    }
    ledger.wait(clock, now, policy);
    let since = match policy.tiresias_order {
        TiresiasOrder::FirstStart => job.attempts.first().map_or(Timestamp::MAX, |a| a.placed_at),
        TiresiasOrder::QueueEntry => ledger.entered,
    };
    Standing { is_demoted: ledger.is_demoted, since }
}

#[derive(Default)]
struct Ledger {
    is_demoted: bool,
    entered: Timestamp,
    ran: Span,
    service: Span,
    waited: Span,
}

impl Ledger {
    fn run(&mut self, from: Timestamp, to: Timestamp, gpus: u32, policy: &PolicySettings) {
        let allowance = policy.tiresias_threshold - self.service;
        self.ran += to.since(from);
        self.service += to.since(from) * gpus.into();
        if !self.is_demoted && self.service >= policy.tiresias_threshold {
            (self.is_demoted, self.entered) = (true, from + allowance / gpus.into());
        }
    }

    fn wait(&mut self, from: Timestamp, to: Timestamp, policy: &PolicySettings) {
        if self.ran == Span::ZERO || to <= from {
            return;
        }
        let due = from + (self.ran * policy.tiresias_promotion.into() - self.waited);
        self.waited += to.since(from);
        if self.is_demoted && policy.tiresias_promotion > 0 && due <= to {
            *self = Self { entered: due, ..Self::default() };
        }
    }
}
