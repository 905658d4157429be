//! `godwit chaos`: each kind of fault once on real processes, and the guards round the hooks.

use std::fs;

use godwit_events::api::{JobView, NodeState};
use rustix::process::Signal;
use serde_json::Value;

use crate::cluster::{Cluster, Outcome, await_death, is_alive, watch};

/// Runs from the crate's folder, so that it finds the repository's `.tools/bin`.
fn chaos(cluster: &Cluster, scenario: &str, flags: &[&str]) -> std::process::Command {
    let file = cluster.write("scenario.yaml", scenario);
    let mut command = cluster.command(&["chaos", "run", file.to_str().unwrap(), "--seed", "1"]);
    command.args(flags).current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

/// The faults of a run that must pass, which means that every one of them bit.
#[track_caller]
fn faults_of(outcome: &Outcome, scenario: &str) -> Vec<Value> {
    assert_eq!(outcome.code, Some(0), "{}\n{}", outcome.stdout, outcome.stderr);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let faults = report["faults"].as_array().unwrap().clone();
    assert_eq!(faults.len(), scenario.matches("{fault:").count());
    assert!(faults.iter().all(|fault| fault["bit"] == true), "{report:#}");
    assert!(report["resumes"].as_u64() > Some(0), "{report:#}");
    faults
}

#[test]
fn a_cluster_of_three_regions_survives_every_fault_from_outside() {
    let (cluster, scenario) = (Cluster::unstarted(), include_str!("chaos/own.yaml"));
    let (dir, junit) = (cluster.scratch().join("run"), cluster.scratch().join("junit.xml"));
    let flags = ["--json", "--dir", dir.to_str().unwrap(), "--junit", junit.to_str().unwrap()];
    let faults = faults_of(&Outcome::of(&mut chaos(&cluster, scenario, &flags)), scenario);

    let region_loss = faults.last().unwrap();
    assert!(region_loss["targets"].as_array().unwrap().len() >= 3, "{region_loss:#}");
    let junit = fs::read_to_string(junit).unwrap();
    assert!(junit.contains(r#"failures="0" skipped="0""#), "{junit}");
    assert!(junit.contains("fault 15: region_loss of"), "{junit}");
    assert!(!dir.join("cluster/client.toml").exists(), "the cluster was left running");
}

#[test]
fn a_staging_cluster_survives_every_fault_of_its_hooks() {
    let cluster =
        Cluster::start("--allow-chaos --coordinators 3 --nodes 3 --gpus 2 --node-timeout 3s");
    let scenario = include_str!("chaos/staging.yaml");
    faults_of(&Outcome::of(&mut chaos(&cluster, scenario, &["--json", "--staging"])), scenario);

    // The cluster's own account, beside each hook's.
    let jobs: Vec<JobView> = cluster.json(&["ls", "--all"]);
    let causes: Vec<_> =
        jobs.iter().flat_map(|job| &job.attempts).flat_map(|it| &it.cause).collect();
    assert!(causes.iter().any(|cause| *cause == "node_lost"), "{causes:?}");
    // Whether a job is still on the node when its notice comes is up to chance.
    assert!(cluster.ok(&["events", "--raw"]).contains("node_noticed"));
    let logs: String = (1..=3).map(|n| cluster.log(&format!("coordinator-{n}"))).collect();
    assert!(logs.contains("stopped serving as leader"), "{logs}");
    assert!(logs.contains("File too large"), "{logs}");
    assert!(cluster.dev_pids().into_iter().all(is_alive));
}

#[test]
fn a_fault_outlives_no_runner_and_a_broken_promise_fails_the_run() {
    let mut cluster = Cluster::start("--allow-chaos --nodes 1 --gpus 2 --node-timeout 1s");
    let scenario = |fault| format!("workload: {{jobs: 1, length: 6s}}\ngap: 0s\nfaults: [{fault}]");

    let cut = scenario("{fault: partition, target: agent, for: 8s}");
    cluster.spawn("chaos", chaos(&cluster, &cut, &["--staging"]));
    watch("the agent is cut off", || cluster.log("node-1"), |log| log.contains("orders a fault"));
    cluster.stop("chaos", Signal::KILL);
    watch("it is undone", || cluster.log("node-1"), |log| log.contains("the fault is over"));
    cluster.node_becomes("node-1", NodeState::Ready);

    // The checker cannot tell this from a cluster that cancels jobs by itself.
    let junit = cluster.scratch().join("junit.xml");
    let flags = ["--staging", "--tenant", "second", "--junit", junit.to_str().unwrap()];
    let slow = scenario("{fault: delay, target: agent, by: 1ms, for: 3s}");
    cluster.spawn("chaos", chaos(&cluster, &slow, &flags));
    let has_cancelled = || {
        let jobs: Vec<JobView> = cluster.json(&["ls", "--tenant", "second"]);
        let victim = jobs.iter().find(|job| job.spec.checkpoint.is_some())?.id.to_string();
        cluster.ok(&["cancel", "--tenant", "second", &victim]);
        Some(victim)
    };
    let victim = watch("the workload has a job", has_cancelled, Option::is_some).unwrap();
    await_death(cluster.pid("chaos"));
    assert_eq!(cluster.stop("chaos", Signal::KILL).code(), Some(1), "{}", cluster.log("chaos"));
    let evidence = format!("job {victim} was cancelled although nobody asked");
    assert!(cluster.log("chaos").contains(&evidence), "{}", cluster.log("chaos"));
    assert!(fs::read_to_string(junit).unwrap().contains(&format!("<failure message=\"{evidence}")));
}

#[test]
fn what_cannot_be_done_is_refused_before_anything_starts() {
    let cluster = Cluster::start("--nodes 1");
    let run = |fault: &str, flags: &[&str]| {
        Outcome::of(&mut chaos(&cluster, &format!("faults: [{{fault: {fault}}}]"), flags))
    };
    run("reclaim", &["--staging"]).assert_error(2, &["coordinator-1, node-1", "--allow-chaos"]);
    for fault in ["kill, target: nats", "wipe_jetstream", "region_loss", "gpu_fault"] {
        run(fault, &["--staging"]).assert_error(2, &["faults[0]", "cannot be done on a staging"]);
    }
    let mut as_tenant = chaos(&cluster, "faults: [{fault: reclaim}]", &["--staging"]);
    Outcome::of(as_tenant.env("GODWIT_NATS", cluster.url_of("tenant", "vision")))
        .assert_error(2, &["only an admin"]);
    assert_eq!(cluster.json::<Vec<JobView>>(&["ls", "--all"]), []);

    run("reclaim", &["--tenant", "x"]).assert_error(2, &["add --staging"]);
    run("region_loss", &[]).assert_error(2, &["needs regions"]);
    run("reclaim, count: 5", &[]).assert_error(2, &["needs 5", "has 4"]);
    run("kill, target: follower, count: 3", &[]).assert_error(2, &["needs 3", "has 2"]);
    run("kill, name: node-9", &[]).assert_error(2, &["nothing is named node-9"]);
    run("reclaim", &["--duration", "1m"]).assert_error(2, &["no random section"]);
    run("reclaim", &["--junit", "/nowhere/x.xml"]).assert_error(2, &["--junit"]);
    cluster.run(&["chaos", "run", "leeder"]).assert_error(2, &["leader, followers"]);
    assert!(cluster.ok(&["chaos", "ls"]).contains("region-loss"));
    assert!(cluster.ok(&["chaos", "show", "Region_Loss"]).contains("region_delay: 80ms"));
}
