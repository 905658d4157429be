//! Running jobs are resized, preempted and moved, by the policy or by hand.

use godwit_events::api::{AttemptState, Forecast, JobState, JobView, Migration, Receipt};
use godwit_events::policy::{PolicyName, PolicySettings};
use serde_json::{Value, json};

use crate::cluster::{Cluster, watch};
use crate::examples::example;

/// Saves step 7 when it is told to stop, once the gate `save` is open.
const SAVER: &str = "
    note resumed $(resumed)
    if [ $GODWIT_ATTEMPT = 1 ]; then await_stop; note stopping; gate save; save 7; exit; fi
    gate finish";

/// A cluster that disturbs its jobs after a second, and not half a minute.
fn hasty(flags: &str) -> Cluster {
    let cluster = Cluster::start(flags);
    cluster.ok(&["policy", "set", "restart_cost=1s", "node_settle=0", "interval=200ms"]);
    cluster
}

fn causes(job: &JobView) -> Vec<&str> {
    job.attempts.iter().filter_map(|attempt| attempt.cause.as_deref()).collect()
}

fn events(cluster: &Cluster, kind: &str) -> Vec<String> {
    cluster.ok(&["events"]).lines().filter(|line| line.contains(kind)).map(Into::into).collect()
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

#[track_caller]
fn assert_receipt_adds_up(job: &JobView) {
    let Receipt { useful_gpu_s, redone_gpu_s, saving_gpu_s, restarting_gpu_s, .. } = job.receipt;
    let held = job.attempts.iter().map(|attempt| {
        let span = attempt.ended_at.unwrap().since(attempt.placed_at);
        span.as_duration().as_secs_f64() * f64::from(attempt.gpus)
    });
    let billed = useful_gpu_s + redone_gpu_s + saving_gpu_s + restarting_gpu_s;
    assert!((billed - held.sum::<f64>()).abs() < 0.001, "{job:#?}");
    assert!(useful_gpu_s > 0.0 && saving_gpu_s > 0.0 && restarting_gpu_s > 0.0, "{job:#?}");
}

#[test]
fn an_elastic_job_shrinks_for_a_newcomer_and_grows_back_with_no_step_repeated() {
    let cluster = hasty("--gpus 4");
    let file = example("elastic.yaml");
    let job = cluster.ok(&["submit", "-q", &file, "--gpus", "2..8", "-e", "STEPS=100000"]);
    let job = job.trim();
    let trains_on = |what: &str, fits: fn(u32) -> bool| {
        let seen = cluster.job_until(job, what, |job| {
            job.attempts.last().is_some_and(|a| a.state == AttemptState::Running && fits(a.gpus))
        });
        let attempt = seen.attempts.len().to_string();
        let output = || cluster.ok(&["logs", job, "--attempt", &attempt]);
        watch("it has made a step", output, |output| output.contains(" of 100000"));
    };

    trains_on("has the whole cluster", |gpus| gpus == 8);
    assert_has(&cluster.ok(&["ls"]), &["8 (2..8)"]);
    let newcomer = cluster.submit(json!({"gpus": 4, "run": "gate finish"}));
    cluster.running(&newcomer, 1);
    trains_on("has shrunk", |gpus| gpus <= 4);
    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(&newcomer).attempts.len(), 1);
    trains_on("has grown", |gpus| gpus > 4);
    cluster.ok(&["cancel", job]);
    let ended = cluster.ends(job, JobState::Cancelled);

    let output = cluster.ok(&["logs", job, "--rank", "0"]);
    let step = |line: &str| line.strip_prefix("step ")?.split(' ').next()?.parse().ok();
    let steps: Vec<usize> = output.lines().filter_map(step).collect();
    assert_eq!(steps, Vec::from_iter(1..=steps.len().max(3)), "{output}");
    assert!(causes(&ended).iter().all(|cause| *cause == "resized"), "{ended:#?}");
    assert_receipt_adds_up(&ended);
    assert_eq!(ended.receipt.redone_gpu_s, 0.0);
    let status = cluster.ok(&["status", job]);
    assert_has(&status, &["resized from 8 to", "useful", "redone", "restarting", "queued", "%"]);
}

