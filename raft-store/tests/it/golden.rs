//! The bytes of format version 1. Folders like this exist, so these files must never change: a
//! new layout takes a new version, and files of its own beside these.

use std::fs;
use std::path::Path;

use openraft::storage::RaftLogStorage;
use openraft::{RaftLogReader, Vote};
use tempfile::tempdir;

use crate::fixture::*;

const VERSION_1: [(&str, &[u8]); 4] = [
    ("log/00000000000000000000.wal", include_bytes!("../golden/v1/log/00000000000000000000.wal")),
    ("log/00000000000000000005.wal", include_bytes!("../golden/v1/log/00000000000000000005.wal")),
    ("log/committed", include_bytes!("../golden/v1/log/committed")),
    ("snapshot", include_bytes!("../golden/v1/snapshot")),
];

/// Writes every kind of file and of record.
async fn write_sample(folder: &Path) {
    let mut store = open(folder);
    store.log.save_vote(&Vote::new_committed(1, 1)).await.unwrap();
    flush(&mut store, vec![entry(1, 0, "a"), entry(1, 1, "b"), entry(1, 2, "c")]).await.unwrap();
    store.log.truncate_after(Some(id(1, 1))).await.unwrap();
    store.log.save_committed(Some(id(1, 1))).await.unwrap();
    snapshot(&mut store, 0..1).await;
    store.log.purge(id(1, 0)).await.unwrap();
}

#[tokio::test]
async fn writes_version_1() {
    let folder = tempdir().unwrap();
    write_sample(folder.path()).await;
    for (name, expected) in VERSION_1 {
        let written = fs::read(folder.path().join(name)).unwrap();
        assert_eq!(
            written.escape_ascii().to_string(),
            expected.escape_ascii().to_string(),
            "{name}"
        );
    }
}

#[tokio::test]
async fn reads_version_1() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("log")).unwrap();
    for (name, bytes) in VERSION_1 {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut store = open(folder.path());
    let mut reader = store.log.get_log_reader().await;
    assert_eq!(reader.try_get_log_entries(..).await.unwrap(), [entry(1, 1, "b")]);
    assert_eq!(reader.read_vote().await.unwrap(), Some(Vote::new_committed(1, 1)));
    assert_eq!(store.log.read_committed().await.unwrap(), Some(id(1, 1)));
    assert_eq!(store.machine.application().lines, ["0: a"]);
}
