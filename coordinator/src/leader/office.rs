//! What the tasks of one spell as leader share.

use std::sync::Arc;

use godwit_artifacts::ClusterStore;
use godwit_events::agent::Command;
use godwit_events::api::ApiError;
use godwit_events::{ClusterId, NodeName, codec, subjects};
use godwit_scheduler::State;
use tokio::sync::watch;

use super::progress::LiveProgress;
use super::queue::Queue;
use super::unavailable;
use crate::Coordinator;
use crate::clock::LeaderClock;
use crate::raft::Term;

pub(crate) struct Office {
    pub(crate) coordinator: Arc<Coordinator>,
    pub(crate) term: Term,
    pub(crate) cluster: ClusterId,
    pub(crate) store: ClusterStore,
    pub(crate) progress: LiveProgress,
    pub(super) clock: LeaderClock,
    pub(crate) streams: super::feed::Health,
    /// Holds all that was ever acknowledged, and nothing that might yet be undone.
    pub(super) committed: watch::Sender<State>,
    pub(super) queue: Queue,
    /// Agents look for the marker as soon as they are welcomed.
    pub(super) store_marked: watch::Sender<bool>,
}

impl Office {
    pub(super) fn new(
        coordinator: Arc<Coordinator>,
        term: Term,
        cluster: ClusterId,
        state: State,
    ) -> Self {
        Self {
            store: coordinator.store.cluster(cluster),
            coordinator,
            term,
            cluster,
            progress: LiveProgress::default(),
            streams: Default::default(),
            clock: LeaderClock::after(state.time()),
            committed: watch::Sender::new(state),
            queue: Queue::new(),
            store_marked: watch::Sender::new(false),
        }
    }

    /// The committed state.
    pub(crate) fn state(&self) -> State {
        self.committed.borrow().clone()
    }

    /// The committed state as soon as it is `ready`, or as it is at the deadline.
    pub(crate) async fn state_when(
        &self,
        deadline: tokio::time::Instant,
        ready: impl FnMut(&State) -> bool,
    ) -> State {
        let mut committed = self.committed.subscribe();
        let _ = tokio::time::timeout_at(deadline, committed.wait_for(ready)).await;
        self.state()
    }

    /// Asks a majority whether this is still the leader, for an answer that must not be stale.
    pub(crate) async fn confirm(&self) -> Result<(), ApiError> {
        let confirmed = self.coordinator.member.confirm(self.term).await;
        confirmed.map_err(|_| unavailable("a majority does not confirm the leader"))
    }

    /// How many inputs wait in each lane.
    pub(crate) fn waiting(&self) -> [(&'static str, usize); 2] {
        self.queue.lengths()
    }

    /// Whether inputs come so fast that work which can wait should.
    pub(crate) fn is_crowded(&self) -> bool {
        self.queue.is_crowded()
    }

    /// Sends a node its whole set, taken from a state that is committed.
    pub(super) async fn assign(&self, committed: &State, node: &NodeName) {
        if let Some(set) = committed.assignments(node, self.clock.now()) {
            let set = self.coordinator.telemetry.traced(set, committed);
            self.command(node, &Command::Assign(set)).await;
        }
    }

    pub(super) async fn command(&self, node: &NodeName, command: &Command) {
        let payload = codec::to_json(command).into();
        // If this is lost, the node's next report shows it.
        let _ = self.coordinator.bus.publish(subjects::commands(node), payload).await;
    }
}
