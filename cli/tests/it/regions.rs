//! A cluster over three regions outlives the loss of any one, with its store.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use godwit_events::api::{ClusterView, JobState, JobView, NodeState};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome, signal, until, watch};

const EAST: [&str; 3] = ["nats-1", "coordinator-1", "node-1"];
const TRAIN: &str = r#"
    from=$(resumed)
    echo "$(cat secret) from $from"
    note "$NAME" "$GODWIT_NODE $from"
    save $((from + 1))
    gate "$NAME-again-$GODWIT_ATTEMPT"
    save $((from + 2))
    gate never"#;

impl Cluster {
    pub(crate) fn store_of(&self, region: &str) -> PathBuf {
        self.dir().join("stores").join(region)
    }

    /// The file keeps a write that is under way from making the folder again.
    pub(crate) fn destroy_store(&self, region: &str) {
        let store = self.store_of(region);
        until("the store is replaced", || {
            let _ = fs::rename(&store, self.scratch().join(uuid::Uuid::new_v4().to_string()));
            fs::write(&store, "")
        });
    }

    pub(crate) fn holds(&self, region: &str, text: &str) -> bool {
        let mut grep = Command::new("grep");
        Outcome::of(grep.args(["-rqF", text]).arg(self.store_of(region))).code == Some(0)
    }

    /// Its workdir and its output hold `NAME's secret`, which its spec does not.
    fn train(&self, name: &str, regions: &[&str]) -> String {
        self.write(&format!("work-{name}/secret"), format!("{name}'s secret"));
        self.submit(json!({
            "run": TRAIN,
            "env": {"NAME": name},
            "workdir": format!("work-{name}"),
            "placement": {"regions": regions},
            "checkpoint": {"every": "never", "keep": 1},
        }))
    }

    #[track_caller]
    pub(crate) fn copied(&self, job: &str, entry: &str, stores: &[&str]) -> JobView {
        let is_there = |job: &JobView| {
            job.checkpoints.iter().any(|it| it.entry == entry && it.stores == stores)
        };
        self.job_until(job, &format!("has {entry} in {stores:?}"), is_there)
    }
}

