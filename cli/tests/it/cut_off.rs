//! A node is cut off or frozen while its job runs on, and the job is placed elsewhere.

use godwit_events::api::{AttemptState, NodeState};
use rustix::process::Signal;
use serde_json::json;

use crate::cluster::{Cluster, await_death, signal};

/// Ways to cut a node off that leave its job running.
#[derive(Clone, Copy)]
enum Cut {
    FreezeItsAgent,
    RevokeItsLogin,
}

fn cut_off(cluster: &Cluster, node: &str, how: Cut) {
    match how {
        Cut::FreezeItsAgent => signal(cluster.pid(node), Signal::STOP),
        Cut::RevokeItsLogin => {
            cluster.ok(&[
                "access",
                "revoke",
                "node",
                node,
                "--dir",
                cluster.dir().to_str().unwrap(),
            ]);
        }
    }
}

#[test]
fn an_attempt_that_was_replaced_commits_neither_its_checkpoint_nor_its_result() {
    let cluster = Cluster::start("--gpus 1 --node-timeout 3s");
    let run = r#"note pids $$
        if [ $GODWIT_ATTEMPT = 1 ]; then save 1; gate replaced; save 99; exit; fi
        note resumed $(resumed); gate finish; save 2"#;
    let job = cluster.submit(json!({"checkpoint": true, "run": run}));
    let node = cluster.running(&job, 1).remove(0);
    cluster.committed(&job, "step-1");
    cut_off(&cluster, &node, Cut::FreezeItsAgent);
    assert_eq!(cluster.notes("resumed", 1), ["1"]);
    cluster.open_gate("replaced");
    await_death(cluster.job_pids(1)[0]);
    signal(cluster.pid(&node), Signal::CONT);
    cluster.node_becomes(&node, NodeState::Ready);
    // Its GPU is the only free one, so by now its agent has said all that it had to.
    cluster.ok(&["run", "--", "true"]);
    assert!(!cluster.status(&job).state.is_finished());

    cluster.open_gate("finish");
    let done = cluster.succeeds(&job);
    let entries: Vec<_> = done.checkpoints.iter().map(|saved| &saved.entry).collect();
    assert_eq!(entries, ["step-1", "step-2"]);
    assert_eq!(done.attempts[0].state, AttemptState::Interrupted);
}

#[test]
fn with_on_disconnect_stop_two_attempts_never_run_together() {
    let cluster = Cluster::start("--nodes 3 --gpus 1 --node-timeout 3s");
    // It holds a lock for as long as it lives, and only KILL ends it.
    let run = r#"trap '' TERM; exec 9>"$SCRATCH/lock"
        if flock -n 9; then note turns alone; else note turns overlapping; fi; gate finish"#;
    let job = cluster.submit(json!({"on_disconnect": "stop", "lease": "8s", "run": run}));
    for (attempt, how) in (1..).zip([Cut::FreezeItsAgent, Cut::RevokeItsLogin]) {
        cluster.notes("turns", attempt);
        cut_off(&cluster, &cluster.running(&job, attempt)[0], how);
    }
    assert_eq!(cluster.notes("turns", 3), ["alone"; 3]);
    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(&job).failures, 0);
}

#[test]
fn a_lease_is_renewed_through_restarts_but_not_by_a_leader_without_a_majority() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1 --node-timeout 60s");
    let run =
        "note pids $$; [ $GODWIT_ATTEMPT = 1 ] || exit 0; sleep 16; note outlived; gate never";
    let job = cluster.submit(json!({"on_disconnect": "stop", "lease": "12s", "run": run}));
    let pid = cluster.job_pids(1)[0];
    for name in [cluster.leader(), "node-1".into()] {
        cluster.kill(&name);
        cluster.restart(&name);
    }
    cluster.notes("outlived", 1);

    let leader = cluster.leader();
    let status: serde_json::Value = cluster.json(&["cluster", "status"]);
    let names =
        status["coordinators"].as_array().unwrap().iter().flat_map(|it| it["name"].as_str());
    let followers: Vec<_> = names.filter(|name| *name != leader).collect();
    followers.iter().for_each(|name| signal(cluster.pid(name), Signal::STOP));
    await_death(pid);
    followers.iter().for_each(|name| signal(cluster.pid(name), Signal::CONT));
    let done = cluster.succeeds(&job);
    assert_eq!((done.failures, done.interruptions), (0, 1));
    assert!(done.attempts[0].reason.as_ref().unwrap().contains("lease"), "{done:#?}");
}
