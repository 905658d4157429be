//! A job, from its submission until it is forgotten.

use std::cmp::Reverse;
use std::sync::Arc;

use godwit_events::agent::Task;
use godwit_events::api::{JobState, TaskCounts};
use godwit_events::spec::Resize;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{
    AttemptId, AttemptOutcome, Checkpoint, Dependency, Digest, Hold, HoldKind, Interruption, JobId,
    JobOutcome, Key, Seq, StopReason, TenantName, Timestamp, TraceParent,
};
use serde::{Deserialize, Serialize};

use super::specs::Spec;
use super::stores::Copies;
use super::{Attempt, Turn};
use crate::demand::Demand;

/// There may be millions, so what few of them have is boxed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: JobId,
    /// A snapshot has it with the spec's shared part.
    #[serde(skip)]
    pub tenant: TenantName,
    pub spec: Spec,
    pub role: Role,
    pub workdir: Option<Digest>,
    /// Only one that its user chose, since any other expires by itself.
    pub key: Option<Box<Key>>,
    /// Its submitter's. It is kept out of the spec, which a repeated key must match.
    pub traceparent: Option<Box<TraceParent>>,
    pub submitted_at: Timestamp,
    pub submitted_seq: Seq,
    /// When it last became free to run: submitted, released or resumed.
    pub eligible_at: Timestamp,
    /// Of the last event about it.
    pub version: Seq,
    pub gate: Option<Gate>,
    pub suspended: bool,
    pub cancelling: bool,
    /// The last event by which a member was cut off whose lease may not be over.
    pub cut_off: Option<Seq>,
    pub hold: Option<Box<Hold>>,
    /// Oldest first. Only the last can be live.
    pub attempts: Vec<Arc<Attempt>>,
    /// No new attempt has a number up to this, which a past epoch may have used.
    pub attempts_after: u32,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    pub copies: Option<Box<Copies>>,
    /// Why its newest save was abandoned, until a later one commits.
    pub abandoned_save: Option<Box<str>>,
    pub finished: Option<Box<(Timestamp, JobOutcome)>>,
}

