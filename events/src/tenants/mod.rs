//! The tree of tenants, and what each may have. Stored as JSON, so it may gain fields.

mod file;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TenantName;
use crate::spec::model_matches;
use crate::units::{GpuAmount, Span};

/// Every declared tenant. While there is none, any name is a tenant with the default terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tenants {
    /// Past usage counts half as much after this long. 0 makes it count for nothing.
    pub half_life: Span,
    pub tenants: BTreeMap<TenantName, Tenant>,
}

/// One tenant's terms. Its ancestors' limits, ceilings and regions bind it too, and count what
/// it has as their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tenant {
    pub parent: Option<TenantName>,
    /// What it can always have. While it does not use that, others may.
    pub guarantee: Quota,
    pub limit: Quota,
    /// Its part, beside its siblings', of what is left once guarantees are met.
    pub weight: f64,
    pub max_priority: Option<i32>,
    /// Empty means any.
    pub regions: Vec<String>,
    /// Unfinished jobs that are not running. A submission past this is refused.
    pub max_queued: Option<u32>,
    pub max_running: Option<u32>,
    /// The account on the nodes that its jobs run as.
    pub user: Option<String>,
    /// Its fractions may share a card with those of other tenants that say the same.
    pub share_gpus: bool,
}

/// Amounts of GPU, each for the models that a pattern matches, taken together. Patterns are those
/// of a job's `gpu_model`, or [`Quota::ANY`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quota(pub BTreeMap<String, GpuAmount>);

impl Quota {
    pub const ANY: &str = "*";

    pub fn covers(pattern: &str, model: &str) -> bool {
        pattern == Self::ANY || model_matches(pattern, model)
    }
}

impl Default for Tenants {
    fn default() -> Self {
        Self { half_life: Span::from_secs(24 * 3600), tenants: BTreeMap::new() }
    }
}

impl Default for Tenant {
    fn default() -> Self {
        Self::UNDECLARED.clone()
    }
}

impl Tenant {
    const UNDECLARED: &Self = &Self {
        parent: None,
        guarantee: Quota(BTreeMap::new()),
        limit: Quota(BTreeMap::new()),
        weight: 1.0,
        max_priority: None,
        regions: Vec::new(),
        max_queued: None,
        max_running: None,
        user: None,
        share_gpus: false,
    };
}

impl Tenants {
    /// How deep the tree may be.
    pub const MAX_DEPTH: usize = 6;

    /// Whether jobs may be submitted under this name. `default` needs no declaration.
    pub fn admits(&self, name: &TenantName) -> bool {
        self.tenants.is_empty() || self.tenants.contains_key(name) || *name == TenantName::default()
    }

    pub fn terms(&self, name: &TenantName) -> &Tenant {
        self.tenants.get(name).unwrap_or(Tenant::UNDECLARED)
    }

    /// The tenant, then its ancestors.
    pub fn lineage<'a>(
        &'a self,
        name: &'a TenantName,
    ) -> impl Iterator<Item = (&'a TenantName, &'a Tenant)> + Clone {
        let names = std::iter::successors(Some(name), |name| self.terms(name).parent.as_ref());
        names.take(Self::MAX_DEPTH).map(|name| (name, self.terms(name)))
    }
}
