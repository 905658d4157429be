//! What the checker reads: plain records, from a real cluster or a simulated one.
//!
//! The clients and the jobs are the witnesses. The cluster's events are only its claims, and each
//! is held against what the witnesses saw.

use godwit_events::api::JobState;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{AttemptId, Event, JobId, Rank, Seq, Timestamp};
use serde::{Deserialize, Serialize};

/// Everything that is known of one run, once its faults have ended and the cluster has had time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    pub submissions: Vec<Submission>,
    pub executions: Vec<Execution>,
    /// The cluster's events about these jobs and its stores, in order. Others are ignored.
    pub events: Vec<Event>,
    pub end: End,
    /// How far apart two nodes' clocks may be. Zero on one machine.
    pub clock_error: Span,
    /// Set when the jobs' records came through their logs, whose ends a lost node takes with it.
    /// Nothing is then concluded from the absence of a line.
    pub may_have_gaps: bool,
}

/// One job as its client knows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    /// Its idempotency key, which the job also knows and repeats in its own record.
    pub key: String,
    /// The id in each reply, if it was sent more than once. Empty if none came.
    pub acknowledged: Vec<JobId>,
    /// The job fails by its own fault. Any other must succeed, whatever is done to the cluster.
    pub fails: bool,
    /// A cancel was sent, answered or not.
    pub cancelled: bool,
    /// It has `on_disconnect: stop`, so no two of its attempts may run at once.
    pub exclusive: bool,
    /// Each state that the client was told, in order. The last is from after the faults.
    pub told: Vec<JobState>,
}

/// One member of one attempt, in its own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub key: String,
    pub attempt: AttemptId,
    pub rank: Rank,
    pub node: String,
    /// The cards that it was given, by UUID.
    pub devices: Vec<String>,
    /// How much of each.
    pub share: GpuAmount,
    pub started: Timestamp,
    /// The last moment at which it is known to have been alive.
    pub last_alive: Timestamp,
    pub resumed: Option<Resumed>,
    /// The checkpoint entries of which it finished its own part.
    pub saved: Vec<String>,
    /// It did its last step.
    pub finished: bool,
}

/// The checkpoint that an execution found when it started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumed {
    /// The attempt that wrote it, according to its contents.
    pub attempt: u32,
    pub entry: String,
    /// Every rank's part was there, and all were of one save.
    pub whole: bool,
}

/// The cluster after the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// Jobs that the cluster said it does not know.
    pub unknown: Vec<JobId>,
    /// The cards, or parts of cards, that it shows as given to the run's jobs.
    pub held: Vec<Held>,
    /// What the run's tenant is charged for.
    pub quota_used: GpuAmount,
    /// Attempts that still have a process.
    pub alive: Vec<AttemptId>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub device: String,
    pub job: JobId,
    pub share: GpuAmount,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub name: String,
    /// The last event that it applied, and a digest of its state then. Absent if it is silent.
    pub state: Option<(Seq, String)>,
}

impl Submission {
    pub(crate) fn job(&self) -> Option<JobId> {
        self.acknowledged.first().copied()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.told.last().is_some_and(|state| state.is_finished())
    }
}
