//! A tenant's GPUs are covered by its guarantee as far as that goes. The rest are borrowed.

use std::cmp::Reverse;

use godwit_events::tenants::Quota;

use crate::State;
use crate::state::{Branch, Holding, Job};

/// A branch's guarantee beside what it has, in thousandths of a GPU.
pub(crate) struct Cover<'a> {
    /// What is left of each part of the guarantee.
    unused: Vec<(&'a str, u64)>,
    borrowed: Holding,
}

impl Cover<'_> {
    pub(crate) fn borrowed(&self) -> u64 {
        self.borrowed.total()
    }

    /// Whether giving up some of this model would lessen what it borrows.
    pub(super) fn borrows(&self, model: &str) -> bool {
        self.borrowed.gpus.contains_key(model)
    }

    /// How much more of this model it could have without borrowing.
    pub(super) fn unused(&self, model: &str) -> u64 {
        self.unused
            .iter()
            .filter(|(pattern, _)| Quota::covers(pattern, model))
            .map(|(_, n)| n)
            .sum()
    }

    pub(super) fn borrowed_with(&self, model: &str, more: u64) -> u64 {
        self.borrowed() + more.saturating_sub(self.unused(model))
    }
}

impl State {
    pub(crate) fn cover(&self, branch: &Branch) -> Cover<'_> {
        self.cover_without(branch, "", 0)
    }

    /// As it would be with this much less of a model.
    pub(super) fn cover_without(&self, branch: &Branch, model: &str, less: u64) -> Cover<'_> {
        let mut holding = self.index.ledger.of(branch).settled.clone();
        holding.adjust(model, |had| had.saturating_sub(less));
        self.cover_of(branch, holding)
    }

    pub(crate) fn cover_of(&self, branch: &Branch, mut borrowed: Holding) -> Cover<'_> {
        let guarantee = self.tenants().terms(&branch.tenant).guarantee.0.iter();
        let mut unused: Vec<_> = guarantee
            .filter(|_| !branch.is_own)
            .map(|(p, amount)| (p.as_str(), amount.0))
            .collect();
        // The narrowest pattern is used up first, which leaves the wider ones for other models.
        unused.sort_by_key(|(pattern, _)| (*pattern == Quota::ANY, Reverse(pattern.len())));
        for (pattern, left) in &mut unused {
            borrowed.gpus.retain(|model, milli| {
                let covered = if Quota::covers(pattern, model) { *milli.min(left) } else { 0 };
                (*left, *milli) = (*left - covered, *milli - covered);
                *milli > 0
            });
        }
        Cover { unused, borrowed }
    }

    /// Whether this cover has room for the waiting job, on some model that it accepts.
    pub(super) fn covers(&self, cover: &Cover, job: &Job) -> bool {
        let demand = job.demand();
        let need = demand.least_amount(self.floor(job)).0;
        let mut classes = self.index.classes.keys().filter(|class| demand.accepts(class));
        need > 0
            && !cover.unused.is_empty()
            && classes.any(|class| cover.unused(&class.model) >= need)
    }

    /// Whether the guarantee of its tenant, or of an ancestor, has room for the waiting job.
    pub(crate) fn is_guaranteed(&self, job: &Job) -> bool {
        self.path(&job.tenant).iter().any(|branch| self.covers(&self.cover(branch), job))
    }

    /// Whether its tenant, and every ancestor, borrows the model that the running job is on.
    pub(crate) fn is_borrowing(&self, tenant: &godwit_events::TenantName, model: &str) -> bool {
        self.path(tenant).iter().all(|branch| self.cover(branch).borrows(model))
    }
}
