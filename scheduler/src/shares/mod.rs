//! Which tenant may have how much. This comes before sizes, so every policy works inside it.
//!
//! | file | the question that it answers |
//! |---|---|
//! | `limits` | how much more may this job take at all? |
//! | `guarantees` | how much of what a tenant has is borrowed? |
//! | `weights` | what does a tenant's weight come to, given its recent past? |
//! | `order` | whose waiting job goes next? |
//! | `deal`, `divide` | how many GPUs does each tenant's policy get to share out? |
//! | `grounds` | may this job take the GPUs of that one? |
//!
//! Two tenants are always compared where their paths down the tree part, so what happens among the
//! teams of one department never changes that department's standing beside another.

mod deal;
mod divide;
mod grounds;
mod guarantees;
mod limits;
mod order;
mod weights;

pub(crate) use divide::{Bid, Division};
pub(crate) use grounds::Ground;
pub(crate) use limits::{Bound, Limit};
pub(crate) use order::Lineup;
pub(crate) use weights::Weights;

use godwit_events::TenantName;

use crate::State;
use crate::state::Branch;

impl State {
    pub(crate) fn path(&self, tenant: &TenantName) -> Vec<Branch> {
        Branch::path(self.tenants(), tenant)
    }

    /// The two tenants' paths, from where they part. Both are empty for one tenant.
    fn parted_paths(&self, one: &TenantName, other: &TenantName) -> (Vec<Branch>, Vec<Branch>) {
        let (mut one, mut other) = (self.path(one), self.path(other));
        let common = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
        (one.split_off(common), other.split_off(common))
    }
}
