//! Decides when to take a snapshot. Raft purges the log behind each one.

use std::time::Duration;

use godwit_events::units::ByteSize;
use godwit_raft_store::Usage;

use super::Raft;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A byte of log takes about this much longer to replay than a byte of snapshot takes to load.
const SNAPSHOT_TO_LOG: u64 = 16;

pub(super) async fn keep_log_short(raft: Raft, usage: Usage, at_least: ByteSize) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let due = at_least.0.max(usage.snapshot_bytes() / SNAPSHOT_TO_LOG);
        // Followers let the leader go first, and then find most of the archiving done.
        let due = if raft.is_leader() { due } else { due.saturating_add(due / 4) };
        // A request is ignored while a snapshot is being built.
        if usage.log_bytes_since_snapshot() > due && raft.trigger().snapshot().await.is_err() {
            return;
        }
    }
}