#[test]
fn a_higher_priority_preempts_once_although_the_leader_dies_during_the_save() {
    let mut cluster = hasty("--coordinators 3 --nodes 1 --gpus 2");
    let victim = cluster.submit(json!({"gpus": 2, "checkpoint": true, "run": SAVER}));
    cluster.notes("resumed", 1);
    let urgent = cluster.submit(json!({"gpus": 2, "priority": 10, "run": "gate urgent"}));
    cluster.notes("stopping", 1);

    cluster.kill(&cluster.leader());
    assert_eq!(cluster.status(&urgent).attempts, []);
    cluster.open_gate("save");
    cluster.running(&urgent, 1);
    assert_eq!(cluster.status(&victim).state, JobState::Pending);
    cluster.open_gate("urgent");
    cluster.open_gate("finish");

    let done = cluster.succeeds(&victim);
    assert_eq!((causes(&done), done.failures), (vec!["preempted"], 0));
    assert_eq!(cluster.notes("resumed", 2), ["0", "7"]);
    assert_receipt_adds_up(&done);
    assert!(done.receipt.queued_gpu_s > 0.0);
    let stops = events(&cluster, "stop_requested");
    assert_eq!(stops.len(), 1, "{stops:#?}");
    assert_has(&stops[0], &[&format!("preempted for job {urgent}")]);
    assert_has(&events(&cluster, "hold_placed").concat(), &["bound for 2 GPUs on node-1"]);
}

#[test]
fn an_urgent_job_does_not_wait_for_the_next_interval() {
    let cluster = Cluster::start("--nodes 1 --gpus 1");
    cluster.ok(&["policy", "set", "interval=1h", "min_run_factor=0", "node_settle=0"]);
    cluster.open_gate("save");
    cluster.submit(json!({"checkpoint": true, "run": SAVER}));
    cluster.notes("resumed", 1);
    cluster.succeeds(&cluster.submit(json!({"priority": 1, "run": "true"})));
}

#[test]
fn the_policy_is_switched_live_and_outlasts_its_leader() {
    let mut cluster = hasty("--coordinators 3 --nodes 1 --gpus 4");
    cluster.ok(&["policy", "set", "FIFO"]);
    cluster.open_gate("save");
    let job = cluster.submit(json!({"gpus": "1..4", "checkpoint": true, "run": SAVER}));
    cluster.notes("resumed", 1);

    let set: PolicySettings = cluster.json(&["policy", "set", "ElasticFIFO", "max-wait=2h"]);
    assert_eq!((set.name, set.max_wait.to_string()), (PolicyName::ElasticFifo, "2h".into()));
    cluster.running(&job, 2);
    let sizes: Vec<_> = cluster.status(&job).attempts.iter().map(|a| a.gpus).collect();
    assert_eq!(sizes, [1, 4]);

    cluster.kill(&cluster.leader());
    assert_eq!(cluster.json::<PolicySettings>(&["policy", "show"]), set);
    assert_has(&cluster.ok(&["policy", "show"]), &["elastic-fifo: ", "max_wait", "200ms"]);
    let list = || cluster.json::<Vec<Value>>(&["policy", "ls"]);
    let listed = watch("the cluster answers", list, |all| !all[0]["current"].is_null());
    let current = listed.iter().filter(|policy| policy["current"] == true);
    assert_eq!(Vec::from_iter(current.map(|policy| &policy["name"])), ["elastic-fifo"]);
    assert_has(&events(&cluster, "policy_set")[2], &["elastic-fifo interval=200ms", "max_wait=2h"]);
}

#[test]
fn a_mistyped_policy_or_setting_changes_nothing() {
    let cluster = Cluster::start("--nodes 0");
    for (words, advice) in [
        ("tiresais interval=1s", "elastic-tiresias"),
        ("fifo intervall=1s", "did you mean interval?"),
        ("fifo defragment=false interval=soon", "interval: "),
        ("fifo interval=0", "at least 100ms"),
        ("interval 1s", "KEY=VALUE"),
        ("max_wait=1h max-wait=2h", "twice"),
    ] {
        let args = Vec::from_iter(["policy", "set"].into_iter().chain(words.split(' ')));
        cluster.run(&args).assert_error(2, &[advice]);
    }
    assert_eq!(cluster.json::<PolicySettings>(&["policy", "show"]), PolicySettings::default());
    assert_eq!(events(&cluster, "policy_set"), [""; 0]);
}

#[test]
fn the_policies_are_listed_without_a_cluster() {
    let listed = Cluster::unstarted().ok(&["policy", "list"]);
    assert_has(&listed, &Vec::from_iter(PolicyName::ALL.iter().map(|name| name.as_str())));
    assert!(!listed.contains("CURRENT"), "{listed}");
}

