//! Every batch that was ever applied: the older in the store, the newer in memory.
//!
//! A batch leaves memory only after it is in the store, and a snapshot is kept only after that.
//! So the two parts always meet, and compacting the Raft log never loses an event.

use std::sync::{Arc, Mutex};

use godwit_artifacts::{ClusterStore, HistoryReader, Store, StoreError};
use godwit_events::api::Moment;
use godwit_events::{Batch, Seq};
use godwit_scheduler::State;
use imbl::Vector;

use crate::lock;

/// About how many events are stored, and read, together.
const RUN_EVENTS: usize = 4096;

#[derive(Clone)]
pub(crate) struct History {
    store: Store,
    recent: Arc<Mutex<Recent>>,
}

/// Cheap to clone.
#[derive(Clone, Default)]
struct Recent {
    /// The store holds every event up to this one, and `batches` holds the rest.
    archived: Seq,
    batches: Vector<Arc<Batch>>,
}

impl Recent {
    fn count_through(&self, seq: Seq) -> usize {
        let found = self.batches.binary_search_by(|batch| batch.id().seq.cmp(&seq));
        found.map_or_else(|after| after, |at| at + 1)
    }

    /// A run of the batches that end after event `after` and no later than `through`.
    fn run(&self, after: Seq, through: Seq) -> Vec<Arc<Batch>> {
        let mut events = 0;
        let positions = self.count_through(after)..self.count_through(through);
        let has_room = |batch: &Arc<Batch>| {
            events += batch.events.len();
            events - batch.events.len() < RUN_EVENTS
        };
        positions.map(|position| self.batches[position].clone()).take_while(has_room).collect()
    }
}

impl History {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, recent: Arc::default() }
    }

    pub(crate) fn record(&self, batch: Arc<Batch>) {
        lock(&self.recent).batches.push_back(batch);
    }

    /// For a replica that starts again with an empty log.
    pub(crate) fn forget(&self) {
        *lock(&self.recent) = Recent::default();
    }

    pub(crate) fn mark_archived(&self, through: Seq) {
        let mut recent = lock(&self.recent);
        recent.batches = recent.batches.skip(recent.count_through(through));
        recent.archived = recent.archived.max(through);
    }

    /// Stores whatever led to `state` and is not there yet. Safe to repeat.
    pub(crate) async fn archive(&self, state: &State, snapshot: &[u8]) -> Result<(), StoreError> {
        let Some(cluster) = state.cluster() else { return Ok(()) };
        let archive = self.store.cluster(cluster).history();
        let (recent, head) = (lock(&self.recent).clone(), state.head().seq);

        if archive.newest_epoch().await?.is_some_and(|newest| newest.epoch > state.epoch()) {
            let advice = "the cluster was restored since this coordinator started; restart it";
            return Err(StoreError::Refused(advice.into()));
        }
        let mut stored = archive.archived_through().await?;
        if stored < recent.archived {
            tracing::warn!(
                "{} has lost the events after {stored}; is it the same store on every coordinator?",
                self.store.location()
            );
        }
        loop {
            let run: Vec<_> = recent.run(stored, head).iter().map(|b| Batch::clone(b)).collect();
            let Some(last) = run.last() else { break };
            stored = last.id().seq;
            archive.archive(&run).await?;
        }

        // One that another replica stored since this one's last snapshot will do.
        let newest = archive.keyframe(Moment::Seq(Seq::MAX)).await?;
        if newest.is_none_or(|keyframe| keyframe.seq <= recent.archived && keyframe.seq < head) {
            archive.put_keyframe(head, state.time(), snapshot.to_vec()).await?;
        }
        self.mark_archived(head);
        Ok(())
    }

    /// Reads the batches that hold the events after `after`, up to applied event `through`.
    pub(crate) fn read(&self, store: &ClusterStore, after: Seq, through: Seq) -> Reader {
        let archive = store.history().read_from(after.saturating_add(1));
        Reader { after, through, recent: lock(&self.recent).clone(), archive }
    }
}

/// It has its own copy of the recent batches, so a snapshot meanwhile takes none from it.
pub(crate) struct Reader {
    after: Seq,
    through: Seq,
    recent: Recent,
    archive: HistoryReader,
}

impl Reader {
    /// Some more batches, in order. They may begin before and end after the events asked for.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Arc<Batch>>>, StoreError> {
        if self.after >= self.through {
            return Ok(None);
        }
        let run = if self.after < self.recent.archived {
            self.archive.next().await?.into_iter().flatten().map(Arc::new).collect()
        } else {
            self.recent.run(self.after, Seq::MAX)
        };
        let missing = || format!("the events after {} are missing from the archive", self.after);
        self.after = run.last().ok_or_else(|| StoreError::Damaged(missing()))?.id().seq;
        Ok(Some(run))
    }
}
