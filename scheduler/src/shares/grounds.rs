//! When one job may take the GPUs of another.
//!
//! No ground can be turned round, so evictions cannot loop: a guarantee is never taken from, a
//! priority takes only from lower ones, and fairness leaves the taker with no more than the giver.

use godwit_events::units::GpuAmount;

use super::Weights;
use crate::State;
use crate::state::Job;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ground {
    Priority,
    /// The taker stays within its guarantee, and the giver is beyond its own.
    Guarantee,
    /// Both borrow, and the giver has more than its weight is due.
    Fairness,
}

impl State {
    /// Whether a waiting job's guarantee would give it a ground against that of another tenant.
    pub(crate) fn could_claim_from(&self, job: &Job, other: &Job, model: &str) -> bool {
        let (ours, _) = self.parted_paths(&job.tenant, &other.tenant);
        ours.iter().any(|branch| self.covers(&self.cover(branch), job, Some(model)))
    }
}

impl Weights {
    /// The ground on which `job` may stop `victim` in order to have `amount` of `model`.
    /// On this state the victim runs, and the job does not.
    pub(crate) fn ground(
        &self,
        state: &State,
        job: &Job,
        model: &str,
        amount: GpuAmount,
        victim: &Job,
    ) -> Option<Ground> {
        let by_priority = (victim.spec.priority < job.spec.priority).then_some(Ground::Priority);
        if job.tenant == victim.tenant {
            return by_priority;
        }
        let attempt = victim.running()?;
        let (ours, theirs) = state.parted_paths(&job.tenant, &victim.tenant);
        if !state.is_borrowed_by(&theirs, victim) {
            return None;
        }
        let cover = state.cover(&ours[0]);
        if amount.0 > 0 && cover.unused(model) >= amount.0 {
            return Some(Ground::Guarantee);
        }
        let left = state.cover_without(&theirs[0], &attempt.model, attempt.amount().0);
        let is_fairer = self.lead(&ours[0], cover.borrowed_with(model, amount.0))
            <= self.lead(&theirs[0], left.borrowed());
        // Among equals, nobody's unsaved work is thrown away.
        let is_fair_game = victim.spec.priority == job.spec.priority
            && victim.can_save()
            && attempt.gpus() > 0
            && amount.0 > 0;
        by_priority.or((is_fair_game && is_fairer).then_some(Ground::Fairness))
    }

    /// How far ahead of `job`'s tenant the victim's is. Those furthest ahead give first.
    pub(crate) fn lead_over(&self, state: &State, job: &Job, victim: &Job) -> u64 {
        let (_, theirs) = state.parted_paths(&job.tenant, &victim.tenant);
        theirs.first().map_or(0, |branch| self.lead(branch, state.cover(branch).borrowed()))
    }
}
