//! Finding jobs among very many, and reading one, now or at a past moment.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Explanation, JobState, JobView, Moment, TaskCounts, operation};
use crate::agent::Task;
use crate::spec::Selector;
use crate::units::{GpuAmount, Span};
use crate::{JobId, JobRef, Progress, Seq, TenantName, Timestamp};

/// A page of brief rows, newest first. An array is one row, and matches if any task does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchJobs {
    /// A job's id, or up to 256 bytes that are part of its name or of a label, in any letter case.
    pub text: String,
    /// Any of these. None means all.
    pub states: Vec<JobState>,
    pub selector: Option<Selector>,
    /// Only the tasks of this array, each as a row.
    pub within: Option<JobRef>,
    /// The `next` of the page before.
    pub before: Option<JobId>,
    /// At most 200, and 50 by default.
    pub limit: Option<usize>,
    /// By default, now.
    pub at: Option<Moment>,
    /// For admins: every tenant's jobs.
    pub all_tenants: bool,
}
operation!(read SearchJobs, "search", Found, |_| Span::from_secs(20));

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    /// Of the last event applied.
    pub seq: Seq,
    /// The moment that is shown.
    pub time: Timestamp,
    pub jobs: Vec<JobRow>,
    pub next: Option<JobId>,
    /// The jobs and tasks that match on any page, whatever `states` says.
    pub counts: TaskCounts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobRow {
    pub id: JobId,
    pub name: String,
    pub tenant: TenantName,
    pub state: JobState,
    pub labels: BTreeMap<String, String>,
    /// In words: why it waits, is stopping, failed or was cancelled.
    pub reason: Option<String>,
    /// What it asks for, such as `2..8`, `0.25` or `3g.40gb`.
    pub wants: String,
    /// What it has, while it runs.
    pub has: Option<GpuAmount>,
    pub progress: Option<Progress>,
    pub submitted_at: Timestamp,
    pub running_s: f64,
    pub task: Option<Task>,
    pub tasks: Option<TaskCounts>,
}

/// What `status` and `why` say, or would have said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectJob {
    pub job: JobRef,
    /// By default, now.
    pub at: Option<Moment>,
}
operation!(read InspectJob, "inspect", Inspection, |_| Span::from_secs(20));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inspection {
    /// Of the last event applied.
    pub seq: Seq,
    /// The moment that is shown.
    pub time: Timestamp,
    pub job: JobView,
    /// Absent once the job has finished.
    pub why: Option<Explanation>,
}
