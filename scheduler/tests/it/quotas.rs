//! What must always hold of tenants, worked out from what users are shown.

use std::collections::BTreeMap;

use godwit_events::api::JobView;
use godwit_events::tenants::Quota;
use godwit_events::units::GpuAmount;
use godwit_events::{Batch, Event, TenantName};
use godwit_scheduler::State;

use crate::cluster::Cluster;

pub(crate) fn usage_is_the_sum_of_live_allocations(cluster: &Cluster) {
    let mut held: BTreeMap<&TenantName, BTreeMap<String, GpuAmount>> = BTreeMap::new();
    let jobs = cluster.jobs();
    for JobView { tenant, attempts, .. } in &jobs {
        let live = attempts.iter().filter(|attempt| attempt.held_until.is_none());
        for (model, amount) in live.filter_map(|a| Some((a.gpu_model.clone()?, a.gpu_amount))) {
            for (name, _) in cluster.state.tenants().lineage(tenant) {
                held.entry(name).or_default().entry(model.clone()).or_default().0 += amount.0;
            }
        }
    }
    let listed = cluster.state.tenant_list(None, cluster.now).tenants;
    let used = listed.iter().filter(|tenant| !tenant.used.is_empty());
    assert_eq!(
        used.map(|tenant| (&tenant.name, tenant.used.clone())).collect::<BTreeMap<_, _>>(),
        held
    );
}

/// Each start leaves its tenant within its terms, and beside no tenant that it may not share with.
pub(crate) fn starts_keep_to_the_terms(before: &State, batch: &Batch) {
    let mut state = before.clone();
    for record in batch.records() {
        let Event::AttemptPlaced { attempt, seats, .. } = record.event else { continue };
        state.apply_through(batch, record.seq);
        let job = state.job_view(attempt.job, batch.at).unwrap();
        let model = job.attempts.last().unwrap().gpu_model.as_ref();
        let node = state.node_views().into_iter().find(|node| node.name == seats[0].node).unwrap();

        for tenant in state.tenant_list(Some(&job.tenant), batch.at).tenants {
            if !state.tenants().lineage(&job.tenant).any(|(name, _)| *name == tenant.name) {
                continue;
            }
            let terms = &tenant.terms;
            assert!(terms.regions.is_empty() || terms.regions.contains(&node.region), "{attempt}");
            assert!(terms.max_running.is_none_or(|most| tenant.jobs.running <= most), "{attempt}");
            let limits = terms.limit.0.iter();
            for (pattern, limit) in
                limits.filter(|(p, _)| model.is_some_and(|m| Quota::covers(p, m)))
            {
                let used = tenant.used.iter().filter(|(model, _)| Quota::covers(pattern, model));
                assert!(used.map(|(_, n)| n.0).sum::<u64>() <= limit.0, "{attempt} passes a limit");
            }
        }
        let shares = |tenant| state.tenants().terms(tenant).share_gpus;
        for gpu in seats[0].gpus.iter().map(|gpu| &node.gpus[usize::from(*gpu)]) {
            assert_eq!(gpu.quarantine, None, "{attempt}");
            for other in gpu.portions.iter().filter(|part| part.mig.is_none()) {
                let other = state.tenant_of(other.job).unwrap();
                assert!(
                    *other == job.tenant || (shares(other) && shares(&job.tenant)),
                    "{attempt}"
                );
            }
        }
    }
}
