//! The states that the leader's batches will lead to, for its own replica.
//!
//! Deciding a batch has already applied its events. Applying them again would double the leader's
//! work and, since the two states would share nothing, its memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use godwit_events::Batch;
use godwit_scheduler::State;

use crate::lock;

#[derive(Clone, Default)]
pub(super) struct Foresight(Arc<Mutex<VecDeque<State>>>);

impl Foresight {
    pub(super) fn expect(&self, state: State) {
        lock(&self.0).push_back(state);
    }

    /// Those that were expected before it never committed, and neither will any if it is another's.
    pub(super) fn take(&self, batch: &Batch) -> Option<State> {
        let mut expected = lock(&self.0);
        std::iter::from_fn(|| expected.pop_front()).find(|state| state.head() == batch.id())
    }
}
