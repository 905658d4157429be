//! The state machine: the scheduler's state, and the history that led to it.

use std::io;
use std::sync::Arc;

use godwit_raft_store::{Application, Frozen};
use godwit_scheduler::State;

use super::{Proposal, Types};
use crate::Witness;
use crate::history::History;

pub(super) struct Replica {
    state: State,
    history: History,
    witness: Option<Arc<dyn Witness>>,
}

impl Replica {
    pub(super) fn new(history: History, witness: Option<Arc<dyn Witness>>) -> Self {
        Self { state: State::default(), history, witness }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }
}

impl Application<Types> for Replica {
    type Frozen = Self;

    fn apply(&mut self, index: u64, Proposal(batch): Proposal) -> bool {
        let applied = self.state.apply(&batch);
        self.witness.iter().for_each(|it| it.applied(index, &batch, applied, &self.state));
        // An orphan never happened, so it is not history.
        if applied {
            self.history.record(batch);
        }
        applied
    }

    fn skip(&mut self, _: u64) -> bool {
        true
    }

    fn freeze(&self) -> Self {
        Self { state: self.state.clone(), history: self.history.clone(), witness: None }
    }

    fn restore(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.state = State::from_snapshot(bytes)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        self.witness.iter().for_each(|witness| witness.restored(&self.state));
        // Whoever made the snapshot archived all that it covers.
        self.history.mark_archived(self.state.head().seq);
        Ok(())
    }
}

impl Frozen for Replica {
    async fn prepare(&self) -> io::Result<Vec<u8>> {
        let state = self.state.clone();
        let snapshot = tokio::task::spawn_blocking(move || state.to_snapshot()).await?;
        self.history.archive(&self.state, &snapshot).await.map_err(io::Error::other)?;
        let (seq, bytes) = (self.state.head().seq, snapshot.len());
        tracing::info!("took a snapshot of {bytes} bytes at event {seq}");
        Ok(snapshot)
    }
}
