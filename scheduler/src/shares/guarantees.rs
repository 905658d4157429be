//! A tenant's GPUs are covered by its guarantee as far as that goes. The rest are borrowed.

use std::cmp::Reverse;

use godwit_events::tenants::Quota;
use godwit_events::units::GpuAmount;

use crate::State;
use crate::state::{Branch, Class, Holding, Job};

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

    /// Whether this cover has room for the waiting job: on this model, or else on any that it accepts.
    pub(super) fn covers(&self, cover: &Cover, job: &Job, model: Option<&str>) -> bool {
        let demand = job.demand();
        let classes =
            self.index.classes.keys().filter(|class| model.is_none_or(|m| m == class.model));
        let has_room = |class: &Class| {
            cover.unused(&class.model) >= self.amount_on(demand, self.floor(job), &class.model).0
        };
        demand.wants_gpus()
            && !cover.unused.is_empty()
            && classes.filter(|class| demand.accepts(class)).any(has_room)
    }

    /// Whether the guarantee of its tenant, or of an ancestor, has room for the waiting job.
    pub(crate) fn is_guaranteed(&self, job: &Job) -> bool {
        self.path(&job.tenant).iter().any(|branch| self.covers(&self.cover(branch), job, None))
    }

    /// Whether a running job's GPUs are borrowed by each of these branches, which lie above it.
    pub(crate) fn is_borrowed_by(&self, branches: &[Branch], job: &Job) -> bool {
        let Some(attempt) = job.running().filter(|attempt| attempt.gpus() > 0) else { return true };
        // Fractions that are spread thinly keep whole cards from others, and those count too.
        let slack = attempt
            .portion()
            .and_then(|_| self.index.slack.get(&(job.tenant.clone(), attempt.model.clone())));
        let locked = GpuAmount::whole(slack.map_or(0, |milli| milli / GpuAmount::WHOLE)).0;
        branches.iter().all(|branch| {
            let mut holding = self.index.ledger.of(branch).settled.clone();
            holding.adjust(&attempt.model, |had| had + locked);
            self.cover_of(branch, holding).borrowed.gpus.contains_key(&attempt.model)
        })
    }
}
