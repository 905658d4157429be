//! The two sizes that tell when a snapshot is worth its cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::log::SharedContents;

/// A cheap handle on the store's sizes. Both survive a restart.
#[derive(Clone)]
pub struct Usage {
    log: SharedContents,
    snapshot: Arc<SnapshotExtent>,
}

#[derive(Default)]
struct SnapshotExtent {
    next_index: AtomicU64,
    bytes: AtomicU64,
}

impl Usage {
    pub(crate) fn new(log: SharedContents) -> Self {
        Self { log, snapshot: Arc::default() }
    }

    /// The encoded size of the entries that the newest snapshot does not cover.
    pub fn log_bytes_since_snapshot(&self) -> u64 {
        self.log.lock().bytes_from(self.snapshot.next_index.load(Ordering::Relaxed))
    }

    /// The size of the newest snapshot's data, or 0 if there is none.
    pub fn snapshot_bytes(&self) -> u64 {
        self.snapshot.bytes.load(Ordering::Relaxed)
    }

    /// Whether some entries are neither in the log nor covered by the snapshot.
    pub(crate) fn is_purged_beyond_snapshot(&self) -> bool {
        self.log.lock().first_index() > self.snapshot.next_index.load(Ordering::Relaxed)
    }

    pub(crate) fn record_snapshot(&self, next_index: u64, bytes: usize) {
        self.snapshot.next_index.store(next_index, Ordering::Relaxed);
        self.snapshot.bytes.store(bytes as u64, Ordering::Relaxed);
    }
}
