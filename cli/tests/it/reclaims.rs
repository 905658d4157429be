//! Nodes that are taken away with notice, and what that costs a job.

use godwit_events::api::{JobState, NodeState, WaitReason};
use serde_json::json;

use crate::cluster::Cluster;

#[test]
fn five_reclaims_spend_no_retry_however_the_job_exits() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"retries": 0, "checkpoint": true, "run": "
        step=$(resumed)
        note resumed $step
        case $GODWIT_ATTEMPT in
            1) gate setup-never-ends ;;
            6) exit 0 ;;
        esac
        await_stop
        save $((step + 1))
        case $GODWIT_ATTEMPT in
            2) exit 0 ;;
            3) exit 1 ;;
            4) kill -TERM $$ ;;
            5) kill -KILL $$ ;;
        esac"}));

    for attempt in 1..=5 {
        let node = &cluster.running(&job, attempt)[0];
        cluster.notes("resumed", attempt);
        cluster.ok(&["node", "preempt", node, "--in", if attempt == 1 { "1s" } else { "5m" }]);
        cluster.notes("resumed", attempt + 1);
        cluster.ok(&["node", "uncordon", node]);
    }

    let done = cluster.succeeds(&job);
    assert_eq!((done.interruptions, done.failures), (5, 0));
    assert_eq!(cluster.notes("resumed", 6), ["0", "0", "1", "2", "3", "4"]);
}

#[test]
fn a_notice_to_one_node_reaches_every_rank_and_the_gang_resumes_from_that_save() {
    let cluster = Cluster::start("--nodes 3 --gpus 2");
    cluster.write(
        "rank.sh",
        r#". "$SCRATCH/job.sh"
        trap 'note told $GODWIT_NODE_RANK.$LOCAL_RANK; exit' USR1
        note ready
        gate never"#,
    );
    let job = cluster.submit(json!({"gpus": 4, "checkpoint": {"signal": "USR1"}, "run": r#"
        note resumed $(resumed)
        if [ $GODWIT_ATTEMPT = 2 ]; then gate finish; exit; fi
        for rank in 0 1; do LOCAL_RANK=$rank sh "$SCRATCH/rank.sh" & done
        wait
        note stop $(cat "$GODWIT_CONTROL_DIR/stop")
        save 42"#}));
    let noticed = cluster.running(&job, 1).remove(1);
    cluster.notes("ready", 4);

    cluster.ok(&["node", "preempt", &noticed, "--in", "5m"]);
    assert!(!cluster.running(&job, 2).contains(&noticed));
    let mut told = cluster.notes("told", 4);
    told.sort();
    assert_eq!(told, ["0.0", "0.1", "1.0", "1.1"]);
    assert!(cluster.notes("stop", 2).iter().all(|order| order.contains("notice")));
    assert_eq!(cluster.notes("resumed", 4), ["0", "0", "42", "42"]);

    // Only the noticed node has GPUs free, and it must not be given this job.
    let next = cluster.submit(json!({"run": "true"}));
    assert_eq!(cluster.status(&next).attempts, []);
    cluster.open_gate("finish");
    cluster.succeeds(&job);
    assert_ne!(cluster.succeeds(&next).attempts[0].members[0].node.as_str(), noticed);
}

#[test]
fn exiting_0_after_a_warning_is_not_success_unless_the_job_says_it_finished() {
    let cluster = Cluster::start("--nodes 3");
    let trainer = cluster.submit(json!({"checkpoint": true, "run": r#"
        await_stop
        save $GODWIT_ATTEMPT
        if [ $GODWIT_ATTEMPT = 2 ]; then : >"$GODWIT_CONTROL_DIR/finished"; fi
        exit 0"#}));
    let dependent = cluster.submit(json!({"after_ok": trainer, "run": "true"}));

    cluster.ok(&["node", "preempt", &cluster.running(&trainer, 1)[0], "--in", "5m"]);
    let second_node = &cluster.running(&trainer, 2)[0];
    assert_eq!(cluster.status(&dependent).waiting, Some(WaitReason::Dependency));

    cluster.ok(&["node", "preempt", second_node, "--in", "5m"]);
    assert_eq!(cluster.succeeds(&trainer).attempts.len(), 2);
    cluster.succeeds(&dependent);
}

#[test]
fn a_drain_moves_jobs_that_can_save_and_lets_the_others_finish() {
    let cluster = Cluster::start("");
    cluster.ok(&["node", "drain", "node-2"]);
    let saver = cluster.submit(json!({"checkpoint": true, "run": "
        note resumed $(resumed)
        if [ $GODWIT_ATTEMPT = 1 ]; then await_stop; save 9; fi"}));
    let plain = cluster.submit(json!({"run": "gate finish"}));
    assert_eq!([&saver, &plain].map(|job| cluster.running(job, 1)), [["node-1"], ["node-1"]]);
    cluster.ok(&["node", "uncordon", "node-2"]);

    cluster.ok(&["node", "drain", "node-1"]);
    let moved = cluster.succeeds(&saver);
    assert_eq!(moved.attempts[0].cause.as_deref(), Some("drain"));
    assert_eq!(moved.attempts[1].members[0].node.as_str(), "node-2");
    assert_eq!(cluster.notes("resumed", 2), ["0", "9"]);
    assert_eq!(cluster.status(&plain).state, JobState::Running);
    cluster.node_becomes("node-1", NodeState::Draining);

    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(&plain).attempts.len(), 1);
    cluster.node_becomes("node-1", NodeState::Drained);
}
