//! `/healthz` and `/readyz`, as coordinators and the bus come and go.

use rustix::process::Signal;

use super::{PUBLISHER, ask, reading};
use crate::cluster::{Cluster, Outcome, signal, watch};

const COORDINATORS: [&str; 3] = ["coordinator-1", "coordinator-2", "coordinator-3"];

/// Waits for this answer about readiness. The daemon must be alive whatever it is.
#[track_caller]
fn says(cluster: &Cluster, daemon: &str, status: u16, words: &str) {
    let look = || ask(cluster, daemon, "/readyz").ok();
    let is_it = |it: &Option<(u16, String)>| {
        it.as_ref().is_some_and(|it| it.0 == status && it.1.contains(words))
    };
    watch(&format!("{daemon} says {status} {words}"), look, is_it);
    assert_eq!(ask(cluster, daemon, "/healthz").unwrap().0, 200);
}

/// The leader first.
fn by_role(cluster: &Cluster) -> [&'static str; 3] {
    let (leader, mut all) = (cluster.leader(), COORDINATORS);
    all.sort_by_key(|name| *name != leader);
    all
}

#[test]
fn nothing_is_ready_without_a_leader() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1");
    COORDINATORS.iter().chain(&["node-1"]).for_each(|it| says(&cluster, it, 200, "ready"));

    // With no export, a job is in its submitter's span.
    let mut run = cluster.command(&["run", "--", "printenv", "TRACEPARENT"]);
    assert_eq!(Outcome::of(run.env("TRACEPARENT", PUBLISHER)).stdout.trim(), PUBLISHER);

    // A leader that is cut off is never told so.
    let [leader, followers @ ..] = by_role(&cluster);
    followers.iter().for_each(|it| signal(cluster.pid(it), Signal::STOP));
    says(&cluster, leader, 503, "no leader answers");
    assert_eq!(reading(&cluster, leader, "godwit_leader"), Some(0.0));
    assert_eq!(reading(&cluster, leader, "godwit_jobs_multi_node"), None);
    followers.iter().for_each(|it| signal(cluster.pid(it), Signal::CONT));
    COORDINATORS.iter().for_each(|it| says(&cluster, it, 200, "ready"));

    // Nor is a follower told that its leader has died.
    let [leader, follower, survivor] = by_role(&cluster);
    cluster.kill(follower);
    cluster.kill(leader);
    says(&cluster, survivor, 503, "no leader answers");
    says(&cluster, "node-1", 200, "ready");
    cluster.kill("node-1");
    cluster.restart("node-1");
    says(&cluster, "node-1", 503, "has not joined");
    cluster.restart(follower);
    [survivor, follower, "node-1"].iter().for_each(|it| says(&cluster, it, 200, "ready"));

    cluster.kill("nats");
    [survivor, follower, "node-1"].iter().for_each(|it| says(&cluster, it, 503, "NATS is down"));
    assert_eq!(reading(&cluster, "node-1", r#"godwit_bus_connected{connection="api"}"#), Some(0.0));
    let losses =
        || reading(&cluster, survivor, r#"godwit_bus_disconnections_total{connection="raft"}"#);
    watch("the loss is counted", losses, |losses| *losses >= Some(1.0));
    cluster.restart(leader);
    says(&cluster, leader, 503, "waiting for NATS");
}
