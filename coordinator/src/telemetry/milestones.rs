//! The turns in a job's life that are worth a number, a span or a line.
//!
//! Each is read from one batch and the state after it. Nothing is remembered in between, so a new
//! leader tells of the end of what an earlier one began.

use std::collections::HashSet;

use godwit_events::{
    AttemptId, AttemptOutcome, Batch, Checkpoint, Event, Interruption, JobId, JobOutcome, Timestamp,
};
use godwit_scheduler::{AttemptCourse, JobCourse, State};

pub(super) struct Scene<'a> {
    pub(super) state: &'a State,
    pub(super) at: Timestamp,
    pub(super) id: JobId,
    pub(super) job: JobCourse<'a>,
    pub(super) what: Milestone<'a>,
}

pub(super) enum Milestone<'a> {
    Submitted,
    Placed(Run<'a>),
    /// Every member has.
    Started(Run<'a>),
    Checkpointed(&'a Checkpoint),
    Ended(Run<'a>, &'a AttemptOutcome),
    Finished(&'a JobOutcome),
}

/// An attempt, and the one before it.
pub(super) struct Run<'a> {
    pub(super) number: u32,
    pub(super) course: AttemptCourse<'a>,
    pub(super) before: Option<AttemptCourse<'a>>,
}

impl<'a> Run<'a> {
    fn of(state: &'a State, id: AttemptId) -> Option<Self> {
        let course = state.attempt_course(id)?;
        let before = course.follows.and_then(|before| state.attempt_course(before));
        Some(Self { number: id.number, course, before })
    }

    /// Why the job had to start again, and when its work was broken off, unless that was its own
    /// doing or its owner's.
    pub(super) fn migration(&self) -> Option<(&'a Interruption, Timestamp)> {
        let before = self.before.as_ref()?;
        let AttemptOutcome::Interrupted(cause) = before.outcome? else { return None };
        let since = before.stopping_since.into_iter().chain(before.until).min()?;
        (*cause != Interruption::Suspended).then_some((cause, since))
    }
}

pub(super) fn of<'a>(batch: &'a Batch, state: &'a State) -> impl Iterator<Item = Scene<'a>> {
    let mut started = HashSet::new();
    batch.events.iter().filter_map(move |event| {
        let what = match event {
            Event::JobSubmitted { .. } => Milestone::Submitted,
            Event::AttemptPlaced { attempt, .. } => Milestone::Placed(Run::of(state, *attempt)?),
            Event::MemberStarted { attempt, .. } => {
                let run = Run::of(state, *attempt)?;
                let is_news = run.course.started_at == Some(batch.at) && started.insert(*attempt);
                is_news.then_some(Milestone::Started(run))?
            }
            Event::CheckpointCommitted { checkpoint, .. } => Milestone::Checkpointed(checkpoint),
            Event::AttemptEnded { attempt, outcome } => {
                Milestone::Ended(Run::of(state, *attempt)?, outcome)
            }
            Event::JobFinished { outcome, .. } => Milestone::Finished(outcome),
            _ => return None,
        };
        let id = event.job()?;
        Some(Scene { state, at: batch.at, id, job: state.job_course(id)?, what })
    })
}

/// One word for how a job ended, and the reason if it did not succeed.
pub(super) fn job_outcome(outcome: &JobOutcome) -> (&'static str, Option<&str>) {
    match outcome {
        JobOutcome::Succeeded => ("succeeded", None),
        JobOutcome::Failed { reason } => ("failed", Some(reason)),
        JobOutcome::Cancelled { reason } => ("cancelled", Some(reason)),
    }
}

/// One word for how an attempt ended. An interruption goes by its cause.
pub(super) fn attempt_outcome(outcome: &AttemptOutcome) -> &'static str {
    match outcome {
        AttemptOutcome::Succeeded => "succeeded",
        AttemptOutcome::Failed { .. } => "failed",
        AttemptOutcome::Interrupted(cause) => cause.code(),
        AttemptOutcome::TimedOut => "timed_out",
        AttemptOutcome::Cancelled => "cancelled",
    }
}
