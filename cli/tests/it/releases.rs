//! What each release stored opens, whole, in this one. `releases/make.sh` wrote the archives.

use std::fs;
use std::path::Path;
use std::process::Command;

use godwit_events::api::{JobState, Submitted};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome};

/// These follow the clock, or are sentences for people, which may be reworded.
const UNSTORED: [&str; 3] = ["queued_gpu_s", "reason", "expected_at"];

/// Runs `check` on a fresh copy of each release's cluster, which has yet to be started.
fn for_each_release(check: impl Fn(&mut Cluster)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/releases");
    let own = folder.join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    assert!(own.exists(), "this version has no archive; run releases/make.sh");
    for archive in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if archive.extension().is_some_and(|it| it == "gz") {
            eprintln!("opening {}", archive.display());
            check(&mut unpack(&archive));
        }
    }
}

fn unpack(archive: &Path) -> Cluster {
    let cluster = Cluster::unstarted();
    let root = cluster.dir().with_file_name("");
    let mut tar = Command::new("tar");
    let outcome = Outcome::of(tar.arg("-xzf").arg(archive).arg("-C").arg(root));
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");

    // A node remembers where the store is, and the store has moved with it.
    let file = cluster.dir().join("nodes/node-1/node.json");
    let mut node: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    node["record"]["membership"]["store"] = json!(cluster.dir().join("store"));
    node["blake3"] = json!(godwit_artifacts::digest(node["record"].to_string().as_bytes()));
    fs::write(file, node.to_string()).unwrap();
    cluster
}

fn unpacked(cluster: &Cluster, name: &str) -> String {
    cluster.dir().with_file_name(name).display().to_string()
}

/// Objects may have gained fields.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, then) in fields.iter().filter(|(name, _)| !UNSTORED.contains(&&***name)) {
                assert_keeps(&now[name], then, &format!("{path}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_keeps(now, then, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

fn assert_answers_as_it_did(cluster: &Cluster) {
    let values = |text: &str| -> Vec<Value> {
        serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
    };
    for file in fs::read_dir(unpacked(cluster, "answers")).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        let (question, then) = text.split_once('\n').unwrap();
        let words: Vec<_> = question.split(' ').chain(["--json"]).collect();
        let (mut now, then) = (values(&cluster.ok(&words)), values(then));
        assert!(!then.is_empty(), "{question} has no answer");
        if question == "events" {
            now.truncate(then.len());
        }
        assert_keeps(&now.into(), &then.into(), question);
    }
}

/// The suspended job needs its workdir and its checkpoint, and another waits for it.
fn assert_carries_on(cluster: &Cluster) {
    let keyed = unpacked(cluster, "keyed.yaml");
    // The key of job 1 is left alone, since it runs out 30 days after the archive was made.
    let again: Submitted = cluster.json(&["submit", &keyed, "--key", "new"]);
    assert_eq!((again.existing, again.id.to_string()), (true, "9".to_owned()));
    assert!(cluster.ok(&["token", "ls"]).contains("viewer"));
    assert_eq!(cluster.status("6").state, JobState::Pending);
    cluster.ok(&["resume", "5"]);
    cluster.succeeds("6");
    assert!(cluster.ok(&["logs", "5"]).ends_with("from the workdir\nweights of step 7\n"));
    cluster.ok(&["verify"]);
}

#[test]
fn every_released_data_folder_opens_and_carries_on() {
    for_each_release(|cluster| {
        cluster.start_dev("");
        assert_answers_as_it_did(cluster);
        assert_carries_on(cluster);
    });
}

#[test]
fn every_released_backup_restores() {
    for_each_release(|cluster| {
        cluster.start_dev("");
        cluster.ok(&["cancel", "6"]);
        cluster.go_back_to(&unpacked(cluster, "backup"));
        assert_carries_on(cluster);
    });
}
