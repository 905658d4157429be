//! Opens a stopped coordinator's log, to put there what a crash or a bug might have.

use std::io;
use std::path::Path;

use godwit_events::{Batch, CoordinatorName, codec};
use godwit_raft_store::{Application, Codec, Frozen, LogStore, Options, Store};
use openraft::impls::leader_id_std::LeaderId;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::{EntryOf, EntryPayloadOf};
use openraft::{Entry, RaftLogReader};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

openraft::declare_raft_types!(
    pub(crate) Stored:
        D = StoredBatch,
        R = (),
        NodeId = Seat,
        Node = openraft::EmptyNode,
        LeaderId = LeaderId<u64, Seat>,
);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub(crate) name: CoordinatorName,
    disk: u64,
}

impl std::fmt::Display for Seat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredBatch(pub(crate) Batch);

impl std::fmt::Display for StoredBatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

pub(crate) struct LogEditor(LogStore<Stored, Inert>);

impl LogEditor {
    pub(crate) fn open(data_dir: &Path) -> Self {
        Self(Store::open(&data_dir.join("raft"), Options::default(), Inert).unwrap().log)
    }

    pub(crate) async fn entries(&mut self) -> Vec<EntryOf<Stored>> {
        self.0.get_log_reader().await.try_get_log_entries(..).await.unwrap()
    }

    pub(crate) async fn append(mut self, payload: EntryPayloadOf<Stored>) {
        let mut log_id = self.0.get_log_state().await.unwrap().last_log_id.unwrap();
        log_id.index += 1;
        self.0.blocking_append([Entry { log_id, payload }]).await.unwrap();
    }

    pub(crate) async fn rewrite(mut self, entries: Vec<EntryOf<Stored>>) {
        self.0.truncate_after(None).await.unwrap();
        self.0.blocking_append(entries).await.unwrap();
    }
}

/// Just enough of an application to open a log.
struct Inert;

impl Codec for Inert {
    fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
        Ok(codec::encode(value))
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        codec::decode(bytes).map_err(io::Error::other)
    }
}

impl Application<Stored> for Inert {
    type Frozen = Self;

    fn apply(&mut self, _: u64, _: StoredBatch) {}

    fn skip(&mut self, _: u64) {}

    fn freeze(&self) -> Self {
        Self
    }

    fn restore(&mut self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

impl Frozen for Inert {
    async fn prepare(&self) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
