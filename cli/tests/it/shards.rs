//! Checkpoints that several nodes write, and those that stay on a shared file system.

use godwit_events::api::JobState;
use serde_json::json;

use crate::cluster::{Cluster, watch};

/// `shard STEP` writes this node's file, `mark STEP` the marker, and `shards` prints all resumed.
const SHARDS: &str = r#"
    rank=$GODWIT_NODE_RANK
    shard() { mkdir -p "$GODWIT_CHECKPOINT_DIR/step-$1"; echo "$1.$rank" >"$GODWIT_CHECKPOINT_DIR/step-$1/shard-$rank"; }
    mark() { echo $rank >"$GODWIT_CHECKPOINT_DIR/step-$1/DONE"; }
    shards() { cat "$GODWIT_RESUME_FROM"/shard-*; }
"#;

fn suspend_and_resume(cluster: &Cluster, job: &str) {
    cluster.ok(&["suspend", job]);
    cluster.job_until(job, "is suspended", |job| job.state == JobState::Suspended);
    cluster.ok(&["resume", job]);
}

#[test]
fn one_marker_after_a_barrier_commits_every_nodes_shard() {
    let cluster = Cluster::start("--nodes 3");
    let run = r#"
        if [ $GODWIT_ATTEMPT = 2 ]; then note resumed $(shards); exit; fi
        note started; await_stop
        shard 1; note wrote-$rank
        if [ $rank = 1 ]; then gate wrote-0; gate wrote-2; mark 1; fi"#;
    let job =
        cluster.submit(json!({"gpus": 24, "checkpoint": true, "run": SHARDS.to_owned() + run}));
    cluster.notes("started", 3);
    suspend_and_resume(&cluster, &job);
    cluster.succeeds(&job);
    assert_eq!(cluster.notes("resumed", 3), ["1.0 1.1 1.2"; 3]);
}

#[test]
fn with_per_node_an_entry_waits_for_the_slowest_node_and_is_void_if_one_never_saves() {
    let cluster = Cluster::start("");
    let run = r#"
        if [ $GODWIT_ATTEMPT = 2 ]; then note resumed $(shards); exit; fi
        if [ $rank = 1 ]; then gate slow; fi
        shard 1; mark 1
        await_stop
        shard 2
        if [ $rank = 0 ]; then mark 2; fi"#;
    let terms = json!({"per_node": true});
    let job =
        cluster.submit(json!({"gpus": 16, "checkpoint": terms, "run": SHARDS.to_owned() + run}));
    let events = || cluster.ok(&["events", &job]);
    watch("rank 0 has stored its part", events, |seen| seen.contains("part_uploaded"));
    assert_eq!(cluster.status(&job).checkpoints, []);
    cluster.open_gate("slow");
    cluster.committed(&job, "step-1");

    suspend_and_resume(&cluster, &job);
    cluster.succeeds(&job);
    assert_eq!(cluster.notes("resumed", 2), ["1.0 1.1"; 2]);
    assert!(events().contains("checkpoint_abandoned"), "{}", events());
}

#[test]
fn a_shared_path_keeps_only_the_entries_that_may_still_be_needed() {
    let cluster = Cluster::start("");
    let shared = cluster.scratch().join("shared");
    let run = r#"
        [ $GODWIT_ATTEMPT = 1 ] || note resumed $(shards)
        echo notes >"$GODWIT_CHECKPOINT_DIR/log-$rank"
        for step in $((GODWIT_ATTEMPT * 2 - 1)) $((GODWIT_ATTEMPT * 2)); do
            gate go-$step
            shard $step
            if [ $rank = 0 ]; then await "$GODWIT_CHECKPOINT_DIR/step-$step/shard-1"; mark $step; fi
        done
        await_stop"#;
    let terms = json!({"path": shared, "keep": 2});
    let job =
        cluster.submit(json!({"gpus": 16, "checkpoint": terms, "run": SHARDS.to_owned() + run}));
    let save = |step: u32| {
        cluster.open_gate(&format!("go-{step}"));
        cluster.committed(&job, &format!("step-{step}"));
    };
    let exists = |path: &str| shared.join(&job).join(path).exists();
    save(1);
    save(2);
    suspend_and_resume(&cluster, &job);
    save(3);
    assert_eq!(cluster.notes("resumed", 2), ["2.0 2.1"; 2]);
    assert!(exists("1/step-2"), "it is still one of the two that are kept");

    save(4);
    watch("the oldest entry is deleted", || exists("1/step-1"), |exists| !exists);
    for kept in ["1/log-0", "1/step-2/DONE", "2/step-3/DONE", "2/step-4/DONE"] {
        assert!(exists(kept), "{kept}");
    }
}
