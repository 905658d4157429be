//! What each tenant has. It is an index: a sum over the jobs, and never a counter of its own that
//! could drift from them.

use std::collections::BTreeMap;

use godwit_events::TenantName;
use godwit_events::api::{JobState, TaskCounts};
use godwit_events::tenants::{Quota, Tenants};
use godwit_events::units::GpuAmount;
use imbl::OrdMap;

use super::Job;
use super::index::Change;
use crate::plan::domain::Layout;

/// A node of the tree. A tenant's own jobs form one more child, beside the tenants under it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Branch {
    pub tenant: TenantName,
    pub is_own: bool,
}

impl Branch {
    /// The tenant with all its descendants.
    pub(crate) fn all(tenant: &TenantName) -> Self {
        Self { tenant: tenant.clone(), is_own: false }
    }

    pub(crate) fn own(tenant: &TenantName) -> Self {
        Self { tenant: tenant.clone(), is_own: true }
    }

    /// From the top of the tree down to the tenant's own jobs.
    pub(crate) fn path(tenants: &Tenants, tenant: &TenantName) -> Vec<Self> {
        let above = tenants.lineage(tenant).map(|(name, _)| Self::all(name));
        let mut path: Vec<Self> = [Self::own(tenant)].into_iter().chain(above).collect();
        path.reverse();
        path
    }
}

/// Jobs that have a place, and their GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Holding {
    pub jobs: u32,
    /// In thousandths, by model. None is 0.
    pub gpus: BTreeMap<String, u64>,
}

impl Holding {
    fn of_one(model: &str, amount: GpuAmount) -> Self {
        let mut holding = Self { jobs: 1, gpus: BTreeMap::new() };
        holding.adjust(model, |_| amount.0);
        holding
    }

    pub(crate) fn adjust(&mut self, model: &str, change: impl FnOnce(u64) -> u64) {
        match change(self.gpus.get(model).copied().unwrap_or(0)) {
            0 => self.gpus.remove(model),
            milli => self.gpus.insert(model.into(), milli),
        };
    }

    pub(crate) fn total(&self) -> u64 {
        self.gpus.values().sum()
    }

    pub(crate) fn matching(&self, pattern: &str) -> u64 {
        self.gpus.iter().filter(|(model, _)| Quota::covers(pattern, model)).map(|(_, n)| n).sum()
    }

    fn enter(&mut self, change: Change, other: &Self) {
        change.count(&mut self.jobs, other.jobs);
        for (model, milli) in &other.gpus {
            self.adjust(model, |had| match change {
                Change::Add => had + milli,
                Change::Remove => had.saturating_sub(*milli),
            });
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    /// The unfinished ones.
    pub jobs: TaskCounts,
    pub held: Holding,
    /// What will be held once the stops and moves under way are over.
    pub settled: Holding,
}

impl Job {
    /// What it adds to its tenant's tally.
    pub(crate) fn stake(&self) -> Tally {
        let mut stake = Tally::default();
        if self.finished.is_some() || self.tasks().is_some() {
            return stake;
        }
        *stake.jobs.of(self.state()) = 1;
        if let Some(attempt) = self.running() {
            stake.held = Holding::of_one(&attempt.model, attempt.amount());
        }
        let staying = self.running().filter(|attempt| attempt.stop.is_none());
        let kept = staying.map(|a| if a.is_live { GpuAmount::whole(a.gpus()) } else { a.amount() });
        let gained = self.destination().map(|hold| Layout::of(hold).amount());
        if let Some(model) =
            self.destination().map(|hold| &hold.model).or(staying.map(|a| &a.model))
        {
            stake.settled = Holding::of_one(
                model,
                GpuAmount(kept.into_iter().chain(gained).map(|amount| amount.0).sum()),
            );
        }
        stake
    }
}

/// Has only the branches with unfinished jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    tallies: OrdMap<Branch, Tally>,
    /// Lent out for a branch that has none.
    empty: Tally,
}

impl Ledger {
    pub(crate) fn of(&self, branch: &Branch) -> &Tally {
        self.tallies.get(branch).unwrap_or(&self.empty)
    }

    pub(crate) fn branches(&self) -> impl Iterator<Item = &Branch> {
        self.tallies.keys()
    }

    /// Whether more than one tenant has unfinished jobs.
    pub(crate) fn is_contested(&self) -> bool {
        self.branches().filter(|branch| branch.is_own).nth(1).is_some()
    }

    pub(super) fn enter(
        &mut self,
        change: Change,
        tenants: &Tenants,
        tenant: &TenantName,
        stake: &Tally,
    ) {
        if stake.jobs.unfinished() == 0 {
            return;
        }
        for branch in Branch::path(tenants, tenant) {
            let tally = self.tallies.entry(branch.clone()).or_default();
            for state in JobState::ALL {
                change.count(tally.jobs.of(state), *{ stake.jobs }.of(state));
            }
            tally.held.enter(change, &stake.held);
            tally.settled.enter(change, &stake.settled);
            if tally.jobs.unfinished() == 0 {
                self.tallies.remove(&branch);
            }
        }
    }

    /// The same jobs, summed up another tree.
    pub(super) fn under(&self, tenants: &Tenants) -> Self {
        let mut ledger = Self::default();
        for (branch, tally) in self.tallies.iter().filter(|(branch, _)| branch.is_own) {
            ledger.enter(Change::Add, tenants, &branch.tenant, tally);
        }
        ledger
    }
}
