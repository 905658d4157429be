//! Which waiting jobs start on the free GPUs, and how large.
//!
//! It is the cluster's policy, asked about the head of the queue and the free GPUs alone. So a job
//! opens at about the size that the next re-optimisation would give it, and nothing is disturbed.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::Timestamp;
use godwit_events::policy::PolicyName;

use super::lines::{Line, Prospects};
use crate::state::Job;
use crate::{State, policy};

/// How far into the queue the policy looks, which bounds the cost of one plan.
const WINDOW: usize = 64;

pub(super) struct Opening {
    pub job: Arc<Job>,
    pub line: Line,
    /// 0 if the policy would sooner run others.
    pub gpus: u32,
}

/// By turn. Empty when the plain order of the queue is all that there is to go by.
pub(super) fn openings(state: &State, now: Timestamp) -> Vec<Opening> {
    let mut supplies = state.supplies();
    if supplies.values().all(|supply| supply.gpus == 0) {
        return Vec::new();
    }
    let mut jobs = state.queue_head(WINDOW);
    jobs.retain(|job| job.demand().wants_gpus());
    let is_plain = |job: &Arc<Job>| !job.is_elastic() && !state.knows(job);
    if state.policy().name == PolicyName::Goodput && jobs.iter().all(is_plain) {
        return Vec::new();
    }

    let mut openings = Vec::new();
    for tier in jobs.chunk_by(|a, b| a.spec.priority == b.spec.priority) {
        let mut prospects = Prospects::new(&supplies, |_| 0);
        let mut lines: BTreeMap<Line, Vec<&Arc<Job>>> = BTreeMap::new();
        for job in tier {
            if let Some(line) = prospects.join(state, job, now) {
                lines.entry(line).or_default().push(job);
            }
        }
        for (line, jobs) in lines {
            let Some(supply) = supplies.get_mut(&line) else { continue };
            let contenders: Vec<_> =
                jobs.iter().map(|job| state.contender(job, &line.0, now)).collect();
            let sizes = policy::named(state.policy().name).sizes(&contenders, *supply);
            for (job, gpus) in jobs.into_iter().zip(sizes) {
                supply.gpus -= gpus;
                openings.push(Opening { job: Arc::clone(job), line: line.clone(), gpus });
            }
        }
    }
    openings.sort_by_key(|opening| opening.job.turn());
    openings
}
