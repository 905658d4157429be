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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use godwit_events::spec::JobSpec;
    use godwit_events::{AttemptId, Event, Seat, Timestamp};
    use serde_json::{from_value, json};

    use super::*;
    use crate::{Draft, Settings};

    /// Two jobs, each placed on one of a node's two cards.
    fn placed_on(cards: [u8; 2]) -> State {
        let settings = Settings::default();
        let mut draft = Draft::new(State::default(), &settings, Timestamp(1));
        let gpu = |uuid| json!({"uuid": uuid, "model": "h100", "memory": "80Gi"});
        let info = json!({
            "address": "h", "region": "r", "spot": false, "simulated": true, "version": "0",
            "gpus": [gpu("a"), gpu("b")], "cpus": 8, "memory": "8Gi", "containers": false,
        });
        let id = "00000000-0000-0000-0000-000000000001";
        let incarnation = json!({"disk": id, "boot": id});
        let joined =
            json!({"node_joined": {"node": "n", "incarnation": incarnation, "info": info}});
        draft.emit(from_value(joined).unwrap());
        for (job, card) in (1..).map(JobId).zip(cards) {
            let spec = JobSpec::from_value(json!({"run": "true"})).unwrap();
            let submitted = json!({"job": job, "tenant": "t", "spec": spec, "after": []});
            draft.emit(from_value(json!({"job_submitted": submitted})).unwrap());
            let seat: Seat = from_value(json!({"node": "n", "gpus": [card]})).unwrap();
            let placed =
                json!({"attempt": AttemptId { job, number: 1 }, "seats": [seat], "port": 1});
            draft.emit(from_value::<Event>(json!({"attempt_placed": placed})).unwrap());
        }
        draft.finish(1).state
    }

    #[test]
    fn a_card_with_two_owners_is_found() {
        assert_eq!(placed_on([0, 1]).contested_devices(), [""; 0]);
        assert!(placed_on([1, 1]).contested_devices()[0].contains("both own GPU 1 of n"));
    }

    #[test]
    fn an_attempt_that_went_without_giving_back_its_card_and_quota_is_found() {
        let mut state = placed_on([0, 1]);
        assert_eq!(state.leaks(), [""; 0]);
        Arc::make_mut(state.jobs.get_mut(&JobId(2)).unwrap()).attempts.clear();
        let found = state.leaks();
        assert!(found[0].contains("booked on n") && found[1].contains("tenant t"), "{found:?}");
    }
}
