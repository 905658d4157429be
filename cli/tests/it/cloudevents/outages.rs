//! Coordinators die, and JetStream loses some or all of what it had.

use std::fs;
use std::process::Command;

use godwit_events::api::JobState;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Peer, event, outcomes, waiting_job};
use crate::cluster::{Cluster, Outcome, watch};

#[track_caller]
fn doctor_says(cluster: &Cluster, status: &str) -> Value {
    let check = || {
        let all: Vec<Value> =
            serde_json::from_str(&cluster.run(&["doctor", "--json"]).stdout).unwrap();
        all.into_iter().find(|check| check["name"] == "events").unwrap()
    };
    watch("the doctor agrees", check, |check| check["status"] == status)
}

#[test]
fn what_is_left_through_failovers_and_a_full_stop_is_taken_up_once_and_in_order() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1");
    let red = Peer::tenant(&cluster, "red");
    let mut sent = vec![event("0", "job.submit", waiting_job("toggled"))];
    red.leave(&sent[0]);
    let mut toggle = |times| {
        for _ in 0..times {
            let kind = ["job.resume", "job.suspend"][sent.len() % 2];
            sent.push(event(&sent.len().to_string(), kind, json!({"job": "toggled"})));
            // With a repeat of an older one, which would undo it.
            [&sent[sent.len() - 1], &sent[sent.len() - 2]].into_iter().for_each(|it| red.leave(it));
        }
    };
    for _ in 0..2 {
        let leader = cluster.leader();
        toggle(20);
        cluster.kill(&leader);
        toggle(10);
        cluster.restart(&leader);
    }
    let all = ["coordinator-1", "coordinator-2", "coordinator-3"];
    all.iter().for_each(|name| cluster.kill(name));
    toggle(141);
    all.iter().for_each(|name| cluster.restart(name));

    red.stream_when("GODWIT_FEED_red", |feed| outcomes(feed).len() >= sent.len());
    let admin = Peer::admin(&cluster);
    watch("the inbox is empty", || admin.info("GODWIT_INBOX").unwrap().state.messages, |n| *n == 0);
    let feed = red.level(&cluster, "GODWIT_FEED_red");
    assert_eq!(outcomes(&feed), Vec::from_iter((0..sent.len()).map(|id| format!("{id} accepted"))));
    assert!(feed.iter().all(|event| event["data"]["changed"] != false));
    admin.level(&cluster, "GODWIT_FEED");
}

#[test]
fn the_feed_is_rebuilt_after_any_loss_and_jobs_never_wait_for_it() {
    let mut cluster = Cluster::start("--nodes 1");
    let (dir, admin) = (cluster.dir(), Peer::admin(&cluster));
    let (store, older) = (dir.join("jetstream"), dir.join("older"));
    let runs_a_job = |cluster: &Cluster, id: &str| {
        let answer = admin.ask(&event(id, "job.submit", json!({"run": "true"})));
        cluster.ends(&answer["data"]["job"].to_string(), JobState::Succeeded);
    };
    let is_whole = |cluster: &Cluster| {
        let all = admin.level(cluster, "GODWIT_FEED");
        let ends = |feed: &[Value]| {
            let ends = feed.iter().filter(|event| event["type"] == "godwit.v1.job.succeeded");
            ends.cloned().collect::<Vec<_>>()
        };
        admin.stream_when("GODWIT_FEED_default", |own| ends(own) == ends(&all));
    };
    runs_a_job(&cluster, "before the copy");
    is_whole(&cluster);
    cluster.kill("nats");
    Outcome::of(Command::new("cp").arg("-a").args([&store, &older])).assert_error(0, &[]);
    cluster.restart("nats");
    runs_a_job(&cluster, "in the lost tail");
    is_whole(&cluster);

    cluster.stop("nats", Signal::KILL);
    fs::remove_dir_all(&store).unwrap();
    fs::rename(&older, &store).unwrap();
    cluster.restart("nats");
    is_whole(&cluster);

    cluster.kill("nats");
    let settings = fs::read_to_string(dir.join("nats.conf")).unwrap();
    let without = settings.lines().filter(|line| !line.starts_with("jetstream"));
    fs::write(dir.join("nats.conf"), without.collect::<Vec<_>>().join("\n")).unwrap();
    cluster.restart("nats");
    runs_a_job(&cluster, "with no JetStream");
    assert!(doctor_says(&cluster, "warning")["message"].to_string().contains("JetStream cannot"));
    assert!(cluster.log("coordinator-1").contains("scheduling goes on without it"));

    cluster.kill("nats");
    fs::remove_dir_all(&store).unwrap();
    fs::write(dir.join("nats.conf"), settings).unwrap();
    cluster.restart("nats");
    is_whole(&cluster);
    admin.leave(&event("after the wipe", "job.submit", waiting_job("late")));
    admin.stream_when("GODWIT_FEED", |feed| outcomes(feed).len() == 4);
    doctor_says(&cluster, "ok");
}

#[test]
fn replicated_streams_outlive_a_server() {
    let mut cluster =
        Cluster::start("--regions a,b,c --region-delay 0ms --coordinators 3 --nodes 1");
    let admin = Peer::admin(&cluster);
    doctor_says(&cluster, "ok");
    for stream in ["GODWIT_INBOX", "GODWIT_FEED", "GODWIT_FEED_default"] {
        let replicas = || admin.info(stream).ok().map(|info| info.config.num_replicas);
        watch("it has three replicas", replicas, |replicas| *replicas == Some(3));
    }
    admin.leave(&event("before", "job.submit", waiting_job("kept")));
    cluster.kill("nats-3");
    admin.leave(&event("after", "job.cancel", json!({"job": "kept"})));
    admin.stream_when("GODWIT_FEED", |feed| outcomes(feed).len() >= 2);
    let feed = admin.level(&cluster, "GODWIT_FEED");
    assert_eq!(outcomes(&feed), ["before accepted", "after accepted"]);
}
