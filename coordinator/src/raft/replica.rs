//! The state machine: the scheduler's state, and the history that led to it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use godwit_raft_store::{Application, Frozen};
use godwit_scheduler::State;
use tokio::time::Instant;

use super::foresight::Foresight;
use super::{Proposal, Types};
use crate::history::History;
use crate::{Witness, background};

/// An old state costs memory as the new one moves away from it.
const MAX_MARKS: usize = 8;
const MARK_LIFE: Duration = Duration::from_secs(30);

pub(super) struct Replica {
    state: State,
    /// The state as of each recent entry of Raft's own, at which the replicas can be compared.
    marks: VecDeque<(u64, Instant, State)>,
    pub(super) foresight: Foresight,
    history: History,
    witness: Option<Arc<dyn Witness>>,
}

impl Replica {
    pub(super) fn new(history: History, witness: Option<Arc<dyn Witness>>) -> Self {
        Self {
            state: State::default(),
            marks: VecDeque::new(),
            foresight: Foresight::default(),
            history,
            witness,
        }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn state_at(&self, index: u64) -> Option<&State> {
        self.marks.iter().find(|(at, ..)| *at == index).map(|(.., state)| state)
    }
}

impl Application<Types> for Replica {
    type Frozen = Self;

    fn apply(&mut self, index: u64, Proposal(batch): Proposal) -> bool {
        self.marks.retain(|(_, made, _)| made.elapsed() < MARK_LIFE);
        let applied = match self.foresight.take(&batch).filter(|_| batch.after == self.state.head())
        {
            Some(state) => {
                self.state = state;
                true
            }
            None => self.state.apply(&batch),
        };
        self.witness.iter().for_each(|it| it.applied(index, &batch, applied, &self.state));
        // An orphan never happened, so it is not history.
        if applied {
            self.history.record(batch);
        }
        applied
    }

    fn skip(&mut self, index: u64) -> bool {
        self.marks.truncate(MAX_MARKS - 1);
        self.marks.push_front((index, Instant::now(), self.state.clone()));
        true
    }

    fn freeze(&self) -> Self {
        Self { state: self.state.clone(), ..Self::new(self.history.clone(), None) }
    }

    fn restore(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.state = State::from_snapshot(bytes).map_err(io::Error::other)?;
        self.witness.iter().for_each(|witness| witness.restored(&self.state));
        self.history.mark_snapshotted(self.state.head().seq);
        Ok(())
    }
}

impl Frozen for Replica {
    async fn prepare(&self) -> io::Result<Vec<u8>> {
        let state = self.state.clone();
        let snapshot = background::beside(&self.state, move || state.to_snapshot()).await?;
        self.history.archive(&self.state, &snapshot).await.map_err(io::Error::other)?;
        let (seq, bytes) = (self.state.head().seq, snapshot.len());
        tracing::info!("took a snapshot of {bytes} bytes at event {seq}");
        Ok(snapshot)
    }
}
