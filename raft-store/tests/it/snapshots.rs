//! Building, installing and measuring snapshots.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use godwit_raft_store::{Codec, Store};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::testing::membership_ent;
use openraft::type_config::alias::SnapshotOf;
use tempfile::tempdir;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::fixture::*;

/// A store that has applied entry 0 and is building a snapshot, which waits on `archive`.
struct Building {
    store: TestStore,
    archive: mpsc::UnboundedReceiver<oneshot::Sender<io::Result<()>>>,
    build: JoinHandle<io::Result<SnapshotOf<Types, Vec<u8>>>>,
}

async fn start_building(folder: &Path) -> Building {
    let (asker, archive) = mpsc::unbounded_channel();
    let application = Lines { archive: Some(asker), ..Lines::default() };
    let mut store = Store::open(folder, SMALL, application).unwrap();
    append_each(&mut store, 0..2).await;
    apply(&mut store, 0..1).await;
    let mut builder = store.machine.get_snapshot_builder().await;
    Building { store, archive, build: tokio::spawn(async move { builder.build_snapshot().await }) }
}

/// A peer's snapshot of a membership entry and four lines.
async fn snapshot_from_peer() -> SnapshotOf<Types, Vec<u8>> {
    let folder = tempdir().unwrap();
    let mut peer = open(folder.path());
    let members = membership_ent::<Types>(1, 1, 0, vec![BTreeSet::from([1, 2, 3])]);
    flush(&mut peer, vec![members]).await.unwrap();
    append_each(&mut peer, 1..5).await;
    snapshot(&mut peer, 0..5).await;
    peer.machine.get_current_snapshot().await.unwrap().unwrap()
}

#[tokio::test]
async fn nothing_is_stored_until_prepare_succeeds_and_applying_goes_on() {
    let folder = tempdir().unwrap();
    let Building { mut store, mut archive, build } = start_building(folder.path()).await;
    archive.recv().await.unwrap().send(Err(io::Error::other("the archive is down"))).unwrap();
    let second_try = archive.recv().await.unwrap();

    apply(&mut store, 1..2).await;
    assert!(store.machine.get_current_snapshot().await.unwrap().is_none());

    second_try.send(Ok(())).unwrap();
    assert_eq!(build.await.unwrap().unwrap().meta.last_log_id, Some(id(1, 0)));
    drop(store);
    assert_eq!(open(folder.path()).machine.application().lines, ["0: text"]);
}

#[tokio::test]
async fn a_slow_build_does_not_replace_a_newer_snapshot_from_the_leader() {
    let folder = tempdir().unwrap();
    let Building { mut store, mut archive, build } = start_building(folder.path()).await;
    let sent = snapshot_from_peer().await;
    store.machine.install_snapshot(&sent.meta, sent.snapshot).await.unwrap();
    archive.recv().await.unwrap().send(Ok(())).unwrap();
    build.await.unwrap().unwrap();
    drop(store);

    let mut store = open(folder.path());
    let (applied, members) = store.machine.applied_state().await.unwrap();
    assert_eq!(applied, Some(id(1, 4)));
    assert_eq!(members.voter_ids().collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(store.machine.application().lines, ["1: text", "2: text", "3: text", "4: text"]);
}

#[tokio::test]
async fn a_build_that_outlives_its_store_neither_holds_the_folder_nor_writes_to_it() {
    let folder = tempdir().unwrap();
    let Building { store, mut archive, build } = start_building(folder.path()).await;
    let waiting = archive.recv().await.unwrap();
    drop(store);

    let mut successor = open(folder.path());
    waiting.send(Ok(())).unwrap();
    assert!(build.await.unwrap().is_err());
    assert!(successor.machine.get_current_snapshot().await.unwrap().is_none());
}

#[tokio::test]
async fn bytes_that_the_application_rejects_are_not_stored() {
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    let meta = snapshot_from_peer().await.meta;
    assert!(store.machine.install_snapshot(&meta, b"not JSON".to_vec()).await.is_err());
    assert!(store.machine.get_current_snapshot().await.unwrap().is_none());
}

#[tokio::test]
async fn usage_follows_appends_truncation_snapshots_and_restarts() {
    let sizes = |s: &TestStore| (s.usage.log_bytes_since_snapshot(), s.usage.snapshot_bytes());
    let entry_bytes = Json::encode(&entry(1, 0, "text")).unwrap().len() as u64;
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    append_each(&mut store, 0..6).await;
    assert_eq!(sizes(&store), (6 * entry_bytes, 0));

    store.log.truncate_after(Some(id(1, 4))).await.unwrap();
    snapshot(&mut store, 0..2).await;
    let expected = (3 * entry_bytes, r#"["0: text","1: text"]"#.len() as u64);
    assert_eq!(sizes(&store), expected);
    drop(store);
    assert_eq!(sizes(&open(folder.path())), expected);
}
