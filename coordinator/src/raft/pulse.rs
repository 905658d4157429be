//! When a leader sends heartbeats, and how long it waits for their answers.
//!
//! openraft has one setting for both. A heartbeat that is answered later than that still keeps its
//! follower from campaigning, but does not renew the leader's lease. So on a slow link or a starved
//! machine nobody would serve. Here openraft's setting is the wait, and a task sets the pace.

use std::time::Duration;

use super::Raft;
use crate::Network;

pub(super) fn interval(network: Network) -> Duration {
    Duration::from_millis(match network {
        Network::Lan => 100,
        Network::Wan => 250,
    })
}

/// A follower has one heartbeat in flight, and a lease counts from its sending. So the next answer
/// renews the lease in time only if each takes less than half of it.
pub(super) fn patience_millis(lease_millis: u64) -> u64 {
    lease_millis / 2
}

pub(super) async fn beat(raft: Raft, network: Network) {
    loop {
        tokio::time::sleep(interval(network)).await;
        if raft.is_leader() && raft.trigger().heartbeat().await.is_err() {
            return;
        }
    }
}