// With its counts of references, it then fits the allocator's blocks of 320 bytes.
const _: () = assert!(size_of::<Job>() <= 304);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Role {
    Single,
    Task(Task),
    /// Never runs itself. It finishes with its last task.
    Array(Box<Tasks>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tasks {
    pub counts: TaskCounts,
    /// How many are behind [`Gate::Array`].
    pub gated: u32,
    /// The newest task that was let through that gate.
    pub last_released: Option<JobId>,
    pub started_at: Option<Timestamp>,
}

impl Tasks {
    pub(crate) fn total(&self) -> u32 {
        self.counts.finished() + self.counts.unfinished()
    }
}

/// What keeps a job out of the queue until it is released.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Gate {
    Dependencies(Vec<Dependency>),
    /// Its array has dependencies, or as many tasks under way as it allows.
    Array,
    Backoff(Timestamp),
    /// All its checkpoints are in stores that are lost.
    Stores,
}

impl Job {
    pub(crate) fn state(&self) -> JobState {
        match (self.finished.as_deref(), self.tasks()) {
            (Some((_, JobOutcome::Succeeded)), _) => JobState::Succeeded,
            (Some((_, JobOutcome::Failed { .. })), _) => JobState::Failed,
            (Some((_, JobOutcome::Cancelled { .. })), _) => JobState::Cancelled,
            (None, Some(tasks)) => match tasks.counts {
                TaskCounts { running: 1.., .. } => JobState::Running,
                TaskCounts { pending: 0, suspended: 1.., .. } => JobState::Suspended,
                _ => JobState::Pending,
            },
            (None, None) if self.running().is_some() => JobState::Running,
            (None, None) if self.suspended => JobState::Suspended,
            (None, None) => JobState::Pending,
        }
    }

    pub(crate) fn demand(&self) -> &Arc<Demand> {
        self.spec.demand()
    }

    pub(crate) fn tasks(&self) -> Option<&Tasks> {
        match &self.role {
            Role::Array(tasks) => Some(tasks),
            _ => None,
        }
    }

    pub(crate) fn task(&self) -> Option<Task> {
        match self.role {
            Role::Task(task) => Some(task),
            _ => None,
        }
    }

    pub(crate) fn dependencies(&self) -> &[Dependency] {
        match &self.gate {
            Some(Gate::Dependencies(after)) => after,
            _ => &[],
        }
    }

    /// The one attempt that may still commit a checkpoint or an outcome.
    pub(crate) fn current(&self) -> Option<&Arc<Attempt>> {
        self.attempts.last().filter(|attempt| attempt.ended.is_none())
    }

    /// The current attempt, unless its node is silent.
    pub(crate) fn running(&self) -> Option<&Arc<Attempt>> {
        self.current().filter(|attempt| attempt.silenced.is_none())
    }

    pub(crate) fn next_attempt(&self) -> AttemptId {
        let last = self.attempts.last().map_or(0, |last| last.id.number);
        AttemptId { job: self.id, number: last.max(self.attempts_after) + 1 }
    }

    /// It waits in the queue: it is ready, and no place is chosen for it.
    pub(crate) fn is_queued(&self) -> bool {
        self.is_ready() && self.destination().is_none()
    }

    pub(crate) fn destination(&self) -> Option<&Hold> {
        self.hold.as_deref().filter(|hold| hold.kind == HoldKind::Destination)
    }

    pub(crate) fn reservation(&self) -> Option<&Hold> {
        self.hold.as_deref().filter(|hold| hold.kind == HoldKind::Reservation)
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.current().is_some_and(|attempt| attempt.stop.is_some())
    }

    /// It is being stopped, and will want to run again at once.
    pub(crate) fn will_requeue(&self) -> bool {
        let stop = self.running().and_then(|attempt| attempt.stop.as_ref());
        stop.is_some_and(|order| matches!(order.reason, StopReason::Interrupted(_)))
            && !self.suspended
            && !self.cancelling
    }

    pub(crate) fn is_elastic(&self) -> bool {
        self.demand().gpus.min < self.demand().gpus.max
    }

    /// It needs nothing but room.
    pub(crate) fn is_ready(&self) -> bool {
        self.state() == JobState::Pending
            && self.gate.is_none()
            && self.cut_off.is_none()
            && self.tasks().is_none()
    }

    pub(crate) fn turn(&self) -> Turn {
        (Reverse(self.spec.priority), self.id)
    }

    pub(crate) fn can_save(&self) -> bool {
        self.spec.checkpoint.is_some()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.spec.resize == Resize::Live
    }

    /// It is a Kubeflow job whose workers run on through a resize, wherever they keep their seats.
    pub(crate) fn resizes_in_place(&self) -> bool {
        self.demand().per_pod.is_some() && self.is_elastic()
    }

    /// Its size can change without its work being lost.
    pub(crate) fn can_resize(&self) -> bool {
        self.can_save() || self.is_live()
    }

    /// It is live, and its destination is only what it is about to gain.
    pub(crate) fn is_growing(&self) -> bool {
        self.destination().is_some() && self.running().is_some_and(|attempt| attempt.stop.is_none())
    }

    pub(crate) fn outcomes(&self) -> impl DoubleEndedIterator<Item = &AttemptOutcome> {
        self.attempts.iter().filter_map(|attempt| attempt.outcome())
    }

    /// Its last few attempts all ended in a GPU fault before they had saved. Cards rarely fail in a
    /// row by chance, and a job that is the cause would have every card of the cluster quarantined.
    pub(crate) fn breaks_gpus(&self) -> bool {
        const IN_A_ROW: usize = 3;
        let is_fault = |attempt: &&Arc<Attempt>| {
            attempt.saved_at.is_none()
                && matches!(
                    attempt.outcome(),
                    Some(AttemptOutcome::Interrupted(Interruption::GpuFault { .. }))
                )
        };
        self.attempts.iter().rev().take_while(is_fault).nth(IN_A_ROW - 1).is_some()
    }

    pub(crate) fn failures(&self) -> u32 {
        self.outcomes().filter(|end| matches!(end, AttemptOutcome::Failed { .. })).count() as u32
    }

    /// Over all attempts.
    pub(crate) fn running_time(&self, now: Timestamp) -> Span {
        self.attempts.last().map_or(Span::ZERO, |last| last.ran_before + last.running_time(now))
    }

    /// Over all attempts, at each size that it has had.
    pub(crate) fn gpu_time(&self, now: Timestamp) -> Span {
        let started =
            self.attempts.iter().filter_map(|a| Some(a.spells(a.started_at?, a.until(now))));
        let each = started.flatten().map(|(from, to, amount)| to.since(from) * amount.0);
        each.fold(Span::ZERO, |sum, time| sum + time) / GpuAmount::WHOLE.into()
    }

    /// When the running attempt uses up the job's time limit.
    pub(crate) fn limit_at(&self) -> Option<Timestamp> {
        let attempt = self.running()?;
        Some(attempt.started_at? + (self.spec.time_limit? - attempt.ran_before))
    }

    /// When the job should have left its nodes, if it runs from now on and anything tells.
    ///
    /// A start or a kill that drags on does not put this off. Each job let in by such a delay
    /// could add its own, and the job that they all passed would starve.
    pub(crate) fn gone_by(&self, now: Timestamp) -> Option<Timestamp> {
        let attempt = self.running();
        let from = attempt.filter(|a| a.started_at.is_none()).map_or(now, |a| a.placed_at);
        let planned = self.demand().longest_stay.map(|stay| from + (stay - self.running_time(now)));
        let ordered = attempt.and_then(|attempt| Some(attempt.stop.as_ref()?.deadline));
        planned.into_iter().chain(ordered).min()
    }

    /// The next moment at which something is due for this job.
    pub(crate) fn timer(&self) -> Option<Timestamp> {
        let backoff = match self.gate {
            Some(Gate::Backoff(until)) => Some(until),
            _ => None,
        };
        // One that only waits for its last upload has nothing left to stop or to ask.
        let undisturbed = self.running().filter(|a| a.stop.is_none() && a.active_members() > 0);
        let limit = undisturbed.and_then(|_| self.limit_at());
        let save = undisturbed.and_then(|attempt| attempt.next_save);
        let hold = self.hold.as_ref().map(|hold| hold.expires);
        [backoff, limit, save, hold].into_iter().flatten().min()
    }
}
