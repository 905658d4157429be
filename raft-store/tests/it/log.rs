//! The log's promises to Raft, before and after a restart.

use std::fs;

use godwit_raft_store::{LogStore, StateMachine};
use openraft::storage::{IOFlushed, RaftLogStorage, StorageHelper};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftLogReader, StorageError, Vote};
use tempfile::{TempDir, tempdir};

use crate::fixture::*;

type Log = LogStore<Types, Json>;
type Machine = StateMachine<Types, Json, Lines>;

struct InTempDir;

impl StoreBuilder<Types, Log, Machine, TempDir> for InTempDir {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let folder = tempdir().unwrap();
        let store = open(folder.path());
        Ok((folder, store.log, store.machine))
    }
}

#[tokio::test]
async fn passes_the_openraft_storage_suite() {
    Suite::test_all(InTempDir).await.unwrap();
}

#[tokio::test]
async fn reopens_with_its_vote_and_a_rewritten_suffix() {
    let folder = tempdir().unwrap();
    let nested = folder.path().join("not/made/yet");
    let mut store = open(&nested);
    append_each(&mut store, 0..50).await;
    store.log.save_vote(&Vote::new(2, 3)).await.unwrap();
    store.log.truncate_after(Some(id(1, 4))).await.unwrap();
    flush(&mut store, vec![entry(2, 5, "rewritten")]).await.unwrap();
    drop(store);

    let mut store = open(&nested);
    assert_eq!(held_ids(&mut store).await, [ids(0..5), vec![id(2, 5)]].concat());
    assert_eq!(store.log.get_log_reader().await.read_vote().await.unwrap(), Some(Vote::new(2, 3)));
}

#[tokio::test]
async fn pipelined_appends_are_readable_at_once_and_all_reach_the_disk() {
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    let mut reader = store.log.get_log_reader().await;
    for index in 0..2000 {
        store.log.append([entry(1, index, "text")], IOFlushed::noop()).await.unwrap();
        assert_eq!(reader.try_get_log_entries(index..).await.unwrap(), [entry(1, index, "text")]);
    }
    drop(store);
    assert_eq!(held_ids(&mut open(folder.path())).await, ids(0..2000));
}

#[tokio::test]
async fn a_restart_replays_from_the_snapshot_to_the_committed_entry() {
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    append_each(&mut store, 0..5).await;
    snapshot(&mut store, 0..2).await;
    store.log.purge(id(1, 1)).await.unwrap();
    store.log.save_committed(Some(id(1, 3))).await.unwrap();
    drop(store);

    let mut store = open(folder.path());
    let mut startup = StorageHelper::new(&mut store.log, &mut store.machine).with_id(1);
    startup.get_initial_state().await.unwrap();
    assert_eq!(store.machine.application().lines, ["0: text", "1: text", "2: text", "3: text"]);
}

#[tokio::test]
async fn purging_frees_the_disk_and_keeps_the_vote() {
    let folder = tempdir().unwrap();
    let on_disk =
        || segments(folder.path()).iter().map(|f| fs::metadata(f).unwrap().len()).sum::<u64>();
    let mut store = open(folder.path());
    store.log.save_vote(&Vote::new(1, 1)).await.unwrap();
    append_each(&mut store, 0..200).await;
    snapshot(&mut store, 0..200).await;
    drop(store);

    let mut store = open(folder.path());
    let full = on_disk();
    store.log.purge(id(1, 149)).await.unwrap();
    assert!(on_disk() < full / 2, "{} of {full} bytes remain", on_disk());
    drop(store);

    let mut store = open(folder.path());
    assert_eq!(held_ids(&mut store).await, ids(150..200));
    store.log.purge(id(1, 199)).await.unwrap();
    assert!(on_disk() < 300, "{} bytes remain", on_disk());
    drop(store);

    let mut store = open(folder.path());
    let state = store.log.get_log_state().await.unwrap();
    assert_eq!((state.last_purged_log_id, state.last_log_id), (Some(id(1, 199)), Some(id(1, 199))));
    assert_eq!(store.log.get_log_reader().await.read_vote().await.unwrap(), Some(Vote::new(1, 1)));
}

#[tokio::test]
async fn a_replication_read_is_capped_in_bytes_but_never_empty() {
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    let small = "x".repeat(SMALL.replication_bytes / 4);
    let huge = "x".repeat(SMALL.replication_bytes * 10);
    let entries = [&small, &small, &small, &huge, &small];
    let entries: Vec<_> = (0..).zip(entries).map(|(index, text)| entry(1, index, text)).collect();
    flush(&mut store, entries.clone()).await.unwrap();

    let mut reader = store.log.get_log_reader().await;
    assert_eq!(reader.limited_get_log_entries(0, 5).await.unwrap(), entries[0..2]);
    assert_eq!(reader.limited_get_log_entries(3, 5).await.unwrap(), entries[3..4]);
    assert_eq!(reader.try_get_log_entries(0..5).await.unwrap(), entries);
}
