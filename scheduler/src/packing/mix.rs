//! The mix of requests that the cluster has seen. Counts only: what a rule makes of them is its
//! opinion, and never part of the state.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use godwit_events::limits::MAX_NODE_GPUS;
use godwit_events::spec::{GpuPart, model_matches};
use godwit_events::units::GpuAmount;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{adaptive, fgd};
use crate::State;
use crate::demand::Demand;
use crate::plan::berth::fraction_of;
use crate::state::Job;

/// To make room for one more sort of request than this, counts are halved until some have faded.
const MAX_SORTS: usize = 512;
/// Rules see the counts afresh at 1, 2, 4 and so on submissions, and then this often.
const REFRESH: u64 = 256;
/// Every count is halved this often, so that the mix follows the workload.
const HALVING: u64 = 64 * REFRESH;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mix {
    submissions: u64,
    counts: OrdMap<Request, Count>,
    pub(super) seen: Arc<Seen>,
}

/// The counts as they were at the last refresh. A rule digests them when it is first asked.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Seen {
    requests: Vec<(Request, Count)>,
    #[serde(skip)]
    adaptive: OnceLock<adaptive::Tables>,
    #[serde(skip)]
    fgd: OnceLock<fgd::Tables>,
}

impl Seen {
    pub(super) fn for_adaptive(&self) -> &adaptive::Tables {
        self.adaptive.get_or_init(|| adaptive::Tables::new(&self.requests))
    }

    pub(super) fn for_fgd(&self) -> &fgd::Tables {
        self.fgd.get_or_init(|| fgd::Tables::new(&self.requests))
    }
}

impl PartialEq for Seen {
    fn eq(&self, other: &Self) -> bool {
        self.requests == other.requests
    }
}

/// What a job asks of one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Request {
    pub cpus: u64,
    /// Of each of `gpus` cards.
    pub milli: u32,
    pub gpus: u32,
    pub models: Models,
}

/// The patterns that a request's GPUs may match. None at all means any GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Models(pub BTreeSet<String>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Count {
    pub jobs: u64,
    /// Of all those jobs together.
    pub memory: u64,
}

impl Models {
    pub(super) fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn accepts(&self, model: &str) -> bool {
        self.is_any() || self.0.iter().any(|wanted| model_matches(wanted, model))
    }
}

impl State {
    pub(crate) fn learn_mix(&mut self, job: &Job) {
        let Some(request) = self.request_of(job.demand()) else { return };
        // One large array must not be all that is remembered.
        let jobs = job.spec.array.as_ref().map_or(1, |array| u64::from(array.len()).min(REFRESH));
        self.mix.count(request, jobs, job.demand().memory.0);
    }

    /// `None` for a MIG slice, which is placed by its geometry.
    fn request_of(&self, demand: &Demand) -> Option<Request> {
        let classes = self.index.classes.iter().filter(|(class, _)| demand.accepts_cards(class));
        let (gpus, milli) = match demand.part {
            Some(GpuPart::Mig(_)) => return None,
            Some(GpuPart::AtLeast { milli, memory }) => {
                let parts =
                    classes.filter_map(|(class, _)| fraction_of(class.memory, milli, memory));
                (1, parts.min().unwrap_or(milli))
            }
            None if demand.wants_gpus() => {
                // A gang counts as one of its members.
                let largest =
                    classes.filter_map(|(_, nodes)| Some(nodes.by_size.get_max()?.0)).max();
                let gpus = demand.per_node.or(demand.per_pod).unwrap_or(demand.gpus.min);
                (gpus.min(largest.unwrap_or(MAX_NODE_GPUS as u32)).max(1), GpuAmount::WHOLE)
            }
            None => (0, 0),
        };
        let models = Models(demand.models.iter().cloned().collect());
        Some(Request { cpus: demand.cpus.0, milli, gpus, models })
    }
}

impl Mix {
    fn count(&mut self, request: Request, jobs: u64, memory: u64) {
        while self.counts.len() >= MAX_SORTS && !self.counts.contains_key(&request) {
            self.halve();
        }
        let count = self.counts.entry(request).or_default();
        count.jobs += jobs;
        count.memory = count.memory.saturating_add(memory.saturating_mul(jobs));

        self.submissions += 1;
        if self.submissions.is_multiple_of(HALVING) {
            self.halve();
        }
        if self.submissions.is_power_of_two() || self.submissions.is_multiple_of(REFRESH) {
            let requests = self.counts.clone().into_iter().collect();
            self.seen = Arc::new(Seen { requests, ..Seen::default() });
        }
    }

    fn halve(&mut self) {
        let halved = |(request, Count { jobs, memory }): (Request, Count)| {
            let count = Count { jobs: jobs / 2, memory: memory / jobs * (jobs / 2) };
            (count.jobs > 0).then_some((request, count))
        };
        self.counts = std::mem::take(&mut self.counts).into_iter().filter_map(halved).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn submit(mix: &mut Mix, cpus: u64, times: u64) {
        let request = Request { cpus, milli: 500, gpus: 1, models: Models::default() };
        (0..times).for_each(|_| mix.count(request.clone(), 1, 10));
    }

    fn seen(mix: &Mix, cpus: u64) -> Option<(u64, u64)> {
        let found = mix.seen.requests.iter().find(|(request, _)| request.cpus == cpus);
        found.map(|(_, count)| (count.jobs, count.memory))
    }

    #[test]
    fn rules_see_the_counts_often_at_first_and_then_at_intervals() {
        let mut mix = Mix::default();
        for (more, jobs) in [(1, 1), (1, 2), (5, 4), (760, 512), (1, 768)] {
            submit(&mut mix, 0, more);
            assert_eq!(seen(&mix, 0), Some((jobs, 10 * jobs)));
        }
    }

    #[test]
    fn old_requests_fade() {
        let mut mix = Mix::default();
        submit(&mut mix, 1, 3);
        submit(&mut mix, 2, HALVING - 3);
        assert_eq!(seen(&mix, 1), Some((1, 10)));
        submit(&mut mix, 2, HALVING);
        assert_eq!(seen(&mix, 1), None);
    }

    #[test]
    fn a_common_request_is_learned_among_any_number_of_rare_ones() {
        let mut mix = Mix::default();
        for cpus in 1..=4 * MAX_SORTS as u64 {
            submit(&mut mix, cpus, 1);
            submit(&mut mix, 0, u64::from(cpus > 2 * MAX_SORTS as u64));
            assert!(mix.counts.len() <= MAX_SORTS);
        }
        assert!(seen(&mix, 0).is_some_and(|(jobs, _)| jobs > REFRESH));
    }
}
