//! Dividing one line's GPUs among tenants, and asking the policy about each tenant's part.
//!
//! What one tenant's policy leaves unused goes to the others.

use std::collections::BTreeMap;

use godwit_events::TenantName;
use godwit_events::units::GpuAmount;

use super::Weights;
use super::deal::{Claim, cards};
use crate::State;
use crate::policy::{self, Contender, Supply};

/// A job that is to be given a size.
pub(crate) struct Bid<'a> {
    pub tenant: &'a TenantName,
    pub contender: &'a Contender,
    pub floor: u32,
}

pub(crate) struct Division<'a> {
    pub state: &'a State,
    pub weights: &'a Weights,
    pub model: &'a str,
    pub supply: Supply,
    /// What each tenant's lower priorities have of the supply.
    pub lower: &'a BTreeMap<TenantName, u32>,
    /// Let a tenant plan for its due even where others have it now. Whether they can be made to
    /// give it up is found out when the jobs are placed.
    pub may_reclaim: bool,
}

impl Division<'_> {
    /// One size for each bid. Bids are oldest first.
    pub(crate) fn sizes(&self, bids: &[Bid]) -> Vec<u32> {
        let mut sizes = vec![0; bids.len()];
        let mut claims = self.claims(bids);
        let mut ask = |claim: &Claim, gpus: u32| {
            let jobs: Vec<Contender> =
                claim.bids.iter().map(|bid| bids[*bid].contender.clone()).collect();
            let answer = policy::named(self.state.policy().name)
                .sizes(&jobs, Supply { gpus, ..self.supply });
            claim.bids.iter().zip(&answer).for_each(|(bid, size)| sizes[*bid] = *size);
            answer.iter().sum::<u32>()
        };
        if self.state.tenants().tenants.is_empty() && self.weights.is_empty() {
            claims.iter().for_each(|claim| _ = ask(claim, self.supply.gpus));
            return sizes;
        }

        let dues = self.dues(&claims);
        self.protect_floors(&mut claims, bids);
        let wanted: Vec<u32> = claims.iter().map(|claim| claim.most).collect();
        let mut used = vec![0; claims.len()];
        for _ in 0..2 {
            let parts = self.divide(&claims, self.supply.gpus);
            for (index, claim) in claims.iter_mut().enumerate() {
                let part = parts[index].max(dues[index]);
                used[index] = ask(claim, part);
                if used[index] < part {
                    (claim.least, claim.most) = (used[index], used[index]);
                }
            }
        }

        // Parts too small for any job are put together. Whoever has them now is asked first.
        let mut order: Vec<usize> = (0..claims.len()).collect();
        order.sort_by_key(|index| (claims[*index].current <= used[*index], used[*index]));
        order.retain(|index| used[*index] < wanted[*index]);
        for index in order {
            claims
                .iter_mut()
                .zip(&used)
                .for_each(|(claim, used)| (claim.least, claim.most) = (*used, *used));
            if used.iter().sum::<u32>() >= self.supply.gpus {
                break;
            }
            claims[index].most = wanted[index];
            let part = self.divide(&claims, self.supply.gpus)[index];
            if part > used[index] {
                used[index] = ask(&claims[index], part);
            }
        }
        sizes
    }

    fn claims(&self, bids: &[Bid]) -> Vec<Claim> {
        let mut claims = BTreeMap::new();
        let new = |tenant| Claim {
            path: self.state.path(tenant),
            bids: Vec::new(),
            current: self.lower.get(tenant).copied().unwrap_or(0),
            least: 0,
            most: 0,
        };
        for (index, bid) in bids.iter().enumerate() {
            let claim = claims.entry(bid.tenant).or_insert_with(|| new(bid.tenant));
            claim.bids.push(index);
            claim.current += bid.contender.current;
            claim.most = claim.most.saturating_add(bid.contender.max);
        }
        self.lower
            .keys()
            .for_each(|tenant| _ = claims.entry(tenant).or_insert_with(|| new(tenant)));
        let mut claims: Vec<Claim> = claims.into_values().collect();
        claims.sort_by_key(|claim| claim.bids.first().copied());
        claims
    }

    /// What each would have if nobody's running jobs were in the way.
    fn dues(&self, claims: &[Claim]) -> Vec<u32> {
        if !self.may_reclaim {
            return vec![0; claims.len()];
        }
        let due = |(claim, fair): (&Claim, u32)| {
            let less = GpuAmount::whole(claim.current).0;
            let unused =
                |branch| self.state.cover_without(branch, self.model, less).unused(self.model);
            let guaranteed = claim.path.iter().map(unused).max().unwrap_or(0);
            let allowed = claim.path.iter().map(|branch| self.ceiling(branch, claim.current)).min();
            fair.max(cards(guaranteed).min(claim.most).min(allowed.unwrap_or(0)))
        };
        claims.iter().zip(self.divide(claims, self.supply.gpus)).map(due).collect()
    }

    /// A division resizes another tenant's jobs, but never stops them: that needs a ground. And a
    /// tenant that has nothing gets its first job's floor, even if its part is smaller.
    fn protect_floors(&self, claims: &mut [Claim], bids: &[Bid]) {
        for claim in claims.iter_mut() {
            let running =
                claim.bids.iter().map(|bid| &bids[*bid]).filter(|bid| bid.contender.current > 0);
            claim.least = running.map(|bid| bid.floor.min(bid.contender.current)).sum();
        }
        let mut left =
            self.supply.gpus.saturating_sub(claims.iter().map(|claim| claim.least).sum());
        for claim in claims.iter_mut().filter(|_| self.may_reclaim) {
            let has_nothing = self.state.index.ledger.of(&claim.path[0]).settled.total() == 0;
            let floor = claim.bids.first().map(|bid| bids[*bid].floor);
            if let Some(floor) = floor.filter(|floor| has_nothing && *floor <= left) {
                (claim.least, left) = (floor, left - floor);
            }
        }
    }
}
