//! The whole cluster in one compact answer, for drawing it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Moment, NodeState, TaskCounts, TenantView, Totals, WaitReason, operation};
use crate::units::{GpuAmount, Span};
use crate::{GpuIndex, JobId, MigSlice, NodeName, Seq, TenantName, Timestamp};

/// Its size follows that of the hardware, however many jobs wait or have finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOverview {
    /// By default, now.
    pub at: Option<Moment>,
    /// For admins: every tenant's jobs.
    pub all_tenants: bool,
}
operation!(read ReadOverview, "overview", Overview, |_| Span::from_secs(20));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    /// Of the last event applied.
    pub seq: Seq,
    /// The moment that is shown.
    pub time: Timestamp,
    /// Of the whole cluster.
    pub totals: Totals,
    pub nodes: Vec<NodeTile>,
    /// What [`Claim::owner`] counts in. The tasks of an array share one.
    pub owners: Vec<Owner>,
    /// The caller's unfinished jobs.
    pub jobs: TaskCounts,
    /// The first 50 groups of the caller's waiting jobs, by priority and then arrival.
    pub queue: Vec<Waiting>,
    pub tenants: Vec<TenantView>,
}

/// Fields that are empty or false are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeTile {
    pub name: NodeName,
    pub region: String,
    pub state: NodeState,
    /// When its notice, drain or cool-down runs out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spot: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    pub gpus: u32,
    /// Each model once.
    pub models: Vec<String>,
    /// The cards that are in MIG mode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mig: Vec<GpuIndex>,
    /// Why each of these cards takes no work.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quarantined: BTreeMap<GpuIndex, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
}

/// What one job has of one node. Another tenant's has neither `job` nor `owner`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    /// A position in [`Overview::owners`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<u32>,
    pub gpus: Vec<GpuIndex>,
    /// Set if it has only a part of its one card.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<GpuAmount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mig: Option<MigSlice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    pub tenant: TenantName,
    /// The job's.
    pub name: String,
}

/// Jobs of one tenant that wait for the same thing, described by the first of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    pub job: JobId,
    pub name: String,
    pub tenant: TenantName,
    pub count: u32,
    pub priority: i32,
    pub since: Timestamp,
    pub waiting: WaitReason,
    /// The same in words.
    pub reason: String,
}
