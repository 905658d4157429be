//! Which checkpoint a job resumes from when things go wrong.

use std::fs;

use godwit_events::api::JobState;
use rustix::process::Signal;
use serde_json::json;

use crate::cluster::{Cluster, signal};

#[test]
fn a_half_written_checkpoint_is_never_resumed_and_can_be_written_again() {
    let cluster = Cluster::start("--retry-backoff 10ms");
    let job = cluster.submit(json!({"retries": 2, "checkpoint": {"keep": 1}, "run": r#"
        shards() {
            mkdir "$GODWIT_CHECKPOINT_DIR/step-200"
            for shard; do echo $shard >"$GODWIT_CHECKPOINT_DIR/step-200/shard-$shard"; done
        }
        note resumed $(resumed) $(cat "$GODWIT_RESUME_FROM"/shard-* 2>/dev/null)
        case $GODWIT_ATTEMPT in
            1) save 100; gate next; shards 1 2 3 ;;
            2) shards 1 2 3 4; save 200 ;;
            3) exit 0 ;;
        esac
        note pids $$
        gate never"#}));
    cluster.committed(&job, "step-100");
    cluster.open_gate("next");
    signal(cluster.job_pids(1)[0], Signal::KILL);

    assert_eq!(cluster.committed(&job, "step-200").checkpoints.len(), 1);
    signal(cluster.job_pids(2)[1], Signal::KILL);
    cluster.succeeds(&job);
    assert_eq!(cluster.notes("resumed", 3), ["0", "100", "200 1 2 3 4"]);
}

#[test]
fn a_job_whose_node_vanishes_resumes_from_its_last_committed_checkpoint() {
    let mut cluster = Cluster::start("--node-timeout 3s");
    let job = cluster.submit(json!({"checkpoint": true, "run": "
        note resumed $(resumed)
        [ $GODWIT_ATTEMPT = 1 ] || exit 0
        save 1; gate second; save 2; gate third; save 3
        note saved
        gate never"}));
    let node = cluster.running(&job, 1).remove(0);
    cluster.committed(&job, "step-1");
    cluster.open_gate("second");
    cluster.committed(&job, "step-2");

    // The third save is whole on the node's disk, but never leaves it.
    signal(cluster.pid(&node), Signal::STOP);
    cluster.open_gate("third");
    cluster.notes("saved", 1);
    cluster.vanish(&node);

    let done = cluster.succeeds(&job);
    assert_eq!((done.interruptions, done.failures), (1, 0));
    assert_eq!(done.attempts[0].cause.as_deref(), Some("node_lost"));
    assert_eq!(cluster.notes("resumed", 2), ["0", "2"]);
}

/// Suspends a job that has saved steps 1 and 2, damages the given ones in the store, and resumes.
fn resume_after_damage_to(cluster: &Cluster, steps: &[u32]) -> String {
    let job = cluster.submit(json!({"checkpoint": true, "retries": 3, "run": "
        note resumed $(resumed)
        if [ $GODWIT_ATTEMPT = 1 ]; then save 1; await_stop; save 2; fi"}));
    cluster.committed(&job, "step-1");
    cluster.ok(&["suspend", &job]);
    cluster.job_until(&job, "is suspended", |job| job.state == JobState::Suspended);

    for step in steps {
        let files = cluster.stored_with(&format!("weights of step {step}"));
        let [file] = files.as_slice() else { panic!("step {step} is in {files:?}") };
        let mut bytes = fs::read(file).unwrap();
        bytes[0] ^= 1;
        fs::write(file, bytes).unwrap();
    }
    cluster.ok(&["resume", &job]);
    job
}

#[test]
fn a_damaged_checkpoint_falls_back_to_the_one_before() {
    let cluster = Cluster::start("");
    let job = resume_after_damage_to(&cluster, &[2]);
    assert_eq!(cluster.succeeds(&job).failures, 0);
    assert_eq!(cluster.notes("resumed", 2), ["0", "1"]);
}

#[test]
fn a_job_with_only_damaged_checkpoints_fails_rather_than_starting_over() {
    let cluster = Cluster::start("");
    let job = resume_after_damage_to(&cluster, &[1, 2]);
    let reason = cluster.ends(&job, JobState::Failed).reason.unwrap();
    assert!(reason.contains("checkpoint"), "{reason}");
    assert_eq!(cluster.notes("resumed", 1), ["0"]);
}
