//! Whether GPUs are booked for exactly those who use them. It works from the attempts' own
//! records, and trusts none of the code that keeps the books.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::{JobId, NodeName, TenantName};

use super::{Branch, GpuSet, State};

impl State {
    /// Each device that has two owners, on one node or under the names of two.
    pub fn contested_devices(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(self.check_ownership().err());
        let mut homes = BTreeMap::new();
        for attempt in self.jobs.values().filter_map(|job| job.running()) {
            for seat in attempt.members.iter().filter(|m| m.is_active()).map(|m| &m.seat) {
                let Some(node) = self.nodes.get(&seat.node) else { continue };
                for gpu in seat.gpus.iter().filter_map(|at| node.info.gpus.get(usize::from(*at))) {
                    let home = *homes.entry(&gpu.uuid).or_insert(&seat.node);
                    if *home != seat.node {
                        problems
                            .push(format!("{} is in use on {home} and {}", gpu.uuid, seat.node));
                    }
                }
            }
        }
        problems
    }

    /// Each node and tenant that is charged for more, or less, than its attempts hold.
    pub fn leaks(&self) -> Vec<String> {
        let mut whole: BTreeMap<&NodeName, GpuSet> = BTreeMap::new();
        let mut lodgers: BTreeMap<&NodeName, BTreeSet<JobId>> = BTreeMap::new();
        let mut held: BTreeMap<&TenantName, u64> = BTreeMap::new();
        for job in self.jobs.values().filter(|job| job.finished.is_none()) {
            *held.entry(&job.tenant).or_default() += job.running().map_or(0, |it| it.amount().0);
            let members = job.current().into_iter().flat_map(|attempt| &attempt.members);
            for seat in members.filter(|member| member.is_active()).map(|member| &member.seat) {
                if seat.portion.is_some() {
                    lodgers.entry(&seat.node).or_default().insert(job.id);
                } else {
                    let cards = whole.entry(&seat.node).or_default();
                    *cards = cards.with(seat.gpus.iter().copied().collect());
                }
            }
        }
        let mut problems = Vec::new();
        for (name, node) in &self.nodes {
            let sharers = node.usage.lodgers.keys().filter(|at| !at.is_booking).map(|at| at.job);
            if node.usage.busy != whole.remove(name).unwrap_or_default()
                || sharers.collect::<BTreeSet<_>>() != lodgers.remove(name).unwrap_or_default()
            {
                problems.push(format!("the GPUs booked on {name} are not those in use there"));
            }
            let is_idle = |job: &&JobId| self.jobs.get(*job).is_none_or(|job| job.hold.is_none());
            let kept = node.usage.holds.keys().filter(is_idle);
            problems.extend(kept.map(|job| format!("{name} keeps GPUs for job {job} in vain")));
        }
        let ledger = &self.index.ledger;
        let charged = ledger.branches().filter(|branch| branch.is_own).map(|branch| &branch.tenant);
        for tenant in charged.chain(held.keys().copied()).collect::<BTreeSet<_>>() {
            let charged = ledger.of(&Branch::own(tenant)).held.total();
            let used = held.get(tenant).copied().unwrap_or(0);
            if charged != used {
                problems.push(format!(
                    "tenant {tenant} is charged {charged} thousandths of a GPU, and holds {used}"
                ));
            }
        }
        problems
    }
}
