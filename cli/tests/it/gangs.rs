//! Gangs start and stop whole, and large jobs neither starve nor block others.

use std::thread;

use godwit_events::api::{AttemptState, Explanation, JobState, JobView, NodeState, WaitReason};
use serde_json::{Value, json};

use crate::cluster::{Cluster, is_alive, watch};

/// The job that holds each GPU in use.
fn holders(cluster: &Cluster) -> Vec<String> {
    let gpus = cluster.nodes().into_iter().flat_map(|node| node.gpus);
    gpus.filter_map(|gpu| Some(gpu.job?.to_string())).collect()
}

#[track_caller]
fn waits(cluster: &Cluster, job: &str, reason: WaitReason) {
    let job = cluster.job_until(job, "waits", |job| job.waiting == Some(reason));
    assert_eq!(job.state, JobState::Pending);
}

#[test]
fn two_gangs_that_each_need_the_whole_cluster_run_in_turn() {
    let cluster = Cluster::start("--nodes 4");
    for _ in 0..3 {
        let submit = || cluster.submit(json!({"gpus": 32, "run": "gate go-$GODWIT_JOB_ID"}));
        let mut gangs = thread::scope(|scope| {
            [scope.spawn(submit), scope.spawn(submit)].map(|thread| thread.join().unwrap())
        });
        gangs.sort_by_key(|id| id.parse::<u64>().unwrap());

        assert_eq!(cluster.status(&gangs[1]).attempts, []);
        for gang in &gangs {
            assert_eq!(cluster.running(gang, 1).len(), 4);
            assert_eq!(holders(&cluster), vec![gang.clone(); 32]);
            cluster.open_gate(&format!("go-{gang}"));
            cluster.succeeds(gang);
        }
    }
}

#[test]
fn a_gang_that_loses_a_node_to_a_drain_gives_everything_back_and_returns_whole() {
    let cluster = Cluster::start("");
    let gang = cluster.submit(json!({"gpus": 16, "checkpoint": true, "run": "
        note resumed $(resumed)
        if [ $GODWIT_ATTEMPT = 1 ]; then await_stop; save 7; fi"}));
    cluster.running(&gang, 1);
    let small = [(); 3].map(|()| cluster.submit(json!({"run": "gate small"})));

    cluster.ok(&["node", "drain", "node-2"]);
    for job in &small {
        assert_eq!(cluster.running(job, 1), ["node-1"]);
    }
    assert!(!holders(&cluster).contains(&gang));

    cluster.ok(&["node", "uncordon", "node-2"]);
    cluster.node_becomes("node-2", NodeState::Ready);
    assert!(!holders(&cluster).contains(&gang), "half a gang was placed");
    cluster.open_gate("small");
    let done = cluster.succeeds(&gang);
    assert_eq!(done.attempts.iter().map(|attempt| attempt.gpus).collect::<Vec<_>>(), [16, 16]);
    assert_eq!(cluster.notes("resumed", 4), ["0", "0", "7", "7"]);
}

#[test]
fn one_failing_rank_stops_the_gang_and_is_named() {
    let cluster = Cluster::start("--nodes 4 --gpus 1");
    let job = cluster.submit(json!({"gpus": 4, "run": r#"
        note pids $$
        [ $GODWIT_NODE_RANK = 2 ] || gate never
        gate fail
        echo "out of $(echo memory)" >&2
        exit 1"#}));
    let pids = cluster.job_pids(4);
    cluster.open_gate("fail");

    let done = cluster.ends(&job, JobState::Failed);
    assert_eq!((done.failures, done.attempts.len(), done.exit_code), (1, 1, Some(1)));
    assert_eq!(done.attempts[0].failure.as_ref().unwrap().rank, 2);
    assert!(!pids.into_iter().any(is_alive));
    let status = cluster.ok(&["status", &job]).to_lowercase();
    assert!(status.contains("rank 2") && status.contains("out of memory"), "{status}");
}

/// Submits a 16-GPU job behind four small ones that wait at the gate `first`.
fn large_job_behind_small_ones(cluster: &Cluster, limit: &Value) -> String {
    for _ in 0..4 {
        cluster.running(&cluster.submit(json!({"time_limit": limit, "run": "gate first"})), 1);
    }
    cluster.submit(json!({"gpus": 16, "run": "gate large"}))
}

/// Small jobs keep coming and twelve GPUs are idle, yet the large job is next.
fn large_job_starts_before_later_ones(cluster: &Cluster, large: &str, limit: &Value) {
    let later = [(); 4].map(|()| cluster.submit(json!({"time_limit": limit, "run": "true"})));
    for job in &later {
        waits(cluster, job, WaitReason::Held);
    }
    cluster.open_gate("first");
    cluster.running(large, 1);
    assert!(later.iter().all(|job| cluster.status(job).attempts.is_empty()));
    cluster.open_gate("large");
    for job in &later {
        cluster.succeeds(job);
    }
}

#[test]
fn only_jobs_that_finish_sooner_slip_in_before_a_large_one() {
    let (cluster, limit) = (Cluster::start(""), json!("1h"));
    let large = large_job_behind_small_ones(&cluster, &limit);
    assert!(cluster.json::<Explanation>(&["why", &large]).expected_at.is_some());

    cluster.succeeds(&cluster.submit(json!({"time_limit": "5m", "run": "true"})));
    large_job_starts_before_later_ones(&cluster, &large, &limit);
}

#[test]
fn a_large_job_starts_although_no_job_declares_a_limit() {
    let cluster = Cluster::start("");
    let large = large_job_behind_small_ones(&cluster, &Value::Null);
    large_job_starts_before_later_ones(&cluster, &large, &Value::Null);
}

#[test]
fn a_time_limit_frees_the_gpus_for_the_job_that_waits() {
    let cluster = Cluster::start("");
    let endless = cluster.submit(json!({"time_limit": "1s", "run": "gate never"}));
    cluster.succeeds(&cluster.submit(json!({"gpus": 16, "run": "true"})));
    assert_eq!(cluster.ends(&endless, JobState::Failed).attempts[0].state, AttemptState::TimedOut);
}

#[test]
fn a_job_that_fits_no_node_is_parked_and_delays_nobody() {
    let cluster = Cluster::start("");
    let parked = cluster.submit(json!({"gpus_per_node": 12, "run": "true"}));
    waits(&cluster, &parked, WaitReason::NeverFits);
    let why = cluster.ok(&["why", &parked]);
    assert!(why.contains("12") && why.contains('8'), "{why}");

    cluster.succeeds(&cluster.submit(json!({"gpus": 16, "run": "true"})));
    let waiting = || cluster.json::<Vec<JobView>>(&["ls"]);
    assert_eq!(watch("one job is left", waiting, |jobs| jobs.len() == 1)[0].attempts, []);
}
