//! Fractions, MIG and GPU health, on simulated cards.

use godwit_events::Isolation;
use godwit_events::api::{AttemptState, AttemptView, JobState};
use serde_json::json;

use crate::cluster::{Cluster, is_alive, watch};

const ONE_CARD: &str = "--nodes 1 --gpus 1";

/// A line of a job that tells its simulated card what to report.
fn pretend(what: serde_json::Value) -> String {
    format!("echo '{what}' > \"$GODWIT_CONTROL_DIR/simulated_gpu\"")
}

#[track_caller]
fn first_attempt(cluster: &Cluster, job: &str) -> AttemptView {
    cluster.running(job, 1);
    cluster.status(job).attempts.remove(0)
}

#[track_caller]
fn waits_because(cluster: &Cluster, job: &str, words: &str) {
    watch("the job says why it waits", || cluster.ok(&["why", job]), |why| why.contains(words));
    assert_eq!(cluster.status(job).state, JobState::Pending);
}

#[test]
fn fractions_run_side_by_side_and_are_told_their_share() {
    let cluster = Cluster::start(ONE_CARD);
    let run = "note shares $CUDA_VISIBLE_DEVICES $GODWIT_GPU_FRACTION; gate end";
    let quarter = cluster.submit(json!({"run": run, "gpus": 0.25}));
    let by_memory = cluster.submit(json!({"run": run, "gpu_memory": "40Gi"}));
    let mut shares = cluster.notes("shares", 2);
    shares.sort();
    let card = cluster.nodes().remove(0).gpus.remove(0).uuid;
    assert_eq!(shares, [format!("{card} 0.25"), format!("{card} 0.503")]);
    for job in [&quarter, &by_memory] {
        assert_eq!(first_attempt(&cluster, job).isolation, Some(Isolation::Advisory));
        assert!(cluster.ok(&["status", job]).contains("advisory"));
    }

    let too_much = cluster.submit(json!({"run": "true", "gpus": 0.25}));
    assert_eq!(cluster.status(&too_much).state, JobState::Pending);
    cluster.open_gate("end");
    for job in [quarter, by_memory, too_much] {
        cluster.succeeds(&job);
    }
}

#[test]
fn a_job_that_overruns_is_named_and_its_neighbour_is_not_blamed() {
    let cluster = Cluster::start(ONE_CARD);
    let starved = "[ $GODWIT_ATTEMPT = 2 ] || { gate taken; echo out of memory; exit 1; }";
    let neighbour = cluster.submit(json!({"run": starved, "gpus": 0.5}));
    cluster.running(&neighbour, 1);
    let run = pretend(json!({"memory": "70Gi"})) + "; note taken; gate never";
    let greedy = cluster.submit(json!({"run": run, "gpu_memory": "10Gi"}));

    let reason = cluster.ends(&greedy, JobState::Failed).reason.unwrap();
    assert!(reason.contains("used 70Gi of GPU memory, and its share is 10Gi"), "{reason}");
    // In case it was stopped before it could say so.
    cluster.open_gate("taken");
    let done = cluster.succeeds(&neighbour);
    assert_eq!((done.failures, done.attempts[0].cause.as_deref()), (0, Some("neighbour_overran")));
    assert!(done.attempts[0].reason.as_ref().unwrap().contains(&format!("job {greedy} overran")));
}

#[test]
fn tenants_share_a_card_only_if_both_opt_in() {
    let cluster = Cluster::start(ONE_CARD);
    let file = "tenants:\n  a: {share_gpus: true}\n  b: {share_gpus: true}\n  c: {}\n";
    cluster.ok(&["tenant", "apply", cluster.write("tenants.yaml", file).to_str().unwrap()]);
    let job = cluster.write("quarter.yaml", "{run: sleep 600, gpus: 0.25}");
    let why = |tenant| {
        let id = cluster.ok(&["submit", "-q", "--tenant", tenant, job.to_str().unwrap()]);
        cluster.ok(&["why", "--tenant", tenant, id.trim()])
    };
    let answers = ["a", "b", "c"].map(why);
    assert!(!answers[..2].iter().any(|why| why.contains("Waiting")), "{answers:?}");
    assert!(answers[2].contains("both need `share_gpus`"), "{answers:?}");
    assert_eq!(cluster.nodes()[0].gpus[0].portions.len(), 2);
}

