//! Where a job's GPU-time went.

use godwit_events::api::Receipt;
use godwit_events::{AttemptOutcome, StopManner, Timestamp};

use crate::learn::seconds;
use crate::state::{Attempt, Job};

pub(super) fn receipt(job: &Job, now: Timestamp) -> Receipt {
    let mut receipt = Receipt::default();
    let mut held = 0.0;
    for attempt in &job.attempts {
        add_attempt(&mut receipt, attempt, now);
        held += seconds(attempt.until(now).since(attempt.placed_at));
    }
    if job.tasks().is_none() {
        let life = job.finished.as_deref().map_or(now, |(at, _)| *at).since(job.submitted_at);
        let part =
            job.attempts.last().filter(|last| last.portion().is_some()).map(|last| last.amount());
        let size = part.unwrap_or(job.demand().least_amount(job.demand().gpus.min));
        receipt.queued_gpu_s = (seconds(life) - held).max(0.0) * size.as_f64();
    }
    receipt
}

pub(super) fn add_attempt(receipt: &mut Receipt, attempt: &Attempt, now: Timestamp) {
    let end = attempt.until(now);
    let working = attempt.working_since.or(attempt.started_at).unwrap_or(end).min(end);
    let may_save = attempt.stop.as_ref().is_some_and(|order| order.manner == StopManner::Save);
    let stopping = attempt.stopping_since.filter(|_| may_save).unwrap_or(end).clamp(working, end);
    let is_lost = matches!(
        attempt.outcome(),
        Some(AttemptOutcome::Interrupted(_) | AttemptOutcome::Failed { .. })
    );
    let kept = if is_lost && !attempt.was_carried_on() {
        attempt.saved_at.unwrap_or(working).clamp(working, stopping)
    } else {
        stopping
    };

    let gpu_seconds = |from: Timestamp, to: Timestamp| {
        attempt
            .spells(from, to)
            .fold(0.0, |sum, (from, to, size)| sum + seconds(to.since(from)) * size.as_f64())
    };
    receipt.restarting_gpu_s += gpu_seconds(attempt.placed_at, working);
    receipt.useful_gpu_s += gpu_seconds(working, kept);
    receipt.redone_gpu_s += gpu_seconds(kept, stopping);
    receipt.saving_gpu_s += gpu_seconds(stopping, end);
}
