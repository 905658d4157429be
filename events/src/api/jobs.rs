//! Submitting, finding and controlling jobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{CheckpointRef, JobState, JobView, operation};
use crate::spec::Selector;
use crate::units::Span;
use crate::{Digest, JobId, JobRef, Seq, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    /// A job file, as JSON.
    pub spec: serde_json::Value,
    /// Submitting the same key again returns the first job.
    pub key: Option<String>,
    /// With `key`: if its job has failed or was cancelled, start another, which takes the key over.
    /// Give `request` too, so that a repeat of this very request starts no third.
    #[serde(default)]
    pub rerun_failed: bool,
    /// Does the same for one client's retries when there is no `key`.
    #[schemars(with = "Option<String>")]
    pub request: Option<Uuid>,
    /// The index blob of an uploaded workdir.
    pub workdir: Option<Digest>,
    /// A checkpoint of the same tenant's that the job is to start from.
    pub resume_from: Option<CheckpointRef>,
    /// A W3C `traceparent`, under which the job is traced. A repeated `key` may come with another,
    /// and the first stands. One that is malformed gets a warning, and the job is still accepted.
    pub traceparent: Option<String>,
}
operation!(Submit, "submit", Submitted);

impl Submit {
    /// With a fresh `request`, which keeps a retry through a failover from making a second job.
    pub fn new(spec: serde_json::Value) -> Self {
        Self {
            spec,
            key: None,
            rerun_failed: false,
            // In order of time, these land side by side in the leader's index.
            request: Some(Uuid::now_v7()),
            workdir: None,
            resume_from: None,
            traceparent: None,
        }
    }
}

/// The job is on a majority of the coordinators' disks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    pub id: JobId,
    /// How many tasks, for an array.
    pub tasks: Option<u32>,
    /// The `key` was already taken by this job.
    pub existing: bool,
    pub warnings: Vec<String>,
}

/// One job or array. With `newer_than`, the answer waits up to `wait` for a later `version`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    pub job: JobRef,
    pub newer_than: Option<Seq>,
    #[serde(default)]
    pub wait: Span,
}
operation!(read Status, "status", JobView, |request| request.wait);

/// A page of jobs in order of id. An array appears as its tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListJobs {
    /// Any of these. None means those that are not finished.
    pub states: Vec<JobState>,
    pub selector: Option<Selector>,
    /// Only this job, or the tasks of this array.
    pub within: Option<JobRef>,
    /// The `next` of the page before.
    pub after: Option<JobId>,
    pub limit: Option<usize>,
    /// For admins: every tenant's jobs.
    pub all_tenants: bool,
}
operation!(read ListJobs, "list", JobPage);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobPage {
    /// May be empty although more pages follow.
    pub jobs: Vec<JobView>,
    pub next: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Why {
    pub job: JobRef,
}
operation!(read Why, "why", Explanation);

/// Why a job is not running, or where it is if it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub id: JobId,
    pub state: JobState,
    /// Absent unless the job waits.
    pub waiting: Option<WaitReason>,
    /// Whole sentences, the most important first.
    pub lines: Vec<String>,
    /// When it starts at the latest, if the time limits of the jobs in its way tell.
    pub expected_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    Suspended,
    Dependency,
    ArrayLimit,
    Backoff,
    /// No set of the cluster's usable nodes could hold it, even if they were empty.
    NeverFits,
    /// What it needs is in use.
    Resources,
    /// Enough is free, but held for another job.
    Held,
    /// Its place is chosen, and the jobs there are leaving.
    Moving,
    /// Its tenant, or an ancestor of that, has all the GPUs or running jobs that it may.
    TenantLimit,
    /// It has `on_disconnect: stop`, and a node that was cut off may still be running it.
    Lease,
    /// All its checkpoints are in stores that are lost.
    StoreLost,
    /// A reason of a later release.
    #[serde(other)]
    Other,
}

/// The jobs that an action applies to: all that any field names. An array means its tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    pub jobs: Vec<JobRef>,
    pub selector: Option<Selector>,
    /// The job submitted with this key. A cancel also holds for a submission that comes later.
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cancel(pub Selection);
operation!(Cancel, "cancel", Controlled);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspend(pub Selection);
operation!(Suspend, "suspend", Controlled);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resume(pub Selection);
operation!(Resume, "resume", Controlled);

/// Suspends jobs and kills them at once, with no chance to save.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SuspendNow(pub Selection);
operation!(SuspendNow, "suspend-now", Controlled);

/// Asks running jobs that have a `checkpoint` section to save, and carry on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Save(pub Selection);
operation!(Save, "save", Controlled);

/// An array is listed by its own id, as changed if any task changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Controlled {
    pub changed: Vec<JobId>,
    pub unchanged: Vec<Unchanged>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unchanged {
    pub id: JobId,
    pub state: JobState,
}
