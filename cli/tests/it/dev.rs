//! `godwit dev` itself: what it writes, how it stops, and how it resumes.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use godwit_events::api::ClusterView;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{
    Cluster, GODWIT, Outcome, await_death, is_alive, isolated, signal, until, watch,
};
use crate::nodes::DAEMONIZE;

#[test]
fn it_is_ready_when_it_says_so_and_outlives_its_children() {
    let mut cluster = Cluster::unstarted();
    cluster.start_dev("--nodes 3 --gpus 4 --gpu-model A100-40GB --regions east,west");

    let nodes = cluster.nodes();
    assert_eq!(nodes.iter().map(|n| &n.region).collect::<Vec<_>>(), ["east", "west", "east"]);
    assert!(nodes.iter().all(|node| node.simulated && node.spot && node.gpus.len() == 4));
    assert_eq!(nodes[0].gpus[0].model, "a100-40gb");
    assert!(cluster.nats_url().contains("@127.0.0.1:"));
    let listed = fs::read(cluster.dir().join("processes.json")).unwrap();
    let listed: Vec<Value> = serde_json::from_slice(&listed).unwrap();
    let roles: Vec<_> = listed.iter().map(|process| process["role"].as_str().unwrap()).collect();
    assert_eq!(roles, [&["nats"][..], &["coordinator"; 3], &["agent"; 3]].concat());

    let leader = cluster.leader();
    cluster.kill(&leader);
    assert_ne!(cluster.leader(), leader);
    let advice = format!("coordinator --config {}/{leader}.toml", cluster.dir().display());
    let said = watch("it tells of the death", || cluster.log("dev"), |log| log.contains(&advice));
    assert!(said.contains("simulated"), "{said}");

    cluster.restart(&leader);
    let status = || cluster.json::<ClusterView>(&["cluster", "status"]).coordinators;
    watch("it is back", status, |all| all.iter().all(|one| one.reachable && one.lag == 0));
}

#[test]
fn with_no_dir_the_command_line_finds_it_unaided() {
    let mut cluster = Cluster::unstarted();
    let mut dev = isolated(GODWIT, &cluster.scratch());
    dev.args(["dev", "--coordinators", "1", "--nodes", "1"]);
    // A variable that is meant for another cluster must not reach the daemons.
    dev.env("GODWIT_NAME", "stray").current_dir(env!("CARGO_MANIFEST_DIR"));
    cluster.spawn("dev", dev);
    watch("it is ready", || cluster.log("dev"), |log| log.contains("ready"));

    let mut run = isolated(GODWIT, &cluster.scratch());
    let outcome = Outcome::of(run.args(["run", "--", "printenv", "GODWIT_NODE"]));
    assert_eq!(outcome.stdout, "node-1\n", "{outcome:#?}");
    assert!(cluster.stop("dev", Signal::INT).success());
}

#[test]
fn it_stops_every_process_in_time_although_children_are_dead_or_frozen() {
    let mut cluster = Cluster::start("--coordinators 3");
    let job = cluster.submit(json!({"gpus": 16, "run": format!(
        "{DAEMONIZE}; trap '' TERM; note pids $$; note supervisors $PPID; gate never"
    )}));
    let pids = cluster.job_pids(4);
    let supervisor = cluster.notes("supervisors", 2)[0].parse().unwrap();
    cluster.running(&job, 1);
    signal(supervisor, Signal::STOP);
    cluster.kill("node-1");
    for name in ["node-2", "coordinator-2", "nats"] {
        signal(cluster.pid(name), Signal::STOP);
    }

    let asked = Instant::now();
    assert!(cluster.stop("dev", Signal::INT).success());
    assert!(asked.elapsed() < Duration::from_secs(15), "took {:?}", asked.elapsed());
    assert!(!pids.into_iter().chain([supervisor]).chain(cluster.dev_pids()).any(is_alive));
    assert!(!cluster.dir().join("client.toml").exists());
}

#[test]
fn it_stops_its_own_jobs_although_its_folder_is_gone() {
    let (mut cluster, neighbour) = (Cluster::start("--nodes 1"), Cluster::start("--nodes 1"));
    let job = json!({"run": format!(
        "{DAEMONIZE}; trap '' TERM; note pids $$; note pids $PPID; gate never"
    )});
    let [pids, spared] = [&cluster, &neighbour].map(|cluster| {
        cluster.submit(job.clone());
        cluster.job_pids(3)
    });
    fs::rename(cluster.dir(), cluster.scratch().join("doomed")).unwrap();
    fs::remove_dir_all(cluster.scratch().join("doomed/nodes")).unwrap();

    assert!(cluster.stop("dev", Signal::TERM).success());
    assert!(!pids.into_iter().chain(cluster.dev_pids()).any(is_alive));
    assert!(spared.into_iter().all(is_alive));
}

