//! The mix of requests that the cluster has seen. Counts only: what a rule makes of them is its
//! opinion, and never part of the state.

use std::sync::{Arc, OnceLock};

use godwit_events::spec::{GpuPart, model_matches};
use godwit_events::units::GpuAmount;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::adaptive::Tables;
use crate::State;
use crate::state::Job;

/// Past this many sorts of request, a new one is counted only once rare ones have faded.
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

/// The counts as they were at the last refresh.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Seen {
    pub requests: Vec<(Request, Count)>,
    #[serde(skip)]
    pub tables: OnceLock<Tables>,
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
    /// Empty means any.
    pub models: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Count {
    pub jobs: u64,
    /// Of all those jobs together.
    pub memory: u64,
}

impl Request {
    pub(super) fn accepts(&self, model: &str) -> bool {
        self.models.is_empty() || self.models.iter().any(|wanted| model_matches(wanted, model))
    }
}

impl State {
    pub(crate) fn learn_mix(&mut self, job: &Job) {
        let demand = job.demand();
        let mut classes =
            self.index.classes.iter().filter(|(class, _)| demand.accepts_cards(class));
        let milli = match &demand.part {
            None if demand.wants_gpus() => GpuAmount::WHOLE,
            None => 0,
            // Slices are placed by their geometry.
            Some(GpuPart::Mig(_)) => return,
            Some(GpuPart::AtLeast { milli, memory }) => {
                let card = classes.next().map(|(class, _)| class.memory);
                let fraction =
                    card.and_then(|card| crate::plan::berth::fraction_of(card, *milli, *memory));
                fraction.unwrap_or(*milli)
            }
        };
        let sizes = classes.filter_map(|(_, nodes)| Some(nodes.by_size.get_max()?.0));
        let gpus =
            demand.per_node.unwrap_or(demand.gpus.min).min(sizes.max().unwrap_or(u32::MAX).max(1));
        let request = Request { cpus: demand.cpus.0, milli, gpus, models: demand.models.clone() };
        let jobs = job.spec.array.as_ref().map_or(1, |array| u64::from(array.len()).min(REFRESH));
        self.mix.count(request, jobs, demand.memory.0);
    }
}

impl Mix {
    fn count(&mut self, request: Request, jobs: u64, memory: u64) {
        if self.counts.len() < MAX_SORTS || self.counts.contains_key(&request) {
            let count = self.counts.entry(request).or_default();
            count.jobs += jobs;
            count.memory = count.memory.saturating_add(memory.saturating_mul(jobs));
        }
        self.submissions += 1;
        if self.submissions.is_multiple_of(HALVING) {
            let halved = |(request, count): (Request, Count)| {
                let jobs = count.jobs / 2;
                (jobs > 0)
                    .then(|| (request, Count { jobs, memory: count.memory / count.jobs * jobs }))
            };
            self.counts = std::mem::take(&mut self.counts).into_iter().filter_map(halved).collect();
        }
        if self.submissions.is_power_of_two() || self.submissions.is_multiple_of(REFRESH) {
            let requests = self.counts.clone().into_iter().collect();
            self.seen = Arc::new(Seen { requests, ..Seen::default() });
        }
    }
}
