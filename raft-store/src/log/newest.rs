//! The last few entries as they were appended. Raft reads each again at once, for every follower
//! and for the state machine, and decoding costs more than the rest of that.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::record::Encoded;

const KEPT: usize = 8;

/// An entry is found by the address of its bytes, so one that was truncated is never found.
#[derive(Clone)]
pub(super) struct Newest<E>(Arc<Mutex<VecDeque<(Encoded, E)>>>);

impl<E> Default for Newest<E> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<E: Clone> Newest<E> {
    pub(super) fn keep(&self, encoded: &Encoded, entry: E) {
        let mut kept = self.lock();
        kept.truncate(KEPT - 1);
        kept.push_front((encoded.clone(), entry));
    }

    pub(super) fn find(&self, encoded: &Encoded) -> Option<E> {
        self.lock().iter().find(|(it, _)| Arc::ptr_eq(it, encoded)).map(|(_, entry)| entry.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(Encoded, E)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
