//! `godwit run` stands in for a local process.

use godwit_events::api::JobState;
use rustix::process::Signal;
use serde_json::json;

use super::{Background, unread};
use crate::cluster::{Cluster, signal};

#[test]
fn its_streams_arguments_folder_and_status_are_the_jobs() {
    let cluster = Cluster::start("");
    cluster.write("here.txt", "from here\n");
    let script = r#"cat here.txt; printf '[%s]' "$@"; echo trouble >&2; exit 42"#;
    let ran = cluster.run(&["run", "--", "sh", "-c", script, "sh", "a b", "", "$HOME", "--gpus"]);
    assert_eq!(ran.stdout, "from here\n[a b][][$HOME][--gpus]");
    ran.assert_error(42, &["trouble\n"]);

    cluster.run(&["run", "--no-workdir", "cat", "here.txt"]).assert_error(1, &["here.txt"]);
    let unstarted = cluster.run(&["run", "--", "echo no shell"]);
    unstarted.assert_error(127, &["sh -c"]);
    assert_eq!(unstarted.stderr.matches("could not start").count(), 1, "{unstarted:#?}");
    cluster.run(&["run", "--", "sh", "-c", "kill -KILL $$"]).assert_error(137, &["signal 9"]);
    let array = ["run", "--array", "0-2", "--", "sh", "-c", "exit 9"];
    cluster.run(&array).assert_error(1, &["3 of 3 tasks failed"]);
    cluster.succeeds(cluster.ok(&["run", "--detach", "true"]).trim());
}

#[test]
fn it_says_why_it_waits() {
    let cluster = Cluster::start("--nodes 1 --gpus 1");
    cluster.running(&cluster.submit(json!({"run": "gate go"})), 1);
    let run = Background::start(&cluster, &["run", "--no-workdir", "echo", "at last"]);
    run.says("stderr", "GPU");
    cluster.open_gate("go");
    let ran = run.ends();
    assert_eq!((ran.code, &*ran.stdout), (Some(0), "at last\n"));
}

#[test]
fn a_signal_cancels_the_job_and_shows_its_last_words() {
    let cluster = Cluster::start("");
    for with in [Signal::INT, Signal::TERM] {
        let script = "trap 'echo goodbye; exit 0' TERM; echo ready; while :; do sleep 1; done";
        let run = Background::start(&cluster, &["run", "--name", "x", "--", "sh", "-c", script]);
        run.says("stdout", "ready");
        signal(run.child.id(), with);
        let ran = run.ends();
        assert_eq!((ran.code, &*ran.stdout), (Some(3), "ready\ngoodbye\n"));
        assert!(ran.stderr.ends_with("(x) was cancelled on request\n"), "{ran:#?}");
        cluster.ends("x", JobState::Cancelled);
    }
}

#[test]
fn a_second_signal_leaves_at_once_although_the_cluster_is_frozen() {
    let cluster = Cluster::start("");
    let run = Background::start(&cluster, &["run", "--", "sh", "-c", "echo ready; sleep 600"]);
    run.says("stdout", "ready");
    let leader = cluster.pid(&cluster.leader());
    signal(leader, Signal::STOP);
    signal(run.child.id(), Signal::INT);
    run.says("stderr", "cancelling");
    signal(run.child.id(), Signal::INT);
    let code = run.ends().code;
    signal(leader, Signal::CONT);
    assert_eq!(code, Some(130));
}

#[test]
fn a_closed_pipe_cancels_the_job() {
    let cluster = Cluster::start("");
    let run = cluster.command(&["run", "--name", "x", "--", "sh", "-c", "echo one; sleep 600"]);
    assert_eq!(unread(run).code, Some(141));
    cluster.ends("x", JobState::Cancelled);
}
