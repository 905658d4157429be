//! Every batch that was ever applied: the older in the store, the newer in memory.
//!
//! A batch leaves memory only after it is in the store, and a snapshot is kept only after that.
//! So the two parts always meet, and compacting the Raft log never loses an event.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use godwit_artifacts::{ClusterStore, History as Archive, HistoryReader, Store, StoreError};
use godwit_events::{Batch, Seq};
use godwit_scheduler::State;
use imbl::Vector;

use crate::lock;
use crate::raft::Member;

/// About how many events are stored, and read, together.
const RUN_EVENTS: Seq = 4096;
/// How many the leader keeps in memory. A follower keeps twice that, and so finds them stored.
const KEPT_EVENTS: Seq = 2 * RUN_EVENTS;
const LOOK_EVERY: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// A large state is worth a keyframe only after an event for every so many of its bytes.
const KEYFRAME_BYTES_PER_EVENT: usize = 256;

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
    /// The event of this replica's last snapshot.
    snapshotted: Seq,
}

impl Recent {
    fn count_through(&self, seq: Seq) -> usize {
        let found = self.batches.binary_search_by(|batch| batch.id().seq.cmp(&seq));
        found.map_or_else(|after| after, |at| at + 1)
    }

    /// A run of the batches that end after event `after` and no later than `through`. Runs end
    /// where every replica ends them, so that they store the same segments.
    fn run(&self, after: Seq, through: Seq) -> Vec<Arc<Batch>> {
        let edge = (after + 1).next_multiple_of(RUN_EVENTS);
        let end = (self.count_through(edge - 1) + 1).min(self.count_through(through));
        (self.count_through(after)..end).map(|position| self.batches[position].clone()).collect()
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

    /// Whoever made a snapshot archived all that it covers.
    pub(crate) fn mark_snapshotted(&self, through: Seq) {
        self.mark_archived(through);
        let mut recent = lock(&self.recent);
        recent.snapshotted = recent.snapshotted.max(through);
    }

    fn mark_archived(&self, through: Seq) {
        let mut recent = lock(&self.recent);
        let stored = recent.count_through(through);
        let rest = recent.batches.split_off(stored);
        recent.archived = recent.archived.max(through);
        // Freed once the lock is, for applying waits on it.
        let _stored = std::mem::replace(&mut recent.batches, rest);
        drop(recent);
    }

    /// Stores whatever led to `state` and is not there yet. Safe to repeat.
    pub(crate) async fn archive(&self, state: &State, snapshot: &[u8]) -> Result<(), StoreError> {
        let (recent, head) = (lock(&self.recent).clone(), state.head().seq);
        let Some(archive) = self.archive_of(state).await? else { return Ok(()) };
        let mut stored = archive.archived_through().await?;
        if stored < recent.archived {
            tracing::warn!(
                "{} has lost the events after {stored}; is it the same store on every coordinator?",
                self.store.location()
            );
            stored = recent.archived;
        }
        while let Some(last) = store_run(&archive, recent.run(stored, head)).await? {
            stored = last;
        }

        // One that another replica stored since this one's last snapshot will do.
        let least_gap = (snapshot.len() / KEYFRAME_BYTES_PER_EVENT) as Seq;
        let is_old = |newest| newest <= recent.snapshotted && newest + least_gap < head;
        if archive.keyframed_through().await?.is_none_or(is_old) {
            archive.put_keyframe(head, state.time(), snapshot.to_vec()).await?;
        }
        self.mark_snapshotted(head);
        Ok(())
    }

    /// Between the snapshots of a large state come more events than are worth their memory.
    pub(crate) async fn keep_short(&self, member: &Member) -> Infallible {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.archive_oldest(member).await {
                tracing::warn!("cannot archive events yet: {error:#}");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    async fn archive_oldest(&self, member: &Member) -> anyhow::Result<()> {
        let kept = if member.leads() { KEPT_EVENTS } else { 2 * KEPT_EVENTS };
        loop {
            let recent = lock(&self.recent).clone();
            if recent.batches.last().is_none_or(|last| last.id().seq <= recent.archived + kept) {
                return Ok(());
            }
            let archive = self.archive_of(&member.applied_state().await?).await?;
            let Some(archive) = archive else { return Ok(()) };
            let last = store_run(&archive, recent.run(recent.archived, Seq::MAX)).await?;
            last.into_iter().for_each(|last| self.mark_archived(last));
        }
    }

    async fn archive_of(&self, state: &State) -> Result<Option<Archive>, StoreError> {
        let Some(cluster) = state.cluster() else { return Ok(None) };
        let archive = self.store.cluster(cluster).history();
        if archive.newest_epoch().await?.is_some_and(|newest| newest.epoch > state.epoch()) {
            let advice = "the cluster was restored since this coordinator started; restart it";
            return Err(StoreError::Refused(advice.into()));
        }
        Ok(Some(archive))
    }

    /// Reads the batches that hold the events after `after`, up to applied event `through`.
    pub(crate) fn read(&self, store: &ClusterStore, after: Seq, through: Seq) -> Reader {
        let archive = store.history().read_from(after.saturating_add(1));
        Reader { after, through, recent: lock(&self.recent).clone(), archive }
    }
}

/// Returns its last event, unless it is empty.
async fn store_run(archive: &Archive, run: Vec<Arc<Batch>>) -> Result<Option<Seq>, StoreError> {
    let Some((first, last)) = run.first().zip(run.last()) else { return Ok(None) };
    if !archive.has_segment(first.after.seq + 1, last.id().seq).await? {
        archive.archive(&Vec::from_iter(run.iter().map(|batch| Batch::clone(batch)))).await?;
    }
    Ok(Some(last.id().seq))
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
