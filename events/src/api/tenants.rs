//! Declaring tenants, and seeing how they stand.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TaskCounts, operation};
use crate::TenantName;
use crate::tenants::Tenant;
use crate::units::{GpuAmount, Span};

/// Replaces the whole tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyTenants {
    /// A tenant file, as JSON.
    pub file: serde_json::Value,
    /// Say what would change, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}
operation!(admin ApplyTenants, "tenants-apply", TenantChanges, |_| Span::from_secs(10));

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TenantChanges {
    pub added: Vec<TenantName>,
    pub changed: Vec<TenantName>,
    pub removed: Vec<TenantName>,
    pub half_life_changed: bool,
    /// Such as that more is guaranteed than the cluster has.
    pub warnings: Vec<String>,
}

/// An admin sees every tenant. Others see their own, with its ancestors and descendants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTenants {}
operation!(read ListTenants, "tenants", TenantList, |_| Span::from_secs(5));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantList {
    pub half_life: Span,
    /// Each parent comes just before its children.
    pub tenants: Vec<TenantView>,
}

/// Amounts and counts include those of the tenant's descendants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TenantView {
    pub name: TenantName,
    #[serde(flatten)]
    pub terms: Tenant,
    /// By model.
    pub used: BTreeMap<String, GpuAmount>,
    /// The part of `used` that is beyond its guarantee.
    pub borrowed: GpuAmount,
    /// The GPUs that it has had on average, with the past fading by the half-life.
    pub recent: GpuAmount,
    /// Its weight, lowered by how far `recent` is above that of its siblings.
    pub effective_weight: f64,
    /// The unfinished ones.
    pub jobs: TaskCounts,
}
