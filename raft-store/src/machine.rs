//! openraft's state machine, made from an [`Application`] and the snapshot file.
//!
//! Raft purges only what a stored snapshot covers, and a snapshot is stored only after
//! [`Frozen::prepare`] succeeds. That order is how an application holds compaction back.

use std::io;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine, Snapshot};
use openraft::type_config::alias::{
    CommittedLeaderIdOf, EntryPayloadOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf,
};
use openraft::{
    Entry, EntryPayload, LogIdOptionExt, RaftSnapshotBuilder, RaftTypeConfig, StoredMembership,
};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::folder::At;
use crate::format::data_lost;
use crate::snapshot::SnapshotFile;
use crate::{Application, Codec, Frozen, Usage};

const PAUSE_AFTER_FAILED_PREPARE: Duration = Duration::from_secs(1);

/// Applies entries to `A`, and keeps its snapshots. Snapshot data is the application's own bytes.
pub struct StateMachine<C: RaftTypeConfig, K, A> {
    application: A,
    /// The last entry and the last membership that were applied.
    applied: SnapshotMetaOf<C>,
    shelf: Arc<Shelf<C, K>>,
    /// What it was opened with, which Raft asks for again as it starts. Kept only until then.
    opened_with: Option<SnapshotOf<C, Vec<u8>>>,
}

/// Turns one frozen copy into a stored snapshot.
pub struct SnapshotBuilder<C: RaftTypeConfig, K, F> {
    frozen: F,
    meta: SnapshotMetaOf<C>,
    /// Weak, so that a builder that waits for ever does not keep the folder locked.
    shelf: Weak<Shelf<C, K>>,
}

/// Holds the newest snapshot, whether it was built here or sent by the leader.
struct Shelf<C: RaftTypeConfig, K> {
    file: SnapshotFile,
    /// The last entry that the file covers. Locked while the file is replaced.
    covered: Mutex<Option<LogIdOf<C>>>,
    usage: Usage,
    codec: PhantomData<K>,
}

impl<C: RaftTypeConfig, K: Codec> Shelf<C, K> {
    fn load(&self) -> io::Result<Option<SnapshotOf<C, Vec<u8>>>> {
        let Some(stored) = self.file.read()? else { return Ok(None) };
        let meta = K::decode(&stored.meta).at(self.file.path())?;
        Ok(Some(Snapshot { meta, snapshot: stored.data }))
    }

    async fn keep_if_newest(
        self: Arc<Self>,
        new: SnapshotOf<C, Vec<u8>>,
    ) -> io::Result<SnapshotOf<C, Vec<u8>>> {
        spawn_blocking(move || {
            let mut covered = self.covered.blocking_lock();
            // A slow build can finish after the leader has sent something newer.
            if new.meta.last_log_id >= *covered {
                self.file.replace(&K::encode(&new.meta)?, &new.snapshot)?;
                covered.clone_from(&new.meta.last_log_id);
                self.usage.record_snapshot(covered.next_index(), new.snapshot.len());
            }
            Ok(new)
        })
        .await?
    }
}

impl<C: RaftTypeConfig, K: Codec, A: Application<C>> StateMachine<C, K, A> {
    pub(crate) fn open(file: SnapshotFile, usage: Usage, mut application: A) -> io::Result<Self> {
        let mut shelf =
            Shelf::<C, K> { file, covered: Mutex::new(None), usage, codec: PhantomData };
        let mut applied = SnapshotMetaOf::<C>::default();
        let opened_with = shelf.load()?;
        if let Some(Snapshot { meta, snapshot }) = &opened_with {
            application.restore(snapshot).at(shelf.file.path())?;
            shelf.usage.record_snapshot(meta.last_log_id.next_index(), snapshot.len());
            shelf.covered = Mutex::new(meta.last_log_id.clone());
            applied = meta.clone();
        }
        if shelf.usage.is_purged_beyond_snapshot() {
            let path = shelf.file.path().display();
            return Err(data_lost(format_args!("{path} is missing, or older than the log needs")));
        }
        Ok(Self { application, applied, shelf: Arc::new(shelf), opened_with })
    }

    pub fn application(&self) -> &A {
        &self.application
    }
}

impl<C, K, A> RaftStateMachine<C> for StateMachine<C, K, A>
where
    C: RaftTypeConfig<Entry = Entry<CommittedLeaderIdOf<C>, EntryPayloadOf<C>>>,
    K: Codec,
    A: Application<C>,
{
    type SnapshotData = Vec<u8>;
    type SnapshotBuilder = SnapshotBuilder<C, K, A::Frozen>;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<C>>, StoredMembershipOf<C>)> {
        Ok((self.applied.last_log_id.clone(), self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<C>>> + Unpin + Send,
    {
        while let Some((Entry { log_id, payload }, responder)) = entries.try_next().await? {
            let response = match payload {
                EntryPayload::Normal(data) => self.application.apply(log_id.index, data),
                EntryPayload::Blank => self.application.skip(log_id.index),
                EntryPayload::Membership(members) => {
                    self.applied.last_membership =
                        StoredMembership::new(Some(log_id.clone()), members);
                    self.application.skip(log_id.index)
                }
            };
            self.applied.last_log_id = Some(log_id);
            if let Some(responder) = responder {
                responder.send(response);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self::SnapshotBuilder {
        self.opened_with = None;
        SnapshotBuilder {
            frozen: self.application.freeze(),
            meta: self.applied.clone(),
            shelf: Arc::downgrade(&self.shelf),
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<C>,
        snapshot: Vec<u8>,
    ) -> io::Result<()> {
        // Restoring comes first, so that bytes the application rejects never replace a good file.
        self.application.restore(&snapshot)?;
        (self.applied, self.opened_with) = (meta.clone(), None);
        self.shelf.clone().keep_if_newest(Snapshot { meta: meta.clone(), snapshot }).await.map(drop)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<C, Vec<u8>>>> {
        if let Some(snapshot) = self.opened_with.take() {
            return Ok(Some(snapshot));
        }
        let shelf = self.shelf.clone();
        spawn_blocking(move || shelf.load()).await?
    }
}

impl<C: RaftTypeConfig, K: Codec, F: Frozen> RaftSnapshotBuilder<C> for SnapshotBuilder<C, K, F> {
    type SnapshotData = Vec<u8>;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<C, Vec<u8>>> {
        // Raft stops on any error from here, so the application's errors are waited out instead.
        loop {
            let prepared = self.frozen.prepare().await;
            let shelf = self.shelf.upgrade().ok_or_else(|| io::Error::other("the store is closed"));
            match (prepared, shelf?) {
                (Ok(snapshot), shelf) => {
                    let meta = self.meta.clone();
                    return shelf.keep_if_newest(Snapshot { meta, snapshot }).await;
                }
                (Err(error), _) => tracing::warn!(%error, "cannot prepare a snapshot yet"),
            }
            tokio::time::sleep(PAUSE_AFTER_FAILED_PREPARE).await;
        }
    }
}
