//! Looking after the coordinators of a running cluster, with jobs that must not notice.

mod damage;
mod recovery;
mod restore;

use std::path::PathBuf;

use godwit_events::api::{ClusterView, JobView, Verdict, Verification};
use rustix::process::Signal;
use serde_json::json;

use crate::cluster::{Cluster, Outcome, await_death, is_alive, signal, watch};

const COORDINATORS: [&str; 3] = ["coordinator-1", "coordinator-2", "coordinator-3"];

impl Cluster {
    fn group(&self) -> ClusterView {
        self.json(&["cluster", "status"])
    }

    /// Waits until the group is `size` voters, all up to date.
    #[track_caller]
    fn is_whole(&self, size: usize) -> ClusterView {
        let whole = |view: &ClusterView| {
            let fit = view.coordinators.iter().filter(|it| it.voter && it.reachable && it.lag == 0);
            (fit.count(), view.coordinators.len()) == (size, size)
        };
        watch("the group is whole", || self.group(), whole)
    }

    fn follower(&self) -> &'static str {
        let leader = self.leader();
        COORDINATORS.into_iter().rfind(|name| *name != leader).unwrap()
    }

    fn data_of(&self, name: &str) -> PathBuf {
        self.dir().join("coordinators").join(name)
    }

    /// Stops a process in order, as a service manager would.
    fn terminate(&mut self, name: &str) {
        let pid = self.pid(name);
        if self.dev_pids().contains(&pid) {
            signal(pid, Signal::TERM);
            await_death(pid);
        } else {
            self.stop(name, Signal::TERM);
        }
    }

    #[track_caller]
    fn says(&self, name: &str, words: &str) {
        watch(&format!("{name} says {words:?}"), || self.log(name), |log| log.contains(words));
    }

    /// Waits out a replica that a busy machine has made seem silent.
    #[track_caller]
    fn audit(&self, flags: &[&str]) -> (Outcome, Verification) {
        let run = || {
            let outcome = self.run(&[&["verify", "--json"], flags].concat());
            let found: Verification = serde_json::from_str(&outcome.stdout).unwrap();
            (outcome, found)
        };
        watch("the audit is complete", run, |(_, found)| found.verdict != Verdict::Incomplete)
    }

    #[track_caller]
    fn is_sound(&self) {
        let (outcome, found) = self.audit(&[]);
        assert_eq!((outcome.code, found.verdict), (Some(0), Verdict::Ok), "{found:#?}");
    }
}

#[track_caller]
fn assert_undisturbed(job: &JobView) {
    assert_eq!((job.attempts.len(), job.interruptions), (1, 0), "{job:#?}");
}

#[test]
fn every_component_is_restarted_in_turn_and_no_job_notices() {
    let mut cluster = Cluster::start("--coordinators 3 --node-timeout 60s");
    let gang = cluster.submit(json!({"nodes": 2, "gpus_per_node": 4, "run": "
        note pids $$; echo before; gate finish; echo after"}));
    let saver = cluster.submit(json!({"checkpoint": true, "run": "
        note pids $$; save 1; gate finish; save 2"}));
    let pids = cluster.job_pids(3);
    cluster.committed(&saver, "step-1");

    for name in [&["nats"][..], &COORDINATORS, &["node-1", "node-2"]].concat() {
        cluster.terminate(name);
        cluster.restart(name);
        // A step is over once a job can go through both nodes and back.
        let probe = ["run", "--nodes", "2", "--gpus-per-node", "1", "--", "true"];
        let run = watch("a job runs", || cluster.run(&probe), |run| run.code != Some(5));
        assert_eq!(run.code, Some(0), "after {name}: {run:#?}");
        cluster.is_whole(3);
        assert!(pids.iter().copied().all(is_alive), "after {name}");
    }

    cluster.open_gate("finish");
    assert_undisturbed(&cluster.succeeds(&gang));
    let saved = cluster.succeeds(&saver);
    assert_undisturbed(&saved);
    assert_eq!(saved.checkpoints.last().unwrap().entry, "step-2");
    assert_eq!(cluster.job_pids(3), pids);
    assert_eq!(cluster.ok(&["logs", &gang, "--rank", "1"]), "before\nafter\n");
    cluster.is_sound();
}

#[test]
fn coordinators_are_added_and_removed_under_a_running_job() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1 --node-timeout 60s");
    let job = cluster.submit(json!({"run": "gate finish"}));
    cluster.running(&job, 1);
    let [first, second, third] = COORDINATORS;

    cluster.run(&["cluster", "remove", "nobody"]).assert_error(2, &["no coordinator nobody"]);
    let add = cluster.run(&["cluster", "add", "new", "--timeout", "100ms"]);
    add.assert_error(4, &["new does not vote yet"]);
    cluster.run(&["cluster", "transfer-leader", "new"]).assert_error(2, &["does not vote"]);
    let mut new = cluster.command_of(first);
    new.args(["--name", "new", "--members", &format!("{second},{third},new"), "--region", "far"]);
    new.arg("--data-dir").arg(cluster.data_of("new"));
    cluster.spawn("new", new);
    cluster.ok(&["cluster", "add", "new"]);
    cluster.is_whole(4);
    assert!(cluster.ok(&["cluster", "status"]).contains("far"));

    cluster.ok(&["cluster", "transfer-leader", first]);
    cluster.ok(&["cluster", "remove", first]);
    await_death(cluster.pid(first));
    cluster.says(first, "was removed from the cluster");
    Outcome::of(&mut cluster.command_of(first)).assert_error(1, &["godwit cluster add"]);

    cluster.is_whole(3);
    cluster.ok(&["cluster", "transfer-leader", "new"]);
    cluster.kill(third);
    cluster.run(&["cluster", "remove", second]).assert_error(2, &["without a quorum", third]);
    cluster.run(&["cluster", "transfer-leader", third]).assert_error(2, &["cannot be reached"]);
    cluster.run(&["verify"]).assert_error(5, &[]);
    cluster.ok(&["cluster", "remove", third]);
    cluster.ok(&["cluster", "remove", second]);
    cluster.run(&["cluster", "remove", "new"]).assert_error(2, &["the only voter"]);

    // It was down when it was removed, and learns of it now.
    Outcome::of(&mut cluster.command_of(third)).assert_error(1, &["was removed"]);
    cluster.open_gate("finish");
    assert_undisturbed(&cluster.succeeds(&job));
    cluster.is_sound();
}
