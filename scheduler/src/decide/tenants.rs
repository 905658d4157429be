//! An admin replaces the tree of tenants. Running jobs are left alone: new terms bind what starts
//! or grows from now on, and the next re-optimisation moves GPUs towards the new shares.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::api::{ApiError, ErrorCode, TenantChanges};
use godwit_events::tenants::{Quota, Tenants};
use godwit_events::units::GpuAmount;
use godwit_events::{Event, JobId};

use crate::Draft;

impl Draft<'_> {
    pub(crate) fn set_tenants(
        &mut self,
        new: Tenants,
        dry_run: bool,
    ) -> Result<TenantChanges, ApiError> {
        let mut owners = self
            .state
            .index
            .ledger
            .branches()
            .filter(|branch| branch.is_own)
            .map(|branch| &branch.tenant);
        if let Some(name) = owners.find(|name| !new.admits(name)) {
            return Err(ApiError {
                code: ErrorCode::Conflict,
                field: Some("tenants".into()),
                message: format!(
                    "{name} has unfinished jobs and is not in the file; add it, or cancel them first"
                ),
            });
        }
        drop(owners);
        let old = self.state.tenants();
        let mut changes = TenantChanges {
            removed: old
                .tenants
                .keys()
                .filter(|n| !new.tenants.contains_key(*n))
                .cloned()
                .collect(),
            half_life_changed: old.half_life != new.half_life,
            warnings: self.quota_warnings(&new),
            ..TenantChanges::default()
        };
        for (name, terms) in &new.tenants {
            match old.tenants.get(name) {
                None => changes.added.push(name.clone()),
                Some(before) if before != terms => changes.changed.push(name.clone()),
                Some(_) => {}
            }
        }
        if !dry_run && *old != new {
            self.emit(Event::TenantsSet { tenants: new.into() });
            // Each hold was made under the old terms.
            let holders: Vec<JobId> = self.state.index.holders.iter().copied().collect();
            self.just_displaced.extend(&holders);
            holders.into_iter().for_each(|job| self.release_hold(job));
        }
        Ok(changes)
    }

    /// Only warnings, since the nodes may be about to join.
    fn quota_warnings(&self, tenants: &Tenants) -> Vec<String> {
        let nodes = self.state.nodes.values().filter(|node| node.is_up());
        let mut installed: BTreeMap<&str, u32> = BTreeMap::new();
        nodes
            .flat_map(|node| &node.info.gpus)
            .for_each(|gpu| *installed.entry(&gpu.model).or_default() += 1);
        let count = |pattern: &str| -> u32 {
            installed
                .iter()
                .filter(|(model, _)| Quota::covers(pattern, model))
                .map(|(_, n)| n)
                .sum()
        };

        let mut guaranteed: BTreeMap<&str, u64> = BTreeMap::new();
        let roots = tenants.tenants.values().filter(|terms| terms.parent.is_none());
        for (pattern, amount) in roots.flat_map(|terms| &terms.guarantee.0) {
            *guaranteed.entry(Quota::ANY).or_default() += amount.0;
            if pattern != Quota::ANY {
                *guaranteed.entry(pattern).or_default() += amount.0;
            }
        }
        let short = guaranteed.into_iter().filter_map(|(pattern, amount)| {
            let (amount, there) = (GpuAmount(amount), count(pattern));
            let what =
                if pattern == Quota::ANY { "GPUs".into() } else { format!("{pattern} GPUs") };
            (amount > GpuAmount::whole(there))
                .then(|| format!("{amount} {what} are guaranteed, and the cluster has {there}"))
        });
        let limits =
            tenants.tenants.iter().flat_map(|(name, t)| t.limit.0.keys().map(move |p| (name, p)));
        let idle = limits.filter(|(_, pattern)| *pattern != Quota::ANY && count(pattern) == 0);
        let idle = idle.map(|(name, pattern)| {
            format!("{name} has a limit on {pattern}, and no GPU is of that model")
        });
        let there: BTreeSet<_> =
            self.state.nodes.values().map(|node| node.info.region.to_lowercase()).collect();
        let regions = tenants
            .tenants
            .iter()
            .flat_map(|(name, t)| t.regions.iter().map(move |region| (name, region)));
        let unknown = regions.filter(|(_, region)| !there.contains(&region.to_lowercase()));
        let unknown = unknown
            .map(|(name, region)| format!("{name} may run in {region}, and no node is there"));
        short.chain(idle).chain(unknown).collect()
    }
}
