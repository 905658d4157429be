//! The tenants' terms as they changed, made fit for a replay.
//!
//! Every job was once accepted. But it may arrive in the replay under later terms, and a slower
//! policy may still hold it when its tenant has gone or its queue would be full. So the terms keep
//! what divides the GPUs, and lose what would refuse a job.

use godwit_events::tenants::{Quota, Tenants};
use godwit_events::units::GpuAmount;
use godwit_events::{TenantName, Timestamp};

use crate::engine::Job;

/// `jobs` has each with the least that it ever ran on.
pub(super) fn admit(jobs: &[(&Job, GpuAmount)], terms: &mut [(Timestamp, Tenants)]) {
    for (_, tree) in terms.iter_mut() {
        for (job, _) in jobs {
            if !tree.admits(&job.tenant) {
                tree.tenants.entry(job.tenant.clone()).or_default();
            }
        }
        for tenant in tree.tenants.values_mut() {
            (tenant.max_queued, tenant.max_priority) = (None, None);
        }
    }
    for (job, least) in jobs {
        let declared = terms.partition_point(|(at, _)| *at <= job.arrival);
        if let Some((_, tree)) = terms[..declared].last_mut() {
            widen(tree, job, *least);
        }
    }
}

fn widen(tree: &mut Tenants, job: &Job, least: GpuAmount) {
    let lineage: Vec<TenantName> =
        tree.lineage(&job.tenant).map(|(name, _)| name.clone()).collect();
    let wanted = &job.spec.placement.regions;
    for name in lineage {
        let Some(tenant) = tree.tenants.get_mut(&name) else { continue };
        if let Some(limit) = tenant.limit.0.get_mut(Quota::ANY) {
            *limit = least.max(*limit);
        }
        if !tenant.regions.is_empty() && !wanted.iter().any(|it| tenant.regions.contains(it)) {
            tenant.regions.extend(wanted.iter().cloned());
        }
    }
}
