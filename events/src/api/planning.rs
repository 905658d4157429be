//! Steering the scheduler, and asking what it would do.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Explanation, operation};
use crate::policy::PolicySettings;
use crate::units::Span;
use crate::{JobId, JobRef, NodeName, Share, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetPolicy {}
operation!(read GetPolicy, "policy", PolicySettings);

/// Changes what it names, all or nothing, and leaves the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SetPolicy {
    pub name: Option<String>,
    /// Values as a user would type them; see [`PolicySettings::KEYS`].
    pub settings: BTreeMap<String, String>,
}
operation!(admin SetPolicy, "policy-set", PolicySettings);

/// Moves a running job to other nodes, through a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Migrate {
    pub job: JobRef,
    /// Move it only from this attempt. That makes the request safe to repeat after the move.
    pub attempt: Option<u32>,
    /// The nodes to choose among. None means any that it is not on.
    #[serde(default)]
    pub to: Vec<NodeName>,
    /// Move it although it cannot save, and so loses work.
    #[serde(default)]
    pub force: bool,
}
operation!(Migrate, "migrate", Migration);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Migration {
    pub id: JobId,
    /// The attempt that is being stopped.
    pub attempt: u32,
    pub to: Vec<Share>,
}

/// What submitting this spec would do. Nothing is changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// A job file, as JSON.
    pub spec: serde_json::Value,
}
operation!(read Plan, "plan", Forecast, |_| Span::from_secs(5));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    pub starts_now: bool,
    /// The latest that it should start, where that can be told.
    pub expected_at: Option<Timestamp>,
    /// Where it would run, or what would be reserved for it. Empty if neither is known.
    pub shares: Vec<Share>,
    pub displaces: Vec<Displaced>,
    /// Why it would wait, unless it starts now.
    pub why: Option<Explanation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Displaced {
    pub id: JobId,
    /// Absent for another tenant's job.
    pub name: Option<String>,
    pub gpus_before: u32,
    /// 0 if it would be preempted; as before if it would only move.
    pub gpus_after: u32,
    /// Its save and restart and, if it cannot save, the work since its last checkpoint.
    pub cost_gpu_s: f64,
}
