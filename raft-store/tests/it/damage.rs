//! What a crash leaves behind heals. Anything else is refused, and left as it was found.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use openraft::storage::RaftLogStorage;
use tempfile::{TempDir, tempdir};

use crate::fixture::*;

/// One segment that holds entries 0 to 2, a frame each.
struct ThreeEntries {
    folder: TempDir,
    segment: PathBuf,
    bytes: Vec<u8>,
    /// Where each entry's frame starts.
    starts: Vec<usize>,
}

async fn three_entries() -> ThreeEntries {
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    let segment = segments(folder.path()).remove(0);
    let mut starts = Vec::new();
    for index in 0..3 {
        starts.push(written_bytes(&segment).len());
        append_each(&mut store, index..index + 1).await;
    }
    store.log.save_committed(Some(id(1, 2))).await.unwrap();
    ThreeEntries { bytes: written_bytes(&segment), folder, segment, starts }
}

async fn many_segments() -> (TempDir, Vec<PathBuf>) {
    let folder = tempdir().unwrap();
    append_each(&mut open(folder.path()), 0..60).await;
    let segments = segments(folder.path());
    assert!(segments.len() >= 3);
    (folder, segments)
}

#[track_caller]
fn assert_refused(folder: &Path, expected: &str) {
    let error = refusal(folder);
    assert_eq!(error.kind(), ErrorKind::InvalidData, "{error}");
    assert!(error.to_string().contains(expected), "{error:?} does not say {expected:?}");
}

fn damaged_at(file: &Path, offset: usize) -> String {
    format!("{} is damaged at offset {offset}:", file.display())
}

#[tokio::test]
async fn a_torn_last_write_is_dropped_and_the_log_goes_on() {
    let ThreeEntries { folder, segment, bytes, starts } = three_entries().await;
    for tear in (starts[2] + 1..bytes.len()).step_by(7) {
        let cut = bytes[..tear].to_vec();
        let zero_filled = [&cut[..], &[0; 4096]].concat();
        // A disk may store the later sectors of a write and lose the earlier ones.
        let mut front_lost = bytes.clone();
        front_lost[starts[2]..tear].fill(0);

        for torn in [cut, zero_filled, front_lost] {
            fs::write(&segment, torn).unwrap();
            let mut store = open(folder.path());
            assert_eq!(held_ids(&mut store).await, ids(0..2), "torn at {tear}");
            assert_eq!(store.log.read_committed().await.unwrap(), None);
            flush(&mut store, vec![entry(2, 2, "")]).await.unwrap();
            drop(store);
            assert_eq!(held_ids(&mut open(folder.path())).await, [id(1, 0), id(1, 1), id(2, 2)]);
        }
    }
}

#[tokio::test]
async fn any_flipped_byte_before_the_last_write_is_reported_with_its_frame() {
    let ThreeEntries { folder, segment, bytes, starts } = three_entries().await;
    let header_end = 12;
    for position in header_end..starts[2] {
        let mut flipped = bytes.clone();
        flipped[position] ^= 0x10;
        fs::write(&segment, &flipped).unwrap();
        let frame = starts.iter().copied().rfind(|start| *start <= position).unwrap_or(header_end);
        assert_refused(folder.path(), &damaged_at(&segment, frame));
        assert_eq!(fs::read(&segment).unwrap(), flipped);
    }
}

#[tokio::test]
async fn zeros_in_the_middle_are_not_taken_for_the_end() {
    let ThreeEntries { folder, segment, mut bytes, starts } = three_entries().await;
    bytes[starts[1]..starts[2]].fill(0);
    fs::write(&segment, bytes).unwrap();
    assert_refused(folder.path(), &damaged_at(&segment, starts[1]));
}

#[tokio::test]
async fn a_foreign_or_newer_file_is_named() {
    let ThreeEntries { folder, segment, mut bytes, .. } = three_entries().await;
    bytes[8] = 2;
    fs::write(&segment, bytes).unwrap();
    let error = refusal(folder.path()).to_string();
    assert!(error.starts_with(&format!("{}: format version 2", segment.display())), "{error}");

    fs::write(&segment, "").unwrap();
    assert_refused(folder.path(), &damaged_at(&segment, 0));
}

#[tokio::test]
async fn a_closed_segment_may_not_be_short() {
    let (folder, segments) = many_segments().await;
    let bytes = written_bytes(&segments[0]);
    fs::write(&segments[0], &bytes[..bytes.len() - 1]).unwrap();
    assert_refused(folder.path(), &format!("{} is damaged", segments[0].display()));
}

#[tokio::test]
async fn a_deleted_segment_is_noticed() {
    let (folder, segments) = many_segments().await;
    fs::remove_file(&segments[1]).unwrap();
    assert_refused(folder.path(), &damaged_at(&segments[0], written_bytes(&segments[0]).len()));
    fs::remove_file(&segments[0]).unwrap();
    assert_refused(folder.path(), "has lost entry 0");
}

#[tokio::test]
async fn a_torn_committed_hint_is_ignored() {
    let log = three_entries().await;
    let committed = async || open(log.folder.path()).log.read_committed().await.unwrap();
    assert_eq!(committed().await, Some(id(1, 2)));

    let hint = log.folder.path().join("log/committed");
    fs::write(&hint, &fs::read(&hint).unwrap()[..40]).unwrap();
    assert_eq!(committed().await, None);
}

#[tokio::test]
async fn a_snapshot_and_its_log_need_each_other() {
    let folder = tempdir().unwrap();
    let mut store = open(folder.path());
    append_each(&mut store, 0..3).await;
    snapshot(&mut store, 0..3).await;
    store.log.purge(id(1, 1)).await.unwrap();
    drop(store);
    let file = folder.path().join("snapshot");
    let bytes = fs::read(&file).unwrap();

    fs::write(&file, [&bytes[..bytes.len() - 4], b"T", &bytes[bytes.len() - 3..]].concat())
        .unwrap();
    assert_refused(folder.path(), &damaged_at(&file, 12));

    fs::remove_file(&file).unwrap();
    assert_refused(folder.path(), &format!("{} is missing", file.display()));

    fs::write(&file, bytes).unwrap();
    fs::remove_dir_all(folder.path().join("log")).unwrap();
    assert_refused(folder.path(), "has lost its segments");
}
