//! `godwit drill`, on one job that follows the contract and on each usual way of breaking it.

use std::thread;

use godwit_events::api::{JobState, JobView};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome, watch};

/// A trainer, with its ways of loading, of counting and of stopping left open.
const TRAINER: &str = r#". "$SCRATCH/job.sh"
    step=$(eval "$LOAD") || exit 3
    while [ -d "$SCRATCH" ]; do
        step=$((step + 1))
        eval "$REPORT"
        if [ -e "$GODWIT_CONTROL_DIR/stop" ]; then eval "$ON_STOP"; fi
        if [ -e "$GODWIT_CONTROL_DIR/save" ]; then rm "$GODWIT_CONTROL_DIR/save"; eval "$ON_SAVE"; fi
        sleep 0.1
    done"#;

/// Writes the trainer's job file. `changes` replaces its keys, or in capitals its variables.
fn trainer(cluster: &Cluster, changes: &Value) -> String {
    let mut job = json!({"name": "train", "run": TRAINER, "checkpoint": {"grace": "1m"}, "env": {
        "SCRATCH": cluster.scratch(),
        "LOAD": "resumed",
        "REPORT": r#"echo "{\"step\": $step, \"total\": 99999}" >"$GODWIT_CONTROL_DIR/progress""#,
        "ON_STOP": "save $step; exit",
        "ON_SAVE": "[ $GODWIT_NODE_RANK != 0 ] || save $step",
    }});
    for (key, value) in changes.as_object().unwrap() {
        let place = if job["env"].get(key).is_some() { &mut job["env"] } else { &mut job };
        place[key] = value.clone();
    }
    let file = format!("{}.json", uuid::Uuid::new_v4());
    cluster.write(&file, job.to_string());
    file
}

fn drill(cluster: &Cluster, changes: &Value, flags: &[&str]) -> (Option<i32>, Value) {
    let ran = cluster.run(&[&["drill", "--json", &trainer(cluster, changes)], flags].concat());
    (ran.code, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}")))
}

fn unfinished(cluster: &Cluster) -> Vec<String> {
    cluster.json::<Vec<JobView>>(&["ls"]).into_iter().map(|job| job.name).collect()
}

#[test]
fn a_sound_gang_passes_for_a_plain_tenant_at_its_smallest_size() {
    let cluster = Cluster::start("--gpus 2");
    let tenants = cluster.write("tenants.yaml", "tenants: {vision: {}}");
    cluster.ok(&["tenant", "apply", tenants.to_str().unwrap()]);
    let file = trainer(
        &cluster,
        &json!({"gpus": "4..8", "array": "3-9", "after_ok": "absent",
        "ON_STOP": "[ $GODWIT_NODE_RANK != 0 ] || save $step; exit"}),
    );
    let mut command = cluster.command(&["drill", &file, "--notice", "2m"]);
    let ran = Outcome::of(command.env("GODWIT_NATS", cluster.url_of("tenant", "vision")));
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    for words in ["passed", "to write and", "notice  2m", "came back at", "survived"] {
        assert!(ran.stdout.contains(words), "{ran:#?}");
    }
    let jobs: Vec<JobView> = cluster.json(&["ls", "--all", "--tenant", "vision"]);
    let [job] = &jobs[..] else { panic!("{jobs:#?}") };
    assert_eq!((&*job.name, job.state), ("drill-train", JobState::Cancelled));
    assert_eq!(job.attempts.iter().map(|attempt| attempt.gpus).collect::<Vec<_>>(), [4, 4, 4]);
}