#[test]
fn migrate_moves_a_job_through_a_checkpoint_to_a_place_that_is_held_for_it() {
    let cluster = Cluster::start("--gpus 2");
    let job = cluster.submit(json!({"gpus": 2, "checkpoint": true, "run": SAVER}));
    let home = cluster.running(&job, 1).remove(0);
    cluster.run(&["migrate", &job, "--to", &home]).assert_error(2, &["already there"]);
    cluster.run(&["migrate", &job, "--to", "node-9"]).assert_error(2, &["node-9"]);

    cluster.notes("resumed", 1);
    let moving: Migration = cluster.json(&["migrate", &job]);
    let away = moving.to[0].node.to_string();
    assert_ne!(away, home);
    let plain = cluster.submit(json!({"gpus": 2, "run": "gate finish"}));
    assert_eq!(cluster.status(&plain).attempts, []);
    cluster.open_gate("save");
    assert_eq!([cluster.running(&job, 2), cluster.running(&plain, 1)], [[&*away], [&*home]]);
    assert_eq!(cluster.notes("resumed", 2), ["0", "7"]);
    cluster.run(&["migrate", &job]).assert_error(2, &["no room"]);
    assert_eq!(causes(&cluster.status(&job)), ["migrated"]);

    cluster.ok(&["cancel", &job]);
    cluster.ends(&job, JobState::Cancelled);
    cluster.run(&["migrate", &job]).assert_error(2, &["only a running job"]);
    cluster.run(&["migrate", &plain]).assert_error(2, &["--force"]);
    let forced = cluster.run(&["migrate", &plain, "--force", "--wait"]);
    forced.assert_error(0, &[&format!("runs on {away}, from the start")]);
    assert!(cluster.status(&plain).attempts[1].started_at.is_some());
}

#[test]
fn plan_names_the_victim_and_changes_nothing() {
    let cluster = Cluster::start("--nodes 1 --gpus 4");
    cluster.ok(&["policy", "set", "node_settle=0"]);
    let job = json!({"name": "victim", "gpus": 3, "checkpoint": {"every": "never"}, "run": SAVER});
    let victim = cluster.submit(job);
    cluster.running(&victim, 1);
    cluster.write("project/secret", "never uploaded");
    cluster.write("job.yaml", "run: 'true'\nworkdir: project\n");
    let before = cluster.ok(&["events"]);
    let plan = |flags: &[&str]| cluster.run(&[&["plan", "job.yaml"], flags].concat());

    assert_eq!(plan(&[]).stdout, "It would start now, with 1 GPU on node-1.\n");
    assert_has(&plan(&["--gpus", "4"]).stdout, &["would wait", "Only 1 free"]);
    assert_has(&plan(&["--spot", "never"]).stdout, &["would wait", "spot"]);
    let urgent = ["--gpus", "4", "--priority", "5"];
    assert_has(&plan(&urgent).stdout, &["4 GPUs on node-1", "victim", "preempted from 3 GPUs"]);
    let forecast: Forecast = cluster.json(&[&["plan", "job.yaml"], &urgent[..]].concat());
    let [displaced] = &forecast.displaces[..] else { panic!("{forecast:#?}") };
    assert_eq!((displaced.id.to_string(), displaced.gpus_after), (victim, 0));
    assert!(displaced.cost_gpu_s > 0.0 && forecast.expected_at.is_some(), "{forecast:#?}");
    plan(&["--spot", "sometimes"]).assert_error(2, &["--spot: ", "prefer"]);
    plan(&["--gpus", "1..2", "--gpus-preferred", "3"]).assert_error(2, &["--gpus-preferred: "]);

    assert_eq!(cluster.ok(&["events"]), before);
    assert!(cluster.stored_with("never uploaded").is_empty());
}

#[test]
fn flags_set_the_kind_the_preferred_size_and_the_use_of_spot() {
    let cluster = Cluster::start("--nodes 0");
    cluster.write("job.yaml", "run: 'true'\ngpus: 1..4\nplacement: {within: rack, spot: only}\n");
    let flags = ["--kind", "llama", "--gpus-preferred", "2", "--spot", "Prefer"];
    let job = cluster.ok(&[&["submit", "-q", "job.yaml"], &flags[..]].concat());
    let spec = json!(*cluster.status(job.trim()).spec);
    assert_eq!((&spec["kind"], &spec["gpus_preferred"]), (&json!("llama"), &json!(2)));
    assert_eq!([&spec["placement"]["spot"], &spec["placement"]["within"]], ["prefer", "rack"]);
}
