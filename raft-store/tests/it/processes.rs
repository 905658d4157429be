//! Cases that need a second process. Each test runs itself again to play that part.

use std::env;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::{RaftSnapshotBuilder, Vote};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::tempdir;

use crate::fixture::*;

const CHILD_FOLDER: &str = "RAFT_STORE_TEST_CHILD_FOLDER";

fn folder_if_child() -> Option<PathBuf> {
    env::var_os(CHILD_FOLDER).map(PathBuf::from)
}

fn spawn_child(test: &str, folder: &Path) -> Child {
    // With SIGXFSZ ignored, passing the file size limit is an error like a full disk.
    Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &format!("processes::{test}"), "--nocapture"])
        .env(CHILD_FOLDER, folder)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[tokio::test]
async fn a_live_writer_locks_the_folder_and_a_killed_one_loses_nothing_flushed() {
    if let Some(folder) = folder_if_child() {
        let mut store = open(&folder);
        for index in 0.. {
            append_each(&mut store, index..index + 1).await;
            eprintln!("{index}");
        }
    }
    let folder = tempdir().unwrap();
    let test = "a_live_writer_locks_the_folder_and_a_killed_one_loses_nothing_flushed";
    let mut child = spawn_child(test, folder.path());
    let mut flushed = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(flushed.nth(50).unwrap(), "50");

    let error = refusal(folder.path());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(error.kind(), ErrorKind::ResourceBusy);
    assert!(error.to_string().starts_with(&format!("{}: in use", folder.path().display())));

    let last_flushed: u64 = flushed.last().map_or(50, |index| index.parse().unwrap());
    assert!(held_ids(&mut open(folder.path())).await.starts_with(&ids(0..last_flushed + 1)));
}

#[tokio::test]
async fn a_failed_write_is_never_acknowledged_nor_is_any_after_it() {
    if let Some(folder) = folder_if_child() {
        return run_out_of_space(&folder).await;
    }
    let folder = tempdir().unwrap();
    let test = "a_failed_write_is_never_acknowledged_nor_is_any_after_it";
    let child = spawn_child(test, folder.path()).wait_with_output().unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));

    let mut store = open(folder.path());
    assert_eq!(held_ids(&mut store).await, ids(0..3));
    assert_eq!(store.machine.application().lines, ["0: text"]);
    append_each(&mut store, 3..4).await;
}

async fn run_out_of_space(folder: &Path) {
    let mut store = open(folder);
    append_each(&mut store, 0..3).await;
    snapshot(&mut store, 0..1).await;

    let usual = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(1000), ..usual }).unwrap();
    let error = flush(&mut store, vec![entry(1, 3, &"x".repeat(2000))]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FileTooLarge);
    assert!(error.to_string().contains(".wal"), "{error}");
    apply(&mut store, 1..4).await;
    assert!(store.machine.get_snapshot_builder().await.build_snapshot().await.is_err());

    setrlimit(Resource::Fsize, usual).unwrap();
    assert!(flush(&mut store, vec![entry(1, 4, "text")]).await.is_err());
    assert!(store.log.save_vote(&Vote::new(2, 1)).await.is_err());
}
