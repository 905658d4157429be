//! What a node does for its jobs: files in, output out, and no process left over.

use godwit_events::api::{JobState, NodeState, WaitReason};
use rustix::process::Signal;
use serde_json::json;

use crate::cluster::{Cluster, await_death, is_alive, signal, watch};

/// Leaves a process that has no parent, has its own session and ignores TERM.
pub(crate) const DAEMONIZE: &str = r#"
    (setsid sh -c '. "$SCRATCH/job.sh"; trap "" TERM HUP; note pids $$; gate never' &)
    await "$SCRATCH/pids""#;

#[test]
fn a_job_runs_on_through_agent_restarts_and_keeps_its_exit_status() {
    let mut cluster = Cluster::start("--nodes 1 --node-timeout 5m");
    let job = cluster.submit(json!({"run": "
        note pids $$
        gate speak; echo one; note spoke
        gate exit; echo two; exit 7"}));
    let pid = cluster.job_pids(1)[0];

    cluster.kill("node-1");
    cluster.open_gate("speak");
    cluster.notes("spoke", 1);
    cluster.restart("node-1");
    cluster.succeeds(&cluster.submit(json!({"run": "true"})));
    assert!(is_alive(pid));

    assert!(cluster.stop("node-1", Signal::TERM).success());
    assert!(is_alive(pid));
    cluster.open_gate("exit");
    await_death(pid);
    cluster.restart("node-1");

    let done = cluster.ends(&job, JobState::Failed);
    assert_eq!((done.exit_code, done.attempts.len()), (Some(7), 1));
    assert_eq!(cluster.job_pids(1), [pid]);
    assert_eq!(cluster.ok(&["logs", &job]), "one\ntwo\n");
}

#[test]
fn a_daemon_does_not_outlive_the_job_that_started_it() {
    let cluster = Cluster::start("--nodes 1");
    cluster.succeeds(&cluster.submit(json!({"run": DAEMONIZE})));
    assert!(!is_alive(cluster.job_pids(1)[0]));
}

#[test]
fn a_cancel_leaves_no_process() {
    let cluster = Cluster::start("--nodes 1");
    let job = cluster.submit(json!({"run": format!("{DAEMONIZE}; note pids $$; gate never")}));
    let pids = cluster.job_pids(2);
    cluster.ok(&["cancel", &job]);
    cluster.ends(&job, JobState::Cancelled);
    assert!(!pids.into_iter().any(is_alive));
}

#[test]
fn the_workdir_is_shipped_as_submitted_without_what_git_ignores() {
    let cluster = Cluster::start("--nodes 1");
    cluster.write("project/.gitignore", "*.bin\n/cache/\n");
    cluster.write("project/src/model.py", "as submitted\n");
    cluster.write("project/src/weights.bin", "");
    cluster.write("project/cache/entry", "");
    cluster.ok(&["node", "drain", "node-1"]);
    let job = cluster
        .submit(json!({"workdir": "project", "run": "find . -type f | sort; cat src/model.py"}));

    cluster.write("project/src/model.py", "edited since\n");
    cluster.ok(&["node", "uncordon", "node-1"]);
    cluster.succeeds(&job);
    assert_eq!(cluster.ok(&["logs", &job]), "./.gitignore\n./src/model.py\nas submitted\n");
}

#[test]
fn a_node_that_joins_later_takes_a_waiting_job() {
    let mut cluster = Cluster::start("--nodes 1");
    let job = cluster.submit(json!({"gpus": "a100:2", "run": "note where $GODWIT_NODE"}));
    assert_eq!(cluster.status(&job).waiting, Some(WaitReason::NeverFits));

    let mut agent = cluster.command(&["agent", "--name", "late"]);
    agent.env("GODWIT_NATS", cluster.url_of("node", "late"));
    agent.args(["--address", "127.0.0.1", "--simulate-gpus", "2", "--gpu-model", "a100-40gb"]);
    agent.arg("--jobs-as-agent").arg("--data-dir").arg(cluster.dir().join("nodes/late"));
    cluster.spawn("late", agent);
    cluster.succeeds(&job);
    assert_eq!(cluster.notes("where", 1), ["late"]);
}

#[test]
fn output_of_every_attempt_outlives_the_nodes_and_a_lost_tail_is_marked() {
    let mut cluster = Cluster::start("--nodes 3 --node-timeout 3s");
    let job = cluster.submit(json!({"checkpoint": true, "run": "
        lines() { seq -f 'line %g' $1 $2; }
        case $GODWIT_ATTEMPT in
            1) lines 1 10; await_stop ;;
            2) lines 11 20; gate unheard; lines 21 25; note printed; gate never ;;
            3) lines 26 30; exit 1 ;;
        esac"}));
    cluster.ok(&["node", "preempt", &cluster.running(&job, 1)[0], "--in", "5m"]);

    let doomed = cluster.running(&job, 2).remove(0);
    watch("line 20 is stored", || cluster.stored_with("line 20"), |files| !files.is_empty());
    signal(cluster.pid(&doomed), Signal::STOP);
    cluster.open_gate("unheard");
    cluster.notes("printed", 1);
    cluster.vanish(&doomed);
    assert_eq!(cluster.ends(&job, JobState::Failed).attempts.len(), 3);

    let nodes = ["node-1", "node-2", "node-3"];
    nodes.iter().filter(|node| **node != doomed).for_each(|node| cluster.vanish(node));
    for node in nodes {
        cluster.node_becomes(node, NodeState::Lost);
        cluster.ok(&["node", "remove", node]);
    }
    cluster.kill("coordinator-1");
    cluster.restart("coordinator-1");

    let shown = cluster.ok(&["logs", &job]);
    let marks: Vec<_> = (shown.lines())
        .filter_map(|line| line.strip_prefix("line ").or(line.contains("gap").then_some("gap")))
        .collect();
    let numbers = |range: std::ops::RangeInclusive<u32>| range.map(|n| n.to_string());
    let expected: Vec<_> = numbers(1..=20).chain(["gap".into()]).chain(numbers(26..=30)).collect();
    assert_eq!(marks, expected, "{shown}");
}
