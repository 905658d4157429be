//! `godwit logs`: exact bytes, whole lines, and no repeats.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use godwit_events::api::JobState;
use serde_json::{Value, json};

use super::Background;
use crate::cluster::Cluster;

#[test]
fn one_ranks_bytes_come_out_exactly() {
    let cluster = Cluster::start("");
    // More than fits in one answer, with every byte value and no final newline.
    let bytes: Vec<u8> = (0..3_000_001_u32).map(|n| (n.wrapping_mul(n) >> 5) as u8).collect();
    let file = cluster.write("bytes", &bytes);
    let job = cluster.submit(json!({"run": format!("cat {}", file.display())}));
    for args in [&["logs", "-f", &job][..], &["logs", &job]] {
        assert!(cluster.command(args).output().unwrap().stdout == bytes, "{args:?}");
    }
}

#[test]
fn a_gangs_lines_are_whole_and_in_order_of_time() {
    let cluster = Cluster::start("--gpus 1");
    let script = r#"
        if [ "$GODWIT_NODE_RANK" = 0 ]; then printf 'zero '; gate 1; echo whole; gate 3; printf open
        else echo one >&2; gate 2; echo two; gate 4; fi"#;
    let job = cluster.submit(json!({"run": script, "gpus": 2}));
    let logs = Background::start(&cluster, &["logs", "-f", &job]);
    for (seen, gate) in [("one", "1"), ("whole", "2"), ("two", "3"), ("open", "4")] {
        logs.says("stdout", seen);
        cluster.open_gate(gate);
    }
    let merged = "[1] one\n[0] zero whole\n[1] two\n[0] open\n";
    assert_eq!(logs.ends().stdout, merged);
    assert_eq!(cluster.ok(&["logs", &job]), merged);
    assert_eq!(cluster.ok(&["logs", &job, "--rank", "0"]), "zero whole\nopen");
    cluster.run(&["logs", &job, "--rank", "2"]).assert_error(2, &["--rank", "2 ranks"]);
}

#[test]
fn attempts_come_in_turn_as_text_or_json() {
    let cluster = Cluster::start("");
    let script = r#"echo "try $GODWIT_ATTEMPT"; printf '\377'; exit 1"#;
    let job = cluster.submit(json!({"run": script, "retries": 1}));
    let followed = cluster.run(&["logs", "-f", &job]);
    assert_eq!(followed.stdout, "try 1\n\u{fffd}try 2\n\u{fffd}");
    followed.assert_error(0, &["attempt 1 failed", "attempt 2 on node-"]);
    cluster.ends(&job, JobState::Failed);

    let lines = cluster.ok(&["logs", &job, "--attempt", "2", "--json"]);
    let lines: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    let fields =
        |line: &Value| json!([line["attempt"], line["stream"], line["text"], line["base64"]]);
    assert_eq!(
        lines.iter().map(fields).collect::<Value>(),
        json!([[2, "stdout", "try 2\n", null], [2, "stdout", null, "/w=="]])
    );
    cluster.run(&["logs", &job, "--attempt", "3"]).assert_error(2, &["2 attempts"]);
}

#[test]
fn without_follow_it_ends_although_the_job_never_pauses() {
    let cluster = Cluster::start("");
    let script = r#"echo tick; note up; while [ -d "$SCRATCH" ]; do echo tick; sleep 0.001; done"#;
    let job = cluster.submit(json!({"run": script}));
    cluster.notes("up", 1);
    assert_eq!(Background::start(&cluster, &["logs", &job]).ends().code, Some(0));
    assert_eq!(cluster.status(&job).state, JobState::Running);
}

#[test]
fn following_survives_the_loss_of_the_leader_and_of_nats() {
    let mut cluster = Cluster::start("--coordinators 3");
    let job = cluster.submit(json!({"run": "echo 1; gate a; echo 2; gate b; echo 3"}));
    let errors = cluster.scratch().join("errors");
    let mut logs = cluster.command(&["logs", "-f", &job]);
    logs.stdout(Stdio::piped()).stderr(fs::File::create(&errors).unwrap());
    let mut logs = logs.spawn().unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);

    assert_eq!(lines.next().unwrap(), "1");
    cluster.kill(&cluster.leader());
    cluster.open_gate("a");
    assert_eq!(lines.next().unwrap(), "2");
    cluster.kill("nats");
    cluster.restart("nats");
    cluster.open_gate("b");
    assert_eq!(lines.collect::<Vec<_>>(), ["3"]);
    assert!(logs.wait().unwrap().success(), "{:?}", fs::read_to_string(errors));
}
