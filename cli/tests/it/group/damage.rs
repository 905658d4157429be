//! Stored bytes go bad, on a coordinator's disk and in the store.

use std::fs;
use std::path::{Path, PathBuf};

use godwit_events::api::{JobView, Verdict};
use serde_json::json;

use crate::cluster::{Cluster, Outcome, until, watch};

/// Sorted.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = all.filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn segments(data: &Path) -> Vec<PathBuf> {
    let mut files = files_in(&data.join("raft/log"));
    files.retain(|path| path.extension().is_some_and(|kind| kind == "wal"));
    files
}

/// Without the zeros that a segment keeps ahead of its last write.
fn written(segment: &Path) -> Vec<u8> {
    let mut bytes = fs::read(segment).unwrap_or_default();
    bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
    bytes
}

fn flip_a_bit(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

fn submit_bulk(cluster: &Cluster, count: usize) {
    for _ in 0..count {
        let bulk = uuid::Uuid::new_v4().to_string().repeat(100);
        cluster.submit(json!({"run": "true", "env": {"BULK": bulk}}));
    }
}

#[test]
fn a_torn_tail_heals_and_other_damage_is_set_aside_and_refilled() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 0 --snapshot-bytes 16Ki");
    let name = cluster.follower();
    let data = cluster.data_of(name);
    submit_bulk(&cluster, 12);
    cluster.says(name, "took a snapshot");
    cluster.is_whole(3);

    // A write that a crash cut short: a frame's beginning, and no more.
    cluster.kill(name);
    let last = segments(&data).pop().unwrap();
    fs::write(&last, [written(&last), vec![0; 8], vec![0x5a; 40]].concat()).unwrap();
    cluster.restart(name);
    cluster.says(name, "dropping an unfinished write");
    submit_bulk(&cluster, 1);
    cluster.is_whole(3);
    assert!(!data.join("set-aside-1").exists());

    let zero_the_middle = |data: &Path| {
        let segment = segments(data).remove(0);
        let mut bytes = fs::read(&segment).unwrap();
        bytes[16..48].fill(0);
        fs::write(&segment, bytes).unwrap();
        segment
    };
    let flip = |file: PathBuf| {
        flip_a_bit(&file);
        file
    };
    let injuries: [&dyn Fn(&Path) -> PathBuf; 3] =
        [&zero_the_middle, &|data| flip(data.join("raft/snapshot")), &|data| {
            flip(data.join("member.json"))
        }];
    for (number, injure) in (1..).zip(injuries) {
        until("it has a snapshot", || data.join("raft/snapshot").metadata());
        cluster.kill(name);
        let file = injure(&data);
        let damaged = fs::read(&file).unwrap();
        // Until the leader has missed it, it would seem whole from the start.
        submit_bulk(&cluster, 1);
        cluster.restart(name);
        cluster.says(name, &format!("{} is damaged", file.display()));
        cluster.is_whole(3);
        let kept = data.join(format!("set-aside-{number}")).join(file.strip_prefix(&data).unwrap());
        assert_eq!(fs::read(kept).unwrap(), damaged);
        cluster.is_sound();
    }

    // Its log is deleted, and member.json is left behind to claim the old seat.
    cluster.kill(name);
    fs::remove_dir_all(data.join("raft")).unwrap();
    submit_bulk(&cluster, 1);
    cluster.restart(name);
    cluster.says(name, "its log is gone");
    cluster.is_whole(3);
    cluster.ok(&["cluster", "transfer-leader", name]);
    assert_eq!(cluster.json::<Vec<JobView>>(&["ls"]).len(), 17);

    // Much is written and little is kept, so it is compaction that bounds the log.
    let bulk = json!({"BULK": "x".repeat(30_000)});
    for _ in 0..40 {
        cluster.submit(json!({"run": "true", "env": bulk}));
    }
    cluster.is_whole(3);
    let log_bytes = || segments(&data).iter().map(|file| written(file).len()).sum::<usize>();
    watch("the log is short", log_bytes, |bytes| *bytes < 25 * 30_000);
}

#[test]
fn an_audit_finds_damage_in_the_store_and_a_lone_coordinator_leaves_its_own_alone() {
    let mut cluster = Cluster::start("--nodes 1");
    let job = cluster.submit(json!({"checkpoint": true, "run": "save 7; gate never"}));
    cluster.committed(&job, "step-7");
    cluster.ok(&["cluster", "backup", "archives-the-history"]);
    cluster.is_sound();
    let failures = |flags: &[&str]| {
        let (outcome, found) = cluster.audit(flags);
        assert_eq!(outcome.code, Some((found.verdict == Verdict::Failed).into()));
        let named = found.checks.into_iter().filter(|check| check.verdict == Verdict::Failed);
        named.map(|check| format!("{}: {}", check.name, check.problems[0])).collect::<String>()
    };

    let mut pieces = cluster.stored_with("weights of step 7");
    pieces.retain(|file| file.components().any(|part| part.as_os_str() == "checkpoints"));
    flip_a_bit(&pieces[0]);
    assert_eq!(
        failures(&[]),
        r#"checkpoints: checkpoint 1.1 of job 1: "weights" fails its checksum"#
    );
    assert_eq!(failures(&["--quick"]), "");
    flip_a_bit(&pieces[0]);
    let whole = fs::read(&pieces[0]).unwrap();
    fs::remove_file(&pieces[0]).unwrap();
    assert!(failures(&["--quick"]).contains("is missing"));
    fs::write(&pieces[0], whole).unwrap();

    let archive = cluster.dir().join(format!("store/{}/events", cluster.group().id));
    flip_a_bit(&files_in(&archive)[0]);
    assert!(failures(&[]).starts_with("history: events/"), "{}", failures(&[]));

    cluster.kill("coordinator-1");
    let data = cluster.data_of("coordinator-1");
    let segment = segments(&data).remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[16..48].fill(0);
    fs::write(&segment, &bytes).unwrap();
    let start = Outcome::of(&mut cluster.command_of("coordinator-1"));
    start.assert_error(1, &["is damaged at offset", "godwit cluster restore"]);
    assert_eq!(fs::read(&segment).unwrap(), bytes);
}
