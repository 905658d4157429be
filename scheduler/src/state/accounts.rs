//! What each tenant has had lately: a mean of its GPUs in which the past fades by a half-life.
//! The arithmetic is in integers, so that every replica has the same.

use std::sync::Arc;

use godwit_events::tenants::Tenants;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{TenantName, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Attempt, Branch, State};

/// Factors from 0 to 1 have this many bits after the point.
const POINT: u32 = 60;
const ONE: u128 = 1 << POINT;
const LN_2: u128 = 0x0b17_217f_7d1c_f79b;
/// Means have this many bits below a thousandth of a GPU, so that brief spans still add up.
const FINE: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Account {
    mean: u128,
    at: Timestamp,
}

/// What is left of one after this long.
fn fading(span: Span, half_life: Span) -> u128 {
    let Some(halvings) = span.0.checked_div(half_life.0).filter(|n| *n < POINT.into()) else {
        return 0;
    };
    let exponent = LN_2 * u128::from(span.0 % half_life.0) / u128::from(half_life.0);
    // The series for exp(-x), by Horner's rule.
    (1..=18).rev().fold(ONE, |rest, n| ONE - ((exponent * rest) >> POINT) / n) >> halvings
}

fn scaled(value: u128, factor: u128) -> u128 {
    value.saturating_mul(factor) >> POINT
}

impl State {
    fn mean_at(&self, tenant: &TenantName, now: Timestamp) -> u128 {
        let Some(account) = self.accounts.get(tenant) else { return 0 };
        let held = u128::from(self.index.ledger.of(&Branch::own(tenant)).held.total()) << FINE;
        let left = fading(now.since(account.at), self.tenants.half_life);
        scaled(account.mean, left) + scaled(held, ONE - left)
    }

    /// For each tenant that has ever had a GPU, the mean of its own jobs.
    pub(crate) fn recent_usage(
        &self,
        now: Timestamp,
    ) -> impl Iterator<Item = (&TenantName, GpuAmount)> {
        let counts = self.tenants.half_life > Span::ZERO;
        let rounded =
            move |tenant| ((self.mean_at(tenant, now) + (1 << (FINE - 1))) >> FINE) as u64;
        self.accounts
            .keys()
            .filter(move |_| counts)
            .map(move |tenant| (tenant, GpuAmount(rounded(tenant))))
    }

    /// Call before what the tenant holds changes.
    pub(super) fn bring_account_forward(&mut self, tenant: &TenantName) {
        let account = Account { mean: self.mean_at(tenant, self.time), at: self.time };
        self.accounts.insert(tenant.clone(), account);
    }

    /// Takes back the charge for the work that an ended attempt lost through no fault of its own.
    pub(super) fn refund(&mut self, tenant: &TenantName, attempt: &Attempt) {
        let Some(from) = attempt.discarded_from().filter(|_| attempt.gpus() > 0) else { return };
        self.bring_account_forward(tenant);
        let left = |at: Timestamp| fading(self.time.since(at), self.tenants.half_life);
        let charge = |(from, to, size): (_, _, GpuAmount)| {
            scaled(u128::from(size.0) << FINE, left(to).saturating_sub(left(from)))
        };
        let charged: u128 = attempt.spells(from, attempt.until(self.time)).map(charge).sum();
        if let Some(account) = self.accounts.get_mut(tenant) {
            account.mean = account.mean.saturating_sub(charged);
        }
    }

    pub(super) fn replace_tenants(&mut self, tenants: &Arc<Tenants>) {
        let known: Vec<TenantName> = self.accounts.keys().cloned().collect();
        known.iter().for_each(|tenant| self.bring_account_forward(tenant));
        self.tenants = Arc::clone(tenants);
        self.index.ledger = self.index.ledger.under(tenants);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fading_follows_the_half_life() {
        for millis in [0, 1, 250, 999, 1000, 2500, 30_000] {
            let expected = (-(millis as f64) / 1000.0).exp2();
            let actual = fading(Span(millis), Span(1000)) as f64 / ONE as f64;
            assert!((actual - expected).abs() < 1e-12, "{millis}: {actual}");
        }
        assert_eq!(fading(Span(u64::MAX), Span(1)), 0);
    }
}