#[test]
fn it_resumes_with_the_same_shape_and_port_and_jobs_carry_on_from_a_last_save() {
    let mut cluster = Cluster::start("--nodes 1 --gpus 2");
    let job = cluster.submit(json!({"checkpoint": true, "run": "
        note resumed $(resumed)
        if [ $GODWIT_ATTEMPT = 1 ]; then save 5; await_stop; save 6; fi"}));
    cluster.committed(&job, "step-5");
    let url = cluster.nats_url();
    assert!(cluster.stop("dev", Signal::TERM).success());

    Outcome::of(&mut cluster.dev_command("--coordinators 3"))
        .assert_error(2, &["--coordinators", "formed with 1"]);
    cluster.start_dev("");
    assert_eq!(cluster.nats_url(), url);
    assert_eq!(cluster.nodes().iter().map(|node| node.gpus.len()).collect::<Vec<_>>(), [2]);
    let done = cluster.succeeds(&job);
    assert_eq!((done.interruptions, done.failures), (1, 0));
    assert_eq!(cluster.notes("resumed", 2), ["0", "6"]);
}

#[test]
fn after_being_killed_it_starts_again_even_if_its_port_is_taken_and_adopts_its_jobs() {
    let mut cluster = Cluster::start("--nodes 1");
    let job = cluster.submit(json!({"run": "note pids $$; gate finish"}));
    let (pids, url) = (cluster.job_pids(1), cluster.nats_url());
    cluster.url_of("tenant", "guest");
    cluster.stop("dev", Signal::KILL);
    cluster.dev_pids().into_iter().for_each(await_death);

    let take_port = || TcpListener::bind(url.rsplit('@').next().unwrap());
    let _squatter = until("the port is free", take_port);
    cluster.start_dev("");
    assert_ne!(cluster.nats_url(), url);
    cluster.ok(&["ls", "--config", cluster.dir().join("tenants/guest.toml").to_str().unwrap()]);
    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(&job).attempts.len(), 1);
    assert_eq!(cluster.job_pids(1), pids);
}

#[test]
fn a_second_one_is_refused_and_disturbs_nothing() {
    let cluster = Cluster::start("--nodes 1");
    let pid = cluster.pid("dev").to_string();
    Outcome::of(&mut cluster.dev_command("")).assert_error(1, &["another `godwit dev`", &pid]);
    cluster.succeeds(&cluster.submit(json!({"run": "true"})));
}

#[test]
fn a_child_that_dies_at_the_start_fails_it_with_the_end_of_its_log() {
    let cluster = Cluster::unstarted();
    fs::write(cluster.dir().join("coordinators"), "a file where a folder belongs").unwrap();
    fs::write(cluster.dir().join("client.toml"), "left by a run that was killed").unwrap();
    Outcome::of(&mut cluster.dev_command("--coordinators 1 --nodes 1"))
        .assert_error(1, &["coordinator-1.log", "Not a directory"]);
    assert!(!cluster.dir().join("client.toml").exists());
}

#[test]
fn bad_flags_are_refused() {
    let cluster = Cluster::unstarted();
    for (flags, advice) in [
        ("--coordinators 2", "1, 3 or 5"),
        ("--gpus 65", "--gpus"),
        ("--gpu-model h1000", "h100-80gb"),
        ("--regions east,", "--regions"),
        ("--node-timeout 5", "unit"),
    ] {
        Outcome::of(&mut cluster.dev_command(flags)).assert_error(2, &[advice]);
    }
}

#[test]
fn without_a_fit_nats_server_it_says_how_to_get_one() {
    if Path::new("/usr/sbin/nats-server").exists() {
        return eprintln!("skipped: /usr/sbin/nats-server would be found whatever PATH holds");
    }
    // A copy has no .tools folder above it. Another process writes the programs, because one that
    // this process had open while another test forked could not be run.
    let home = Cluster::unstarted();
    let script = r#"cp "$0" godwit && mkdir old && cd old &&
        printf '#!/bin/sh\necho nats-server: v2.9.10\n' >nats-server && chmod +x nats-server"#;
    let mut prepare = Command::new("sh");
    assert!(
        prepare
            .args(["-c", script, GODWIT])
            .current_dir(home.scratch())
            .status()
            .unwrap()
            .success()
    );

    for (path, words) in [("none", "found no nats-server 2.10"), ("old", "is version 2.9")] {
        let mut dev = isolated(home.scratch().join("godwit"), &home.scratch());
        Outcome::of(dev.arg("dev").env("PATH", home.scratch().join(path)))
            .assert_error(1, &[words, "apt install nats-server"]);
    }
}
