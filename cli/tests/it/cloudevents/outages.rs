//! Coordinators die or are restored, the store fails, and JetStream loses what it had.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use godwit_events::api::{ClusterView, JobState, NodeState};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Peer, event, outcomes, waiting_job};
use crate::cluster::{Cluster, Outcome, watch};

#[track_caller]
fn doctor_says(cluster: &Cluster, verdict: &str) -> Value {
    let check = || {
        let all: Vec<Value> =
            serde_json::from_str(&cluster.run(&["doctor", "--json"]).stdout).unwrap();
        all.into_iter().find(|check| check["name"] == "events").unwrap()
    };
    watch("the doctor agrees", check, |check| check["verdict"] == verdict)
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
fn a_submission_waits_out_a_failing_store_and_holds_up_only_its_own_subject() {
    let cluster = Cluster::start("--nodes 1");
    let (red, blue) = (Peer::tenant(&cluster, "red"), Peer::tenant(&cluster, "blue"));
    let admin = Peer::admin(&cluster).acting_as("red");
    cluster.write("code/job.json", json!({"run": "true", "workdir": "."}).to_string());
    cluster.ok(&["submit", "code/job.json", "--tenant", "red"]);
    let view: ClusterView = cluster.json(&["cluster", "status"]);
    let blobs = cluster.dir().join(format!("store/{}/blobs/red", view.id));
    let blob = fs::read_dir(&blobs).unwrap().next().unwrap().unwrap().file_name();
    let submit = |id: &str| {
        event(id, "job.submit", json!({"spec": waiting_job(id), "workdir": blob.to_str()}))
    };
    let settled = red.ask(&submit("settled"));

    // A link to itself makes every read under it fail.
    let aside = cluster.scratch().join("blobs");
    fs::rename(&blobs, &aside).unwrap();
    symlink(&blobs, &blobs).unwrap();
    red.post("godwit.v1.request.red", None, submit("asked").to_string());
    assert_eq!(red.ask(&submit("settled")), settled);
    red.leave(&submit("left"));
    red.leave(&event("behind", "job.cancel", json!({"job": "left"})));
    blue.leave(&event("beside", "job.submit", waiting_job("beside")));
    admin.leave(&submit("admins"));
    admin.leave(&event("spot", "node.reclaim", json!({"node": "node-1", "within": "1h"})));
    cluster.node_becomes("node-1", NodeState::Reclaiming);
    blue.stream_when("GODWIT_FEED_blue", |feed| outcomes(feed) == ["beside accepted"]);
    let told = doctor_says(&cluster, "warning")["message"].to_string();
    assert!(told.contains("waits for the store") && !told.contains("/red"), "{told}");
    assert_eq!(outcomes(&red.level(&cluster, "GODWIT_FEED_red")), ["settled accepted"]);

    fs::remove_file(&blobs).unwrap();
    fs::rename(&aside, &blobs).unwrap();
    let feed = red.stream_when("GODWIT_FEED_red", |feed| outcomes(feed).len() >= 3);
    assert_eq!(outcomes(&feed)[1..], ["left accepted", "behind accepted"]);
    assert_eq!(red.ask(&submit("asked"))["type"], "godwit.v1.request.accepted");
    admin.stream_when("GODWIT_FEED", |feed| outcomes(feed).contains(&"admins accepted".into()));
    doctor_says(&cluster, "ok");
}

#[test]
fn after_a_restore_the_feeds_tell_only_of_what_was_kept() {
    let mut cluster = Cluster::start("--nodes 1");
    let (red, admin) = (Peer::tenant(&cluster, "red"), Peer::admin(&cluster));
    let submit = |id| red.ask(&event(id, "job.submit", waiting_job(id)));
    let kept = submit("kept");
    cluster.ok(&["cluster", "backup", "old"]);
    let undone = submit("undone");
    assert_eq!(outcomes(&red.level(&cluster, "GODWIT_FEED_red")).len(), 2);

    cluster.kill("coordinator-1");
    cluster.restore("old").assert_error(0, &[]);
    cluster.restart("coordinator-1");
    assert_eq!(submit("kept")["data"], kept["data"]);
    submit("new");
    for (reader, stream) in [(&red, "GODWIT_FEED_red"), (&admin, "GODWIT_FEED")] {
        let feed = reader.level(&cluster, stream);
        assert_eq!(outcomes(&feed), ["kept accepted", "new accepted"]);
        assert!(feed.iter().any(|event| event["type"] == "godwit.v1.cluster.restored"));
    }
    let stale = ["events", "--json", "--after", undone["id"].as_str().unwrap()];
    cluster.run(&stale).assert_error(2, &["restore"]);
}

#[test]
fn replicated_streams_outlive_the_leaders_region() {
    let mut cluster = Cluster::start(
        "--regions a,b,c --region-delay 0ms --leader-region c --coordinators 3 --nodes 1",
    );
    let admin = Peer::admin(&cluster);
    doctor_says(&cluster, "ok");
    for stream in ["GODWIT_INBOX", "GODWIT_FEED", "GODWIT_FEED_default"] {
        let replicas = || admin.info(stream).ok().map(|info| info.config.num_replicas);
        watch("it has three replicas", replicas, |replicas| *replicas == Some(3));
    }
    admin.leave(&event("before", "job.submit", waiting_job("kept")));
    watch("c leads", || cluster.leader(), |leader| leader == "coordinator-3");
    ["nats-3", "coordinator-3"].iter().for_each(|name| cluster.kill(name));
    cluster.destroy_store("c");
    admin.leave(&event("after", "job.cancel", json!({"job": "kept"})));
    admin.stream_when("GODWIT_FEED", |feed| outcomes(feed).len() >= 2);
    let feed = admin.level(&cluster, "GODWIT_FEED");
    assert_eq!(outcomes(&feed), ["before accepted", "after accepted"]);
}
