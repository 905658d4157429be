//! Which nodes have been silent for too long.
//!
//! Silence is evidence against a node only while the leader could have heard it. When many nodes
//! fall silent together the fault is more likely the network's, so they are given up slowly.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use godwit_events::NodeName;

/// Up to this many nodes may fail together, however small the cluster.
const HANDFUL: usize = 5;
/// In a mass silence, one node in this many is given up in each heartbeat.
const SLOW_SHARE: usize = 20;

pub(super) struct Leases {
    timeout: Duration,
    heartbeat: Duration,
    /// A node that is absent gets a full lease at the next look.
    heard: HashMap<NodeName, Instant>,
    last_look: Instant,
    last_slow_expiry: Option<Instant>,
}

impl Leases {
    pub(super) fn new(timeout: Duration, heartbeat: Duration, now: Instant) -> Self {
        Self { timeout, heartbeat, heard: HashMap::new(), last_look: now, last_slow_expiry: None }
    }

    /// How often to call [`Self::expired`] while able to hear the nodes.
    pub(super) fn look_every(&self) -> Duration {
        self.heartbeat / 4
    }

    pub(super) fn renew(&mut self, node: &NodeName, now: Instant) {
        if let Some(heard) = self.heard.get_mut(node) {
            *heard = now;
        }
    }

    pub(super) fn grant_grace(&mut self) {
        self.heard.clear();
    }

    /// Those of the `live` nodes that should now count as lost.
    pub(super) fn expired<'a>(
        &mut self,
        live: impl Iterator<Item = &'a NodeName>,
        now: Instant,
    ) -> Vec<NodeName> {
        // A late look means that the leader was paused, starved or cut off from the bus.
        if now - std::mem::replace(&mut self.last_look, now) > 2 * self.heartbeat {
            self.grant_grace();
        }
        let heard = |node: &NodeName| (node.clone(), self.heard.get(node).copied().unwrap_or(now));
        self.heard = live.map(heard).collect();

        let silent_for = |span| self.heard.iter().filter(move |(_, heard)| now - **heard > span);
        let mut expired: Vec<_> = silent_for(self.timeout).map(|(node, at)| (at, node)).collect();
        // Nodes that fell silent together reach the timeout up to a heartbeat apart.
        let quiet = silent_for(self.timeout / 2).count();
        if !expired.is_empty() && quiet > HANDFUL && 3 * quiet > self.heard.len() {
            if self.last_slow_expiry.is_some_and(|last| now - last < self.heartbeat) {
                return Vec::new();
            }
            self.last_slow_expiry = Some(now);
            expired.sort();
            expired.truncate(self.heard.len().div_ceil(SLOW_SHARE));
        }
        expired.into_iter().map(|(_, node)| node.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nodes with a lease of 10 s. Those that expire leave `live`.
    struct Fleet {
        leases: Leases,
        live: Vec<NodeName>,
        now: Instant,
    }

    impl Fleet {
        fn of(nodes: usize) -> Self {
            let now = Instant::now();
            let leases = Leases::new(Duration::from_secs(10), Duration::from_secs(2), now);
            let live = (0..nodes).map(|n| format!("node-{n}").parse().unwrap()).collect();
            Self { leases, live, now }
        }

        /// Lets time pass while only the first `talking` nodes report. Returns how many are lost.
        fn pass(&mut self, seconds: u64, talking: usize) -> usize {
            let (end, before) = (self.now + Duration::from_secs(seconds), self.live.len());
            while self.now < end {
                self.now += self.leases.look_every();
                self.live[..talking].iter().for_each(|node| self.leases.renew(node, self.now));
                let expired = self.leases.expired(self.live.iter(), self.now);
                self.live.retain(|node| !expired.contains(node));
            }
            before - self.live.len()
        }
    }

    #[test]
    fn only_the_silent_node_expires_and_only_after_a_full_lease() {
        let mut fleet = Fleet::of(3);
        assert_eq!(fleet.pass(10, 2), 0);
        assert_eq!(fleet.pass(1, 2), 1);
        assert_eq!(fleet.pass(60, 2), 0);
        assert_eq!(fleet.live, ["node-0".parse().unwrap(), "node-1".parse().unwrap()]);
    }

    #[test]
    fn a_grace_starts_every_lease_again() {
        let mut fleet = Fleet::of(2);
        assert_eq!(fleet.pass(9, 0), 0);
        fleet.leases.grant_grace();
        assert_eq!(fleet.pass(10, 0), 0);
        assert_eq!(fleet.pass(1, 0), 2);
    }

    #[test]
    fn time_in_which_the_leader_did_not_look_counts_against_nobody() {
        let mut fleet = Fleet::of(2);
        assert_eq!(fleet.pass(9, 0), 0);
        fleet.now += Duration::from_secs(60);
        assert_eq!(fleet.pass(10, 0), 0);
        assert_eq!(fleet.pass(1, 0), 2);
    }

    #[test]
    fn a_rack_expires_at_once() {
        assert_eq!(Fleet::of(100).pass(11, 70), 30);
    }

    #[test]
    fn most_of_a_cluster_expires_slowly_but_in_the_end() {
        let mut fleet = Fleet::of(100);
        assert_eq!(fleet.pass(11, 20), 5);
        assert_eq!(fleet.pass(2, 20), 5);
        assert_eq!(fleet.pass(120, 20), 70);
    }
}
