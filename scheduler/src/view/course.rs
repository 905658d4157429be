//! When things happened to a job, for metrics and traces. Unlike a view, it costs the same however
//! many attempts the job has had.

use std::sync::Arc;

use godwit_events::api::Receipt;
use godwit_events::units::GpuAmount;
use godwit_events::{
    AttemptId, AttemptOutcome, JobId, NodeName, TenantName, Timestamp, TraceParent,
};

use super::receipt::add_attempt;
use crate::State;
use crate::state::{Attempt, Job};

pub struct JobCourse<'a> {
    pub tenant: &'a TenantName,
    pub name: &'a str,
    /// For an array, how many tasks it has.
    pub tasks: Option<u32>,
    /// For a task, its array.
    pub array: Option<JobId>,
    pub traceparent: Option<TraceParent>,
    pub submitted_at: Timestamp,
}

pub struct AttemptCourse<'a> {
    /// The attempt before it. A restore makes the numbers jump.
    pub follows: Option<AttemptId>,
    /// Since when the job had needed nothing but room.
    pub ready_at: Timestamp,
    pub placed_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub stopping_since: Option<Timestamp>,
    /// When it was last known to run, if it has ended.
    pub until: Option<Timestamp>,
    pub outcome: Option<&'a AttemptOutcome>,
    /// Empty if it has no GPU.
    pub model: &'a str,
    /// At its placement.
    pub gpus: GpuAmount,
    attempt: &'a Attempt,
}

impl<'a> AttemptCourse<'a> {
    /// By rank.
    pub fn nodes(&self) -> impl Iterator<Item = &'a NodeName> + use<'a> {
        self.attempt.members.iter().map(|member| &member.seat.node)
    }

    /// For this attempt alone, and so with no time in the queue.
    pub fn receipt(&self, now: Timestamp) -> Receipt {
        let mut receipt = Receipt::default();
        add_attempt(&mut receipt, self.attempt, now);
        receipt
    }
}

impl Job {
    /// Since when it has needed nothing but room, for the attempt that follows `last`.
    pub(super) fn ready_since(&self, last: Option<&Arc<Attempt>>) -> Timestamp {
        last.map_or(self.eligible_at, |last| last.until(self.eligible_at).max(self.eligible_at))
    }
}

impl State {
    pub fn job_course(&self, id: JobId) -> Option<JobCourse<'_>> {
        let job = self.jobs.get(&id)?;
        Some(JobCourse {
            tenant: &job.tenant,
            name: job.spec.display_name(),
            tasks: job.tasks().map(|tasks| tasks.total()),
            array: job.task().map(|task| task.array),
            traceparent: job.traceparent.as_deref().copied(),
            submitted_at: job.submitted_at,
        })
    }

    pub fn attempt_course(&self, id: AttemptId) -> Option<AttemptCourse<'_>> {
        let job = self.jobs.get(&id.job)?;
        let at = job.attempts.binary_search_by_key(&id.number, |it| it.id.number).ok()?;
        let (attempt, earlier) = job.attempts[..=at].split_last()?;
        Some(AttemptCourse {
            follows: earlier.last().map(|before| before.id),
            ready_at: job.ready_since(earlier.last()).min(attempt.placed_at),
            placed_at: attempt.placed_at,
            started_at: attempt.started_at,
            stopping_since: attempt.stopping_since,
            until: attempt.ended.as_ref().map(|(at, _)| attempt.until(*at)),
            outcome: attempt.outcome(),
            model: &attempt.model,
            gpus: attempt.sizes.first()?.1,
            attempt,
        })
    }
}
