//! A tenant that has lately borrowed much counts for less, until that fades.
//!
//! This is Slurm's classic factor, `2^(-usage / share)`, with usage taken as a part of the whole
//! cluster. Taken as a part of all usage, one second on an idle cluster would count as hogging it.

use std::collections::BTreeMap;

use godwit_events::units::GpuAmount;
use godwit_events::{TenantName, Timestamp};

use crate::State;
use crate::state::Branch;

/// Among many tenants, one that had an idle cluster to itself would otherwise be shut out for days.
const MAX_HALVINGS: f64 = 3.0;

/// Effective weights, at one moment.
#[derive(Default)]
pub(crate) struct Weights {
    weights: BTreeMap<Branch, f64>,
    recent: BTreeMap<Branch, u64>,
}

impl Weights {
    /// For the branches that have jobs. Empty while there is only one tenant to weigh.
    pub(crate) fn between_rivals(state: &State, now: Timestamp) -> Self {
        match state.index.ledger.is_contested() {
            true => Self::of_branches(state, state.index.ledger.branches(), now),
            false => Self::default(),
        }
    }

    pub(crate) fn of_branches<'b>(
        state: &State,
        branches: impl Iterator<Item = &'b Branch>,
        now: Timestamp,
    ) -> Self {
        let mut recent: BTreeMap<Branch, u64> = BTreeMap::new();
        for (tenant, mean) in state.recent_usage(now) {
            state
                .path(tenant)
                .into_iter()
                .for_each(|branch| *recent.entry(branch).or_default() += mean.0);
        }
        let mut rivals: BTreeMap<Option<TenantName>, f64> = BTreeMap::new();
        for branch in state.index.ledger.branches() {
            *rivals.entry(parent(state, branch)).or_default() += declared(state, branch);
        }
        let part = |branch: &Branch| {
            let (own, active) = (declared(state, branch), rivals.get(&parent(state, branch)));
            let is_idle = state.index.ledger.of(branch).jobs.unfinished() == 0;
            own / (active.unwrap_or(&0.0) + if is_idle { own } else { 0.0 })
        };
        let cluster = GpuAmount::whole(state.totals().gpus.max(1)).0 as f64;
        let weigh = |branch: &Branch| {
            let guarantee = state.tenants().terms(&branch.tenant).guarantee.0.values();
            let guaranteed: u64 = guarantee.filter(|_| !branch.is_own).map(|amount| amount.0).sum();
            let usage = recent.get(branch).map_or(0, |mean| mean.saturating_sub(guaranteed)) as f64
                / cluster;
            let path = state.path(&branch.tenant);
            let share: f64 =
                path.iter().filter(|step| !step.is_own || branch.is_own).map(part).product();
            (branch.clone(), declared(state, branch) * (-(usage / share).min(MAX_HALVINGS)).exp2())
        };
        Self { weights: branches.map(weigh).collect(), recent }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub(crate) fn of(&self, branch: &Branch) -> f64 {
        self.weights.get(branch).copied().unwrap_or(1.0)
    }

    pub(crate) fn recent(&self, branch: &Branch) -> GpuAmount {
        GpuAmount(self.recent.get(branch).copied().unwrap_or(0))
    }

    /// How far ahead a branch is that borrows this much. Less goes first.
    pub(super) fn lead(&self, branch: &Branch, borrowed: u64) -> u64 {
        lead(borrowed, self.of(branch))
    }
}

pub(super) fn lead(borrowed: u64, weight: f64) -> u64 {
    (borrowed as f64 * 1000.0 / weight) as u64
}

fn declared(state: &State, branch: &Branch) -> f64 {
    if branch.is_own { 1.0 } else { state.tenants().terms(&branch.tenant).weight }
}

fn parent(state: &State, branch: &Branch) -> Option<TenantName> {
    match branch.is_own {
        true => Some(branch.tenant.clone()),
        false => state.tenants().terms(&branch.tenant).parent.clone(),
    }
}
