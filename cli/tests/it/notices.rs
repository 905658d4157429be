//! Notices that an agent hears for itself: from a simulated cloud, a file, or its host.

pub(crate) mod cloud;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use godwit_events::api::{AttemptState, EventView, JobState, NodeState};
use rustix::process::Signal;
use serde_json::{Value, json};

use self::cloud::{Cloud, Mood, http};
use crate::cluster::{Cluster, signal, watch};

const SPOT: &str = "spot";
const TERMINATE: &str = r#"{"action": "terminate", "time": "2017-09-18T08:21:40Z"}"#;

impl Cluster {
    /// Puts a script of this name in `bin`.
    pub(crate) fn stand_in(&self, program: &str, script: &str) {
        let path = self.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    /// The agent of the node `spot`, whose systemd is a stand-in that reads the file `system`.
    fn spot_agent(&self, flags: &str) -> Command {
        self.stand_in("systemctl", &format!("cat {}/system", self.scratch().display()));
        let mut agent = self.command(&["agent", "--name", SPOT, "--simulate-gpus", "2"]);
        agent.arg("--jobs-as-agent").arg("--data-dir").arg(self.dir().join("nodes/spot"));
        let path = format!("{}/bin:{}", self.scratch().display(), std::env::var("PATH").unwrap());
        agent.args(flags.split_whitespace()).env("PATH", path);
        agent.env("GODWIT_NATS", self.url_of("node", SPOT));
        agent
    }

    fn start_spot(&mut self, flags: &str) {
        self.spawn(SPOT, self.spot_agent(flags));
    }

    /// A cluster of `node-1` and a `spot` that listens to this cloud.
    fn on(provider: &str, cloud: &Cloud) -> Self {
        let mut cluster = Self::start("--nodes 1");
        let flags = format!("--spot-provider {provider} --metadata-address {}", cloud.address);
        cluster.start_spot(&flags);
        cluster.node_becomes(SPOT, NodeState::Ready);
        cluster
    }

    /// Starts a job on `spot` that notes its `stop` file, saves step 7, and ends in its next attempt.
    fn saver(&self) -> String {
        let job =
            self.submit(json!({"checkpoint": true, "placement": {"spot": "prefer"}, "run": r#"
            note resumed $(resumed)
            if [ $GODWIT_ATTEMPT != 1 ]; then exit 0; fi
            await_stop
            note stop $(cat "$GODWIT_CONTROL_DIR/stop")
            save 7
            exit 1"#}));
        assert_eq!(self.running(&job, 1), [SPOT]);
        job
    }

    /// Checks that the saver lost nothing, and gives the seconds that it was told it had.
    #[track_caller]
    fn carries_on(&self, job: &str) -> u64 {
        let done = self.succeeds(job);
        assert_eq!((done.interruptions, done.failures), (1, 0));
        assert_eq!(self.notes("resumed", 2), ["0", "7"]);
        let stop: Value = serde_json::from_str(&self.notes("stop", 1)[0]).unwrap();
        assert_eq!(stop["reason"], "notice");
        stop["seconds_left"].as_u64().unwrap()
    }

    /// Waits for this many notices, and gives the source of each.
    #[track_caller]
    fn sources(&self, count: usize) -> Vec<String> {
        let sources = || {
            let printed = self.ok(&["events", "--raw"]);
            let values = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
            let values =
                values.map(Result::unwrap).flat_map(|v| v.as_array().cloned().unwrap_or(vec![v]));
            let events = values.map(|value| serde_json::from_value::<EventView>(value).unwrap());
            let notices = events.filter(|event| event.kind == "node_noticed");
            notices.map(|event| event.data["source"].as_str().unwrap().into()).collect::<Vec<_>>()
        };
        watch("the notices are logged", sources, |sources| sources.len() >= count)
    }

    #[track_caller]
    fn logs(&self, text: &str) {
        watch(&format!("the agent logs {text:?}"), || self.log(SPOT), |log| log.contains(text));
    }
}

#[test]
fn aws_advice_asks_for_a_save_and_its_notice_moves_the_job_whatever_the_nodes_clock() {
    let cloud = Cloud::start();
    let cluster = Cluster::on("aws", &cloud);
    let job = cluster.saver();
    let eager = cluster.submit(json!({"checkpoint": true, "placement": {"spot": "only"},
        "run": r#"await "$GODWIT_CONTROL_DIR/save"; note asked"#}));
    cluster.running(&eager, 1);
    cloud.has_told("instance-action");
    assert_eq!(cloud.asked("PUT /latest/api/token"), 3, "one for each thing that it watches");

    cloud.set("rebalance", r#"{"noticeTime": "2017-09-18T08:20:00Z"}"#);
    cluster.node_becomes(SPOT, NodeState::AtRisk);
    cluster.notes("asked", 1);
    assert_eq!(cluster.status(&job).attempts[0].state, AttemptState::Running);

    cloud.expire_tokens();
    cloud.set("instance-action", TERMINATE);
    assert!((60..=100).contains(&cluster.carries_on(&job)));
    assert_eq!(cluster.status(&job).attempts[1].members[0].node.as_str(), "node-1");
    assert_eq!(cluster.sources(1)[0], "aws spot notice (terminate)");

    // The advice still stands, and must not hide that the notice is off.
    cloud.unset("instance-action");
    cluster.node_becomes(SPOT, NodeState::AtRisk);
}

#[test]
fn aws_hibernation_and_near_maintenance_are_notices_until_they_are_over() {
    let cloud = Cloud::start();
    let cluster = Cluster::on("AWS", &cloud);
    let event = |code, state, time| json!({"Code": code, "State": state, "NotBefore": time});
    let (near, far) = ("18 Sep 2017 08:50:00 GMT", "28 Sep 2017 08:50:00 GMT");
    let harmless = [
        event("instance-stop", "canceled", near),
        event("instance-reboot", "completed", near),
        event("instance-retirement", "active", far),
    ];
    cloud.set("scheduled", json!(harmless));
    cloud.has_told("maintenance/scheduled");

    cloud.set("instance-action", r#"{"action": "hibernate", "time": "2017-09-18T08:22:00Z"}"#);
    cluster.logs("goes in 10s");
    cluster.sources(1);
    cloud.unset("instance-action");
    cluster.node_becomes(SPOT, NodeState::Ready);

    cloud.set("scheduled", json!([event("system-reboot", "active", near)]));
    cluster.logs("goes in 30m");
    let expected = ["aws spot notice (hibernate)", "aws scheduled event (system-reboot)"];
    assert_eq!(cluster.sources(2), expected);
}

#[test]
fn gcp_is_long_polled_for_maintenance_and_preemption() {
    let cloud = Cloud::start();
    let cluster = Cluster::on("gcp --notice-period 90s --spot false", &cloud);
    assert!(!cluster.node_becomes(SPOT, NodeState::Ready).spot);
    cloud.set("maintenance-event", "MIGRATE_ON_HOST_MAINTENANCE");
    cloud.has_told("maintenance-event?wait_for_change=true&last_etag=");
    assert_eq!(cluster.sources(0), [""; 0]);
    cloud.set("maintenance-event", "TERMINATE_ON_HOST_MAINTENANCE");
    cluster.node_becomes(SPOT, NodeState::Reclaiming);
    cloud.set("maintenance-event", "NONE");
    cluster.node_becomes(SPOT, NodeState::Ready);

    cluster.ok(&["node", "drain", "node-1"]);
    let job = cluster.saver();
    cluster.ok(&["node", "uncordon", "node-1"]);
    cloud.set("preempted", "TRUE");
    assert!((50..=90).contains(&cluster.carries_on(&job)));
    assert_eq!(cluster.sources(2), ["gcp host maintenance", "gcp preemption"]);
    assert!(cloud.asked("preempted?wait_for_change") > 0);
}

#[test]
fn azure_is_waited_for_and_only_this_machines_near_events_count() {
    let cloud = Cloud::start();
    cloud.set_mood(Mood::Hanging);
    let cluster = Cluster::on("azure", &cloud);
    let job = cluster.saver();
    // A second agent shows when the time that any other request gets has run out.
    let mut other = Cluster::unstarted();
    let mut timer = other.command(&["agent", "--data-dir", "data", "--simulate-gpus", "1"]);
    timer.args(["--nats", &cloud.address, "--spot-provider", "gcp", "--shutdown-grace", "0s"]);
    timer.args(["--metadata-address", &cloud.address, "--jobs-as-agent"]);
    other.spawn(SPOT, timer);
    other.logs("no answer in");
    drop(other);
    assert_eq!(cloud.asked("scheduledevents"), 1);

    let event = |kind, machine, status, time| {
        json!({"EventId": "e", "EventType": kind, "ResourceType": "VirtualMachine",
            "Resources": [machine], "EventStatus": status, "NotBefore": time})
    };
    let list = |events: &[Value]| cloud.set("scheduledevents", json!({"Events": events}));
    let (near, far) = ("Mon, 18 Sep 2017 08:21:30 GMT", "Mon, 25 Sep 2017 08:20:00 GMT");
    list(&[
        event("Preempt", "Pool_10", "Scheduled", near),
        event("Freeze", "Pool_1", "Started", ""),
        event("Redeploy", "Pool_1", "Scheduled", far),
    ]);
    cloud.set_mood(Mood::Honest);
    cloud.has_told("scheduledevents");
    assert_eq!(cluster.sources(0), [""; 0]);

    list(&[event("Preempt", "_pool_1", "Scheduled", near)]);
    assert!((50..=90).contains(&cluster.carries_on(&job)));
    list(&[]);
    cluster.node_becomes(SPOT, NodeState::Ready);
    list(&[event("Reboot", "Pool_1", "Started", "")]);
    cluster.logs("goes in 10s: azure scheduled event (Reboot)");
    assert_eq!(cloud.asked("POST"), 0);
}

#[test]
fn a_server_that_errs_hangs_or_talks_rubbish_neither_gives_a_notice_nor_withdraws_one() {
    let (cloud, elsewhere) = (Cloud::start(), Cloud::start());
    let mut cluster = Cluster::start("--nodes 0");
    let flags = format!("--spot-provider aws --metadata-address http://{}/", cloud.address);
    let mut agent = cluster.spot_agent(&flags);
    let elsewhere_url = format!("http://{}", elsewhere.address);
    agent.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &elsewhere_url)));
    cluster.spawn(SPOT, agent);
    cluster.node_becomes(SPOT, NodeState::Ready);

    let redirect = http(307, &format!("Location: {elsewhere_url}/latest/api/token\r\n"), "");
    for rubbish in [redirect, http(200, "", "<html>"), "\0\0\0".into()] {
        cloud.set_mood(Mood::Says(rubbish));
        cloud.has_told("/latest/");
        cloud.has_told("/latest/");
    }
    assert_eq!(cluster.sources(0), [""; 0]);

    cloud.set_mood(Mood::Honest);
    cloud.set("instance-action", TERMINATE);
    cluster.node_becomes(SPOT, NodeState::Reclaiming);
    cloud.set_mood(Mood::Says(http(503, "", "")));
    cluster.logs("503");
    cloud.set_mood(Mood::Hanging);
    cluster.logs("no answer in");
    cluster.node_becomes(SPOT, NodeState::Reclaiming);
    assert_eq!((cluster.sources(1).len(), elsewhere.asked("")), (1, 0));
}

#[test]
fn a_job_is_stopped_without_a_leader_and_is_not_blamed_even_if_the_notice_is_over_by_then() {
    const FLAGS: &str = "--spot --notice-file notice";
    for is_over in [false, true] {
        let mut cluster = Cluster::start("--nodes 1");
        cluster.start_spot(FLAGS);
        cluster.node_becomes(SPOT, NodeState::Ready);
        let job = cluster.saver();
        let leader = cluster.leader();
        cluster.kill(&leader);
        // So that it knows the job only from its own disk.
        cluster.kill(SPOT);
        cluster.start_spot(FLAGS);

        let file = cluster.write("notice", "100s\n");
        cluster.logs("exited with status 1");
        if is_over {
            fs::remove_file(file).unwrap();
            cluster.logs("over: the notice file");
        }
        cluster.restart(&leader);
        assert!((60..=100).contains(&cluster.carries_on(&job)));
        assert_eq!(cluster.sources(0).len(), usize::from(!is_over));
    }
}

#[test]
fn a_restart_of_the_agent_leaves_jobs_alone_and_a_shutdown_of_the_host_moves_them() {
    const FLAGS: &str = "--spot --shutdown-grace 100s";
    let mut cluster = Cluster::start("--nodes 1");
    cluster.start_spot(FLAGS);
    cluster.node_becomes(SPOT, NodeState::Ready);
    let saver = cluster.saver();
    let plain = cluster.submit(json!({"placement": {"spot": "prefer"},
        "run": "[ $GODWIT_ATTEMPT != 1 ] || gate never"}));
    assert_eq!(cluster.running(&plain, 1), [SPOT]);

    cluster.write("system", "running\n");
    assert!(cluster.stop(SPOT, Signal::TERM).success());
    cluster.start_spot(FLAGS);
    watch("it joins again", || cluster.log(SPOT).matches("joined").count(), |joins| *joins == 2);
    assert!(!cluster.scratch().join("stop").exists());
    assert_eq!([&saver, &plain].map(|job| cluster.status(job).attempts.len()), [1, 1]);

    cluster.write("system", "stopping\n");
    signal(cluster.pid(SPOT), Signal::TERM);
    assert!((60..=100).contains(&cluster.carries_on(&saver)));
    assert_eq!(cluster.ends(&plain, JobState::Succeeded).failures, 0);
    crate::cluster::await_death(cluster.pid(SPOT));
    assert_eq!(cluster.sources(1), ["the host is shutting down"]);
}

#[test]
fn a_bad_notice_setting_says_how_to_mend_it() {
    let cluster = Cluster::unstarted();
    // The data folder cannot exist, so no mistake here could start an agent.
    let cases: [(&str, &[&str]); 4] = [
        ("--spot-provider oracle", &["--spot-provider:", "notice_file"]),
        ("--metadata-address 127.0.0.1:1", &["metadata_address:", "spot_provider"]),
        ("--metadata-address https://127.0.0.1:1", &["plain HTTP"]),
        ("--notice-period 0s", &["--notice-period:", "cannot be 0"]),
    ];
    for (flags, words) in cases {
        let mut args = vec!["agent", "--data-dir", "/dev/null/data", "--nats", "127.0.0.1:1"];
        args.extend(flags.split(' '));
        cluster.run(&args).assert_error(2, words);
    }
}
