//! Which waiting jobs start on the free GPUs, and how large.
//!
//! It is the cluster's policy, asked about the head of the queue and the free GPUs alone. So a job
//! opens at about the size that the next re-optimisation would give it, and nothing is disturbed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use godwit_events::policy::PolicyName;
use godwit_events::{JobId, Timestamp};

use super::lines::{Line, Prospects};
use crate::State;
use crate::shares::{Bid, Division, Weights};
use crate::state::Job;

/// How far into the queue the policy looks, which bounds the cost of one plan.
const WINDOW: usize = 64;

pub(super) struct Opening {
    /// Absent if any will do, and the placement rule may choose.
    pub line: Option<Line>,
    /// 0 if the policy would sooner run others.
    pub gpus: u32,
}

/// Empty when the plain order of the queue is all that there is to go by.
pub(super) fn openings(
    state: &State,
    weights: &Weights,
    now: Timestamp,
) -> BTreeMap<JobId, Opening> {
    let mut openings = BTreeMap::new();
    let mut supplies = state.supplies();
    if supplies.values().all(|supply| supply.gpus == 0) {
        return openings;
    }
    let head = state.queue_head(WINDOW).into_iter().filter(|job| job.demand().wants_gpus());
    let (parts, jobs): (Vec<_>, Vec<_>) = head.partition(|job| job.demand().part.is_some());
    let is_plain = |job: &Arc<Job>| !job.is_elastic() && !state.knows(job);
    if state.policy().name == PolicyName::Goodput && jobs.iter().all(is_plain) {
        return openings;
    }

    for tier in jobs.chunk_by(|a, b| a.spec.priority == b.spec.priority) {
        let mut prospects = Prospects::new(&supplies, |_| 0);
        let mut lines: BTreeMap<Line, Vec<_>> = BTreeMap::new();
        for job in tier {
            if let Some(line) = prospects.join(state, job, now) {
                let contender = state.contender(job, &line.0, now);
                lines.entry(line).or_default().push((job, contender));
            }
        }
        for (line, jobs) in lines {
            let Some(supply) = supplies.get_mut(&line) else { continue };
            let bids = jobs.iter().map(|(job, contender)| Bid {
                tenant: &job.tenant,
                contender,
                floor: state.floor(job),
            });
            let (model, lower) = (&line.0, &BTreeMap::new());
            let division =
                Division { state, weights, model, supply: *supply, lower, may_reclaim: false };
            for ((job, _), gpus) in jobs.iter().zip(division.sizes(&bids.collect::<Vec<_>>())) {
                supply.gpus -= gpus;
                openings
                    .insert(job.id, Opening { line: (!is_plain(job)).then(|| line.clone()), gpus });
            }
        }
    }

    // Sizes go by priority. But a tenant left with none would only take its guarantee back.
    let mut served: BTreeSet<_> = jobs
        .iter()
        .filter(|job| openings.get(&job.id).is_some_and(|o| o.gpus > 0))
        .map(|job| &job.tenant)
        .collect();
    let owed: Vec<_> =
        jobs.iter().filter(|job| state.is_guaranteed(job) && served.insert(&job.tenant)).collect();
    // Policies deal in whole GPUs, so a job that needs less just takes its turn.
    for job in owed.into_iter().chain(&parts) {
        openings.insert(job.id, Opening { line: None, gpus: state.floor(job) });
    }
    openings
}
