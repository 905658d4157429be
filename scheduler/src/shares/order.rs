//! Whose waiting job goes next. A tenant's own jobs keep their turns. Between tenants, a job within
//! its guarantee goes first, then the higher priority, then whoever borrows least for its weight.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use godwit_events::{JobId, TenantName};

use super::Weights;
use crate::State;
use crate::state::{Branch, Job, Turn};

/// Whether it would borrow, and its priority. Unlike a tenant's lead, it does not change while
/// room is gathered for a job.
type Precedence = (bool, Reverse<i32>);

/// Precedence and lead at each level of the tree, and then the job's turn. Less goes first.
type Rank = (Vec<(Precedence, u64)>, Turn);

impl State {
    fn precedence(&self, job: &Job, branch: &Branch) -> Precedence {
        (!self.covers(&self.cover(branch), job, None), Reverse(job.spec.priority))
    }

    /// Whether a job may take what is reserved for another, and the reservation itself.
    pub(crate) fn passes(&self, job: &Job, holder: &Job) -> bool {
        if job.tenant == holder.tenant {
            return job.turn() < holder.turn();
        }
        let (ours, theirs) = self.parted_paths(&job.tenant, &holder.tenant);
        self.precedence(job, &ours[0]) < self.precedence(holder, &theirs[0])
    }
}

/// Hands out waiting jobs one at a time. Each start changes its tenant's rank, so the order cannot
/// be fixed beforehand.
pub(crate) struct Lineup<'a> {
    weights: &'a Weights,
    turns: BTreeMap<TenantName, BinaryHeap<Reverse<Turn>>>,
    /// Each tenant by its first job, as of when that was last looked at.
    tenants: BinaryHeap<Reverse<(Rank, TenantName)>>,
    unranked: Vec<TenantName>,
}

impl<'a> Lineup<'a> {
    pub(crate) fn new<'j>(weights: &'a Weights, jobs: impl Iterator<Item = &'j Job>) -> Self {
        let mut lineup = Self {
            weights,
            turns: BTreeMap::new(),
            tenants: BinaryHeap::new(),
            unranked: Vec::new(),
        };
        jobs.for_each(|job| lineup.push(job));
        lineup.unranked.extend(lineup.turns.keys().cloned());
        lineup
    }

    /// The job must be of the same tenant as the one last handed out.
    pub(crate) fn push(&mut self, job: &Job) {
        self.turns.entry(job.tenant.clone()).or_default().push(Reverse(job.turn()));
    }

    pub(crate) fn pop(&mut self, state: &State) -> Option<JobId> {
        loop {
            while let Some(tenant) = self.unranked.pop() {
                self.tenants.extend(self.rank(state, &tenant).map(|rank| Reverse((rank, tenant))));
            }
            let Reverse((rank, tenant)) = self.tenants.pop()?;
            self.unranked.push(tenant.clone());
            // A sibling's start may have put it back. Starts never bring a tenant forward.
            if self.rank(state, &tenant) <= Some(rank) {
                return self.turns.get_mut(&tenant)?.pop().map(|Reverse((_, id))| id);
            }
        }
    }

    fn rank(&self, state: &State, tenant: &TenantName) -> Option<Rank> {
        let Reverse(turn) = *self.turns.get(tenant)?.peek()?;
        if self.weights.is_empty() {
            return Some((Vec::new(), turn));
        }
        let level = |branch: &Branch| {
            (
                state.precedence(state.job(turn.1), branch),
                self.weights.lead(branch, state.cover(branch).borrowed()),
            )
        };
        Some((state.path(tenant).iter().map(level).collect(), turn))
    }
}
