//! What jobs have used, and what they use now.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobView, operation};
use crate::agent::Task;
use crate::units::{ByteSize, GpuAmount, Span};
use crate::{Isolation, JobId, NodeName, TenantName, Timestamp};

/// The GPU-time of a range of jobs. The pages' rows add up, since no job is on two pages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadUsage {
    pub since: Timestamp,
    /// Now, at the latest. Ask for later pages with the `until` of the first.
    pub until: Option<Timestamp>,
    pub by: UsageBy,
    /// For admins: every tenant's jobs.
    pub all_tenants: bool,
    /// The `next` of the page before.
    pub after: Option<JobId>,
}
operation!(read ReadUsage, "usage", UsagePage, |_| Span::from_secs(10));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageBy {
    #[default]
    Tenant,
    Job,
    Model,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsagePage {
    pub until: Timestamp,
    /// May be empty although more pages follow.
    pub rows: Vec<UsageRow>,
    pub next: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    #[serde(flatten)]
    pub key: UsageKey,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What a row is about: a job with its name and tenant, a tenant, or a model.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct UsageKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<TenantName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Those that held GPUs within the window.
    pub jobs: u64,
    /// For which GPUs were held, whether busy or not.
    pub gpu_hours: f64,
    /// The part of that whose work was lost to an interruption, and is not charged.
    pub discarded_gpu_hours: f64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.jobs += other.jobs;
        self.gpu_hours += other.gpu_hours;
        self.discarded_gpu_hours += other.discarded_gpu_hours;
    }
}

/// All that usage needs to know of a job. Stored as JSON, so it may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocations {
    pub job: JobId,
    pub name: String,
    pub tenant: TenantName,
    pub held: Vec<Allocation>,
}

/// The GPUs of one attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub gpus: GpuAmount,
    pub model: String,
    pub from: Timestamp,
    /// Absent while they are held.
    pub until: Option<Timestamp>,
    pub discarded_from: Option<Timestamp>,
}

impl Allocations {
    /// `None` for a job that never held a GPU.
    pub fn of(job: &JobView) -> Option<Self> {
        let held = job.attempts.iter().flat_map(|attempt| {
            let ends = attempt
                .sizes
                .iter()
                .skip(1)
                .map(|next| Some(next.since))
                .chain([attempt.held_until]);
            attempt.sizes.iter().zip(ends).filter_map(|(size, until)| {
                Some(Allocation {
                    gpus: size.gpus,
                    model: attempt.gpu_model.clone()?,
                    from: size.since,
                    until,
                    discarded_from: attempt.discarded_from,
                })
            })
        });
        let held = Some(held.collect::<Vec<_>>()).filter(|held| !held.is_empty())?;
        Some(Self { job: job.id, name: job.name.clone(), tenant: job.tenant.clone(), held })
    }
}

impl Allocation {
    /// Its part within a window, which counts as one job. `None` if it has none.
    pub fn within(&self, window: &Range<Timestamp>) -> Option<Usage> {
        let end = self.until.map_or(window.end, |until| until.min(window.end));
        let hours_from = |start: Timestamp| {
            let time = end.since(start.max(self.from).max(window.start));
            self.gpus.as_f64() * time.as_duration().as_secs_f64() / 3600.0
        };
        let gpu_hours = hours_from(self.from);
        let discarded_gpu_hours = self.discarded_from.map_or(0.0, hours_from);
        (gpu_hours > 0.0).then_some(Usage { jobs: 1, gpu_hours, discarded_gpu_hours })
    }
}

/// A page of the running jobs that hold GPUs, in order of id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadTop {
    /// For admins: every tenant's jobs.
    pub all_tenants: bool,
    /// The `next` of the page before.
    pub after: Option<JobId>,
}
operation!(read ReadTop, "top", TopPage);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopPage {
    /// May be empty although more pages follow.
    pub jobs: Vec<JobLoad>,
    pub next: Option<JobId>,
}

/// What a job holds and what it does with it. A measurement is absent unless every member has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobLoad {
    pub id: JobId,
    pub task: Option<Task>,
    pub name: String,
    pub tenant: TenantName,
    pub nodes: Vec<NodeName>,
    pub gpus: GpuAmount,
    /// The profile of its slice.
    pub mig: Option<String>,
    pub isolation: Option<Isolation>,
    /// What it may use of each card.
    pub gpu_memory: ByteSize,
    /// The part of the time in which it had a kernel running, as a mean over its GPUs.
    pub busy_percent: Option<u8>,
    /// The same, over the last few minutes.
    pub mean_busy_percent: Option<u8>,
    /// On the GPU where it uses most: now, and at the most so far.
    pub memory_used: Option<ByteSize>,
    pub peak_memory_used: Option<ByteSize>,
    pub watched_s: Option<f64>,
    /// Its GPUs are simulated, and so is whatever was measured.
    pub simulated: bool,
    pub finding: Option<Finding>,
}

/// GPU that a job holds and does not use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    /// How much it could give up.
    pub spare_gpus: GpuAmount,
    /// A line for its job file that would do, such as `gpus: 0.25`.
    pub request: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Idle,
    Oversized,
    /// A finding of a later release.
    #[serde(other)]
    Other,
}