#[test]
fn each_usual_fault_is_told_from_the_others() {
    let cluster = Cluster::start("--nodes 3");
    let entry = "$GODWIT_CHECKPOINT_DIR/step-$step";
    let unmarked = format!("mkdir {entry}; : >{entry}/model.pt");
    let short = json!({"grace": "4s"});
    let on_stop = |script: &str| json!({"ON_STOP": script});
    let deaf = json!({"checkpoint": {"signal": "USR1"}, "ON_STOP": ":",
        "run": format!("({TRAINER}) & exec sleep 600")});
    let cases = [
        ("no_checkpoint_section", "checkpoint: true", json!({"checkpoint": false})),
        ("failed_to_run", "no data", json!({"LOAD": "echo no data >&2; false"})),
        ("wrong_marker", "model.pt", on_stop(&format!("{unmarked}; exit"))),
        ("wrong_marker", "is a file", on_stop(&format!(": >{entry}; exit"))),
        ("ignored_stop", "worked on", json!({"checkpoint": short, "ON_STOP": ":"})),
        ("no_signal_handler", "USR1", deaf),
        (
            "slow_save",
            "4s",
            json!({"checkpoint": short, "ON_STOP": format!("{unmarked}; gate no")}),
        ),
        ("saved_elsewhere", "nothing new", on_stop("GODWIT_CHECKPOINT_DIR=. save $step; exit")),
        ("crashed_saving", "no room", on_stop("echo no room >&2; exit 1")),
        ("false_finish", "of 99999", on_stop("save 1; : >$GODWIT_CONTROL_DIR/finished; exit")),
        (
            "unreadable_checkpoint",
            "link",
            on_stop(&format!("{unmarked}; ln -s / {entry}/link; save $step; exit")),
        ),
        ("started_over", "came back", json!({"LOAD": "echo 0"})),
        ("crashed_resuming", "status 3", json!({"LOAD": "[ $GODWIT_ATTEMPT = 1 ] && echo 0"})),
        (
            "marked_too_soon",
            "weights",
            on_stop(&format!("mkdir {entry}; : >{entry}/DONE; sleep 1; : >{entry}/weights; exit")),
        ),
        ("hung_resuming", "no step", json!({"LOAD": "[ $GODWIT_ATTEMPT = 1 ] || gate no; echo 0"})),
        ("exited_on_save", "of 99999", json!({"ON_SAVE": "save $step; exit"})),
        (
            "crashed_resuming",
            "after it was killed",
            json!({"LOAD": "mkdir $SCRATCH/lock && resumed", "ON_STOP": "save $step; rmdir $SCRATCH/lock; exit"}),
        ),
        ("slower_than_notice", "1ms", json!({})),
    ];
    thread::scope(|scope| {
        for (code, words, changes) in &cases {
            let cluster = &cluster;
            scope.spawn(move || {
                let notice = if *code == "slower_than_notice" { "1ms" } else { "1h" };
                let timeout = if *code == "hung_resuming" { "20s" } else { "15m" };
                let flags = ["--notice", notice, "--warm-up", timeout, "--timeout", timeout];
                let (status, report) = drill(cluster, changes, &flags);
                let findings = report["findings"].as_array().unwrap();
                let faults: Vec<_> = findings.iter().filter(|f| f["verdict"] == "failed").collect();
                assert_eq!((status, faults.len()), (Some(1), 1), "{code}: {report:#}");
                assert_eq!(faults[0]["code"], *code, "{report:#}");
                assert!(faults[0].to_string().contains(words), "{report:#}");
            });
        }
    });
    assert_eq!(unfinished(&cluster), [""; 0]);
}

#[test]
fn it_says_that_it_cannot_tell_about_a_job_that_reports_no_progress() {
    let cluster = Cluster::start("--nodes 1");
    let (status, report) = drill(&cluster, &json!({"REPORT": ":"}), &["--warm-up", "1s"]);
    assert_eq!((status, &report["verdict"]), (Some(0), &json!("unsure")), "{report:#}");
    assert_eq!((&report["carried_on"], report["save_s"].is_number()), (&Value::Null, true));
    assert_eq!(report["findings"][0]["code"], "no_progress");

    let plain = json!({"REPORT": "echo step $step >$GODWIT_CONTROL_DIR/progress", "ON_SAVE": ":"});
    let (status, report) = drill(&cluster, &plain, &["--warm-up", "4s"]);
    let codes = report["findings"].as_array().unwrap().iter().map(|found| found["code"].as_str());
    assert_eq!(Vec::from_iter(codes.flatten()), ["unreadable_progress", "ignored_save"]);
    assert_eq!((status, &report["survived_kill"]), (Some(0), &json!(true)), "{report:#}");
}

#[test]
fn it_takes_no_other_jobs_gpus_and_leaves_nothing_when_interrupted() {
    let mut cluster = Cluster::start("--nodes 1 --gpus 1");
    let other = cluster.submit(json!({"priority": -5, "checkpoint": true, "run": "gate finish"}));
    cluster.running(&other, 1);
    let urgent = json!({"priority": 100, "REPORT": ":"});
    let (status, report) = drill(&cluster, &urgent, &["--timeout", "1s"]);
    assert_eq!((status, &report["findings"][0]["code"]), (Some(4), &json!("no_room")));

    cluster.spawn("drill", cluster.command(&["drill", &trainer(&cluster, &urgent)]));
    watch("it waits", || cluster.log("drill"), |log| log.contains("waiting for room"));
    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(&other).attempts.len(), 1);
    watch("it submits", || unfinished(&cluster), |names| names == &["drill-train"]);
    cluster.running("drill-train", 1);
    assert_eq!(cluster.stop("drill", Signal::INT).code(), Some(3));
    cluster.ends("drill-train", JobState::Cancelled);
}