#[test]
fn a_slice_waits_for_a_legal_place_and_no_busy_one_is_destroyed() {
    let cluster = Cluster::start(ONE_CARD);
    let run = "note $GODWIT_JOB_ID $$; note devices $CUDA_VISIBLE_DEVICES; gate never";
    let small = [(); 7].map(|()| cluster.submit(json!({"run": run, "mig": "1g.10gb"})));
    let mut devices = cluster.notes("devices", 7);
    devices.sort();
    devices.dedup();
    assert!(devices.len() == 7 && devices.iter().all(|device| device.starts_with("MIG-")));
    let mut by_slot = small.to_vec();
    by_slot.sort_by_cached_key(|job| first_attempt(&cluster, job).mig.unwrap().start);
    for slot in [2, 3, 4, 6] {
        cluster.ok(&["cancel", &by_slot[slot]]);
        cluster.ends(&by_slot[slot], JobState::Cancelled);
    }

    // Five of the eight slots are free, but neither half is.
    let large = cluster.submit(json!({"run": "gate end", "mig": "3g.40gb"}));
    waits_because(&cluster, &large, "5 free slots, but not in a place where 3g.40gb can be cut");
    cluster.ok(&["cancel", &by_slot[5]]);
    let attempt = first_attempt(&cluster, &large);
    assert_eq!((attempt.mig.unwrap().start, attempt.isolation), (4, Some(Isolation::Isolated)));
    assert!(cluster.ok(&["status", &large]).contains("isolated"));
    for job in &by_slot[..2] {
        assert!(is_alive(cluster.notes(job, 1)[0].parse().unwrap()));
        assert_eq!(cluster.status(job).attempts.len(), 1);
        cluster.ok(&["cancel", job]);
    }

    cluster.open_gate("end");
    let whole = cluster.submit(json!({"run": "[[ $CUDA_VISIBLE_DEVICES = GPU-* ]]"}));
    assert_eq!(cluster.succeeds(&whole).attempts.len(), 1);
}

#[test]
fn a_slice_is_kept_through_a_restart_of_its_agent() {
    let mut cluster = Cluster::start("--nodes 1 --gpus 1 --node-timeout 5m");
    let job = cluster.submit(json!({"run": "gate end", "mig": "4g.40gb"}));
    cluster.running(&job, 1);
    cluster.kill("node-1");
    cluster.restart("node-1");
    cluster.succeeds(&cluster.submit(json!({"run": "true", "mig": "3g.40gb"})));
    cluster.open_gate("end");
    assert_eq!(cluster.succeeds(&job).attempts.len(), 1);
}

#[test]
fn a_fatal_error_under_a_hanging_gang_quarantines_the_card_and_spends_no_retry() {
    let cluster = Cluster::start("--nodes 3 --gpus 2");
    let fail = pretend(json!({"xid": 79}));
    let run = format!(
        "[ $GODWIT_ATTEMPT = 1 ] || exit 0
        note pids $$
        if [ $GODWIT_NODE_RANK = 1 ]; then gate fail; {fail}; fi
        gate never"
    );
    let job = cluster.submit(json!({"run": run, "gpus": 4, "gpus_per_node": 2}));
    let broken = cluster.running(&job, 1).remove(1);
    let pids = cluster.job_pids(2);
    cluster.open_gate("fail");

    let done = cluster.succeeds(&job);
    let [first, second] = &done.attempts[..] else { panic!("{done:?}") };
    assert_eq!(
        (first.state, first.cause.as_deref()),
        (AttemptState::Interrupted, Some("gpu_fault"))
    );
    assert!(done.failures == 0 && !pids.into_iter().any(is_alive));
    assert!(second.members.iter().all(|member| member.node.to_string() != broken));
    let quarantined = || {
        let cards = cluster.nodes().into_iter().flat_map(|node| node.gpus);
        cards.filter_map(|card| card.quarantine).collect::<Vec<_>>()
    };
    assert_eq!(quarantined(), ["Xid 79 (it has fallen off the bus)"]);

    cluster.ok(&["gpu", "release", &broken, "0"]);
    cluster.succeeds(&cluster.submit(json!({"run": "true", "gpus": 6})));
    assert!(quarantined().is_empty());
}

#[test]
fn a_programs_own_xid_is_its_own_failure() {
    let cluster = Cluster::start(ONE_CARD);
    let job = cluster.submit(json!({"run": pretend(json!({"xid": 31})) + "; exit 1"}));
    assert_eq!(cluster.ends(&job, JobState::Failed).failures, 1);
    assert_eq!(cluster.nodes()[0].gpus[0].quarantine, None);
}
