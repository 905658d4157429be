//! A small application, which collects lines of text, and shorthand for driving its store.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use futures_util::stream;
use godwit_raft_store::{Application, Codec, Frozen, Options, Store};
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{EntryOf, LogIdOf};
use openraft::{RaftLogReader, RaftSnapshotBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

openraft::declare_raft_types!(pub(crate) Types: D = String, R = ());

pub(crate) struct Json;

impl Codec for Json {
    fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(value)?)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Lines {
    pub(crate) lines: Vec<String>,
    /// If set, each `prepare` asks here how it should end.
    pub(crate) archive: Option<mpsc::UnboundedSender<oneshot::Sender<io::Result<()>>>>,
}

impl Application<Types> for Lines {
    type Frozen = Self;

    fn apply(&mut self, index: u64, data: String) {
        self.lines.push(format!("{index}: {data}"));
    }

    fn skip(&mut self, _index: u64) {}

    fn freeze(&self) -> Self {
        self.clone()
    }

    fn restore(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.lines = Json::decode(bytes)?;
        Ok(())
    }
}

impl Frozen for Lines {
    async fn prepare(&self) -> io::Result<Vec<u8>> {
        if let Some(archive) = &self.archive {
            let (answer, outcome) = oneshot::channel();
            archive.send(answer).unwrap();
            outcome.await.unwrap()?;
        }
        Json::encode(&self.lines)
    }
}

pub(crate) type TestStore = Store<Types, Json, Lines>;

/// Small enough that a few dozen entries span several segments.
pub(crate) const SMALL: Options = Options { segment_bytes: 2000, replication_bytes: 400 };

pub(crate) fn open(folder: &Path) -> TestStore {
    Store::open(folder, SMALL, Lines::default()).unwrap()
}

pub(crate) fn refusal(folder: &Path) -> io::Error {
    TestStore::open(folder, SMALL, Lines::default()).err().expect("the store must not open")
}

pub(crate) fn id(term: u64, index: u64) -> LogIdOf<Types> {
    openraft::testing::log_id::<Types>(term, 1, index)
}

pub(crate) fn entry(term: u64, index: u64, text: &str) -> EntryOf<Types> {
    EntryOf::<Types>::new_normal(id(term, index), text.to_owned())
}

/// Appends, and returns what the flush callback is told.
pub(crate) async fn flush(store: &mut TestStore, entries: Vec<EntryOf<Types>>) -> io::Result<()> {
    let (sender, outcome) = Types::oneshot();
    store.log.append(entries, IOFlushed::signal(sender)).await?;
    outcome.await.unwrap()
}

/// Appends entries of term 1, each in a frame of its own.
pub(crate) async fn append_each(store: &mut TestStore, indexes: Range<u64>) {
    for index in indexes {
        flush(store, vec![entry(1, index, "text")]).await.unwrap();
    }
}

pub(crate) async fn held_ids(store: &mut TestStore) -> Vec<LogIdOf<Types>> {
    let entries = store.log.get_log_reader().await.try_get_log_entries(..).await.unwrap();
    entries.iter().map(RaftEntry::log_id).collect()
}

pub(crate) fn ids(indexes: Range<u64>) -> Vec<LogIdOf<Types>> {
    indexes.map(|index| id(1, index)).collect()
}

pub(crate) async fn apply(store: &mut TestStore, indexes: Range<u64>) {
    let entries = store.log.get_log_reader().await.try_get_log_entries(indexes).await.unwrap();
    let entries = stream::iter(entries.into_iter().map(|entry| Ok((entry, None))));
    store.machine.apply(entries).await.unwrap();
}

/// Applies `indexes`, then stores a snapshot.
pub(crate) async fn snapshot(store: &mut TestStore, indexes: Range<u64>) {
    apply(store, indexes).await;
    store.machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
}

/// The segment files, oldest first.
pub(crate) fn segments(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder.join("log")).unwrap().map(|file| file.unwrap().path());
    let mut segments: Vec<_> = files.filter(|f| f.extension() == Some("wal".as_ref())).collect();
    segments.sort();
    segments
}

/// A segment without the zeros that it has grown ahead of its frames.
pub(crate) fn written_bytes(segment: &Path) -> Vec<u8> {
    let mut bytes = fs::read(segment).unwrap();
    bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1);
    bytes
}
