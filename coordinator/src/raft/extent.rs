//! How far this member has come, whoever leads.

use godwit_scheduler::State;
use openraft::async_runtime::WatchReceiver;

use super::{Member, Term};

/// Each index is 0 while there is no such entry.
pub(crate) struct Extent {
    pub(crate) term: Term,
    pub(crate) stored: u64,
    pub(crate) applied: u64,
    pub(crate) snapshot: u64,
}

impl Member {
    pub(crate) fn extent(&self) -> Extent {
        let metrics = self.raft.metrics().borrow_watched().clone();
        Extent {
            term: metrics.current_term,
            stored: metrics.last_log_index.unwrap_or(0),
            applied: metrics.last_applied.map_or(0, |entry| entry.index),
            snapshot: metrics.snapshot.map_or(0, |entry| entry.index),
        }
    }

    /// On a follower, this may be behind what has been committed.
    pub(crate) async fn applied_state(&self) -> anyhow::Result<State> {
        let state = self.raft.with_state_machine(|machine| {
            Box::pin(std::future::ready(machine.application().state().clone()))
        });
        Ok(state.await?)
    }
}
