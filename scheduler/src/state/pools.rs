//! How often each pool's nodes go away, and with how much warning.

use godwit_events::units::Span;
use godwit_events::{NodeName, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Node, State};

/// A pool is assumed to have had one loss in this much node-time before anything was seen of it.
const SPOT_LIFE: Span = Span::from_secs(6 * 3600);
const ON_DEMAND_LIFE: Span = Span::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pool {
    /// Node-time up to `counted_at`.
    exposure: Span,
    counted_at: Timestamp,
    nodes_up: u32,
    /// Nodes that went without a notice.
    losses: u32,
    notices: u32,
    /// The length of the newest notice.
    notice: Option<Span>,
}

impl Pool {
    fn exposure_at(&self, now: Timestamp) -> Span {
        self.exposure + now.since(self.counted_at) * self.nodes_up.into()
    }
}

impl State {
    fn edit_pool(&mut self, pool: String, edit: impl FnOnce(&mut Pool)) {
        let pool = self.pools.entry(pool).or_default();
        (pool.exposure, pool.counted_at) = (pool.exposure_at(self.time), self.time);
        edit(pool);
    }

    pub(super) fn count_node_up(&mut self, pool: String, is_up: bool) {
        self.edit_pool(pool, |pool| {
            pool.nodes_up = pool.nodes_up.saturating_add_signed(if is_up { 1 } else { -1 });
        });
    }

    /// A node that comes back was not lost after all, and counts as -1.
    pub(super) fn count_loss(&mut self, name: &NodeName, change: i32) {
        if let Some(pool) = self.pool_if_unwarned(name) {
            self.edit_pool(pool, |pool| pool.losses = pool.losses.saturating_add_signed(change));
        }
    }

    pub(super) fn count_notice(&mut self, name: &NodeName, length: Span) {
        if let Some(pool) = self.pool_if_unwarned(name) {
            self.edit_pool(pool, |pool| {
                (pool.notices, pool.notice) = (pool.notices.saturating_add(1), Some(length))
            });
        }
    }

    /// A node that has had a notice is already counted, and one that was drained is no surprise.
    fn pool_if_unwarned(&self, name: &NodeName) -> Option<String> {
        self.nodes.get(name).filter(|node| node.cordon().is_none()).map(|node| node.pool())
    }

    pub(crate) fn notice_of(&self, node: &Node) -> Option<Span> {
        self.pools.get(&node.pool())?.notice
    }

    /// The mean time until this node goes without warning enough for a save of this length.
    pub(crate) fn expected_life(&self, node: &Node, save: Span, now: Timestamp) -> Span {
        let assumed = if node.info.spot { SPOT_LIFE } else { ON_DEMAND_LIFE };
        let Some(pool) = self.pools.get(&node.pool()) else { return assumed };
        let too_short = pool.notice.is_some_and(|notice| notice <= save);
        let losses = u64::from(pool.losses) + if too_short { pool.notices.into() } else { 0 };
        (pool.exposure_at(now) + assumed) / (losses + 1)
    }
}