#[test]
fn the_first_region_goes_silent_and_comes_back_empty_and_then_another_dies() {
    let mut cluster = Cluster::start(
        "--coordinators 3 --nodes 3 --regions east,west,north --region-delay 80ms \
         --leader-region east --snapshot-bytes 4Ki",
    );
    let listed = fs::read(cluster.dir().join("processes.json")).unwrap();
    let listed: Vec<Value> = serde_json::from_slice(&listed).unwrap();
    let in_east = listed.iter().filter(|process| process["region"] == "east");
    assert_eq!(in_east.map(|process| &process["name"]).collect::<Vec<_>>(), EAST);

    for node in ["node-2", "node-3"] {
        cluster.ok(&["node", "drain", node]);
    }
    let free = cluster.train("free", &[]);
    let pair = cluster.train("pair", &["east", "west"]);
    let pinned = cluster.train("pinned", &["east"]);
    cluster.copied(&free, "step-1", &["east", "north"]);
    cluster.copied(&pair, "step-1", &["east", "west"]);
    cluster.copied(&pinned, "step-1", &["east"]);

    // West cannot take the next checkpoint of one job, so it keeps the last although `keep` is 1.
    let id = cluster.json::<ClusterView>(&["cluster", "status"]).id;
    let in_the_way = format!("{id}/checkpoints/default/{pair}/1-1-2");
    fs::write(cluster.store_of("west").join(in_the_way), "").unwrap();
    cluster.open_gate("pair-again-1");
    assert_eq!(cluster.copied(&pair, "step-2", &["east"]).checkpoints.len(), 2);
    for node in ["node-2", "node-3"] {
        cluster.ok(&["node", "uncordon", node]);
    }
    let log = cluster.store_of("west").join(format!("{id}/logs/default/{free}/1/0/0"));
    until("the output is in a second region", || fs::metadata(&log));
    let dir = cluster.dir();
    let file = cluster.ok(&[
        "access",
        "add",
        "node",
        "late",
        "--region",
        "north",
        "--dir",
        dir.to_str().unwrap(),
    ]);
    watch("east leads", || cluster.leader(), |leader| leader == "coordinator-1");

    EAST.iter().for_each(|name| signal(cluster.pid(name), Signal::STOP));
    cluster.destroy_store("east");
    let snapshots =
        |cluster: &Cluster| cluster.log("coordinator-3").matches("took a snapshot").count();
    let before = snapshots(&cluster);

    // By now the free job's checkpoint may be in both other regions, and so it may run in either.
    let resumed = cluster.notes("free", 2).remove(1);
    assert!(["node-2 1", "node-3 1"].contains(&resumed.as_str()), "{resumed}");
    assert_eq!(cluster.notes("pair", 2), ["node-1 0", "node-2 1"]);
    let shown = cluster.ok(&["status", &pair]);
    assert!(shown.contains("went back to checkpoint 1.1, as 1.2 was only in"), "{shown}");
    assert!(cluster.ok(&["checkpoints", &pinned]).contains("east (lost)"));
    assert_eq!(cluster.status(&pinned).state, JobState::Pending);
    let stores = if resumed == "node-2 1" { ["west", "north"] } else { ["north", "west"] };
    cluster.copied(&free, "step-2", &stores);
    assert!(cluster.ok(&["logs", &free, "--attempt", "1"]).contains("free's secret from 0"));
    cluster.ok(&["checkpoints", &free, "--download", "model"]);

    // The rest of the service: a new node, a new workdir, snapshots, and history.
    cluster.spawn(
        "late",
        cluster.command(&["agent", "--config", file.trim(), "--simulate-gpus", "1"]),
    );
    assert_eq!(cluster.node_becomes("late", NodeState::Ready).region, "north");
    cluster.write("fresh/greeting", "hello");
    let padding = "x".repeat(32 << 10);
    let fresh =
        cluster.submit(json!({"run": "cat greeting", "workdir": "fresh", "env": {"PAD": padding}}));
    cluster.succeeds(&fresh);
    assert_eq!(cluster.ok(&["logs", &fresh]), "hello");
    watch("there is a new snapshot", || snapshots(&cluster), |count| *count > before);
    let events = cluster.ok(&["events"]);
    assert!(events.contains("submitted") && events.contains("store_lost"), "{events}");

    // East is rebuilt with nothing in its store. Its own job fails, and does not start over.
    cluster.vanish("node-1");
    fs::remove_file(cluster.store_of("east")).unwrap();
    fs::create_dir(cluster.store_of("east")).unwrap();
    EAST[..2].iter().for_each(|name| signal(cluster.pid(name), Signal::CONT));
    cluster.restart("node-1");
    let reason = cluster.ends(&pinned, JobState::Failed).reason.unwrap();
    assert!(reason.contains("workdir is missing from the store"), "{reason}");
    assert_eq!(cluster.notes("pinned", 1).len(), 1);
    watch("east has the workdirs again", || cluster.holds("east", "pair's secret"), |it| *it);
    until("east has the history again", || {
        fs::metadata(cluster.store_of("east").join(format!("{id}/events")))
    });
    cluster.copied(&pair, "step-2", &["west", "east"]);
    for (region, job) in [("north", "pair"), ("north", "pinned"), ("west", "pinned")] {
        assert!(!cluster.holds(region, &format!("{job}'s secret")), "{job} is in {region}");
    }
    assert!(cluster.holds("north", "free's secret"));
    assert!(!cluster.store_of("north").join(format!("{id}/checkpoints/default/{pair}")).exists());

    ["nats-2", "coordinator-2"].iter().for_each(|name| cluster.kill(name));
    cluster.vanish("node-2");
    cluster.destroy_store("west");
    assert_eq!(cluster.notes("pair", 3)[2], "node-1 2");
}

/// A starved machine looks the same to Raft. Only heartbeats confirm a leader that writes nothing.
#[test]
fn a_leader_serves_although_every_heartbeat_is_answered_after_the_next_is_due() {
    let mut cluster =
        Cluster::start("--coordinators 3 --nodes 0 --regions a,b,c --region-delay 110ms");
    let names = ["coordinator-1", "coordinator-2", "coordinator-3"];
    names.iter().for_each(|name| cluster.kill(name));
    for name in names {
        let mut hasty = cluster.command_of(name);
        hasty.args(["--network", "lan"]);
        cluster.spawn(name, hasty);
    }
    let job = cluster.submit(json!({"run": "true"}));
    for _ in 0..5 {
        assert_eq!(cluster.status(&job).state, JobState::Pending);
    }
}

#[test]
fn regions_that_cannot_work_are_refused() {
    let cluster = Cluster::unstarted();
    for (flags, words) in [
        ("--regions a,b --region-delay 80ms", "three --regions"),
        ("--regions a,b,c --region-delay 1s", "at most 150ms"),
        ("--regions a,b,A", "twice"),
        ("--regions a,b,../c", "letters"),
    ] {
        Outcome::of(&mut cluster.dev_command(flags)).assert_error(2, &[words]);
    }
    for (flags, words) in [
        ("--nats a=localhost:1,localhost:2", "--nats: name a region for each"),
        ("--nats a=localhost:1 --coordinators b=x", "no server in b"),
        ("--nats a=localhost:1 --leader-region b", "no coordinator is in b"),
        ("--nats a=localhost:1 --nodes n", "a=n"),
    ] {
        let args: Vec<_> = "init site --store /s".split(' ').chain(flags.split(' ')).collect();
        cluster.run(&args).assert_error(2, &[words]);
    }
    let weak =
        cluster.run(&["init", "site", "--store", "/s", "--nats", "a=localhost:1,b=localhost:2"]);
    weak.assert_error(0, &["region a has 2 of the 3 coordinators", "no store of its own"]);
}
