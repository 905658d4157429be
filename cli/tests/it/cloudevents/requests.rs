//! What each kind of event does, once, and what a bad one does not.

use std::io::Write;
use std::net::TcpStream;
use std::time::SystemTime;

use godwit_events::Timestamp;
use godwit_events::api::{JobState, NodeState, Submitted};
use godwit_events::units::Span;
use serde_json::{Value, json};

use super::{Peer, event, lines, login_in, outcomes, waiting_job};
use crate::cluster::{Cluster, watch};

#[track_caller]
fn accepted(answer: Value) -> Value {
    assert_eq!(answer["type"], "godwit.v1.request.accepted", "{answer:#}");
    answer
}

#[track_caller]
fn rejected(answer: &Value, cause: &str, words: &str) {
    let data = &answer["data"];
    assert_eq!(answer["type"], "godwit.v1.request.rejected", "{answer:#}");
    assert!(data["cause"] == cause && data["reason"].to_string().contains(words), "{answer:#}");
}

#[test]
fn events_are_acted_on_once_and_each_tenant_is_told_its_own() {
    let cluster = Cluster::start("");
    let (red, blue) = (Peer::tenant(&cluster, "red"), Peer::tenant(&cluster, "blue"));
    let admin = Peer::admin(&cluster);
    repeats_change_nothing(&cluster, &red, &blue);
    malformed_ones_block_nothing(&cluster, &blue);
    only_an_admin_announces_a_reclaim(&cluster, &red, &admin);

    let all = admin.level(&cluster, "GODWIT_FEED");
    assert!(
        all.iter().map(|event| event["data"]["seq"].as_u64().unwrap()).eq(1..=all.len() as u64)
    );
    let own = red.level(&cluster, "GODWIT_FEED_red");
    let is_reds = |it: &&Value| {
        it["data"]["tenant"] == "red" || it["type"].as_str().unwrap().contains(".node.")
    };
    assert_eq!(Vec::from_iter(&own[1..]), Vec::from_iter(all.iter().filter(is_reds)));
    assert_eq!(admin.stream_when("GODWIT_FEED_red", |_| true), own);
    assert_eq!(red.stream_when("GODWIT_DEAD_red", |_| true), [""; 0]);
    admin.stream_when("GODWIT_DEAD_blue", |dead| !dead.is_empty());

    let after = |cursor: &str| cluster.run(&["events", "--json", "--after", cursor]);
    let third = all[2]["id"].as_str().unwrap();
    assert_eq!(lines(&after(third).stdout)[..all.len() - 3], all[3..]);
    assert!(cluster.ok(&["events", "--after", third]).trim_start().starts_with("4 "));
    after(&format!("{third}000")).assert_error(2, &["past the newest event"]);
    after(&third.replace("-1-", "-2-")).assert_error(2, &["is of epoch 2"]);
    after("00000000-1-3").assert_error(2, &["another cluster"]);
    after("yesterday").assert_error(2, &["is not a cursor"]);
}

fn repeats_change_nothing(cluster: &Cluster, red: &Peer, blue: &Peer) {
    let state = || cluster.json::<Value>(&["status", "held", "--tenant", "red"])["state"].clone();
    let early = event("early", "job.cancel", json!({"job": "held"}));
    let too_soon = red.ask(&early);
    rejected(&too_soon, "not_found", "held");

    let mut submit = event("one", "job.submit", waiting_job("held"));
    submit["tenant"] = "blue".into();
    let first = accepted(red.ask(&submit));
    assert_eq!(
        (&first["data"]["tenant"], &first["data"]["changed"]),
        (&"red".into(), &true.into())
    );
    let binary = [
        ("Ce-SpecVersion", "1.0"),
        ("ce-source", "%2Ftests"),
        ("ce-id", "one"),
        ("ce-type", "godwit.v1.job.submit"),
        ("ce-time", "2020-01-01T00:00:00+02:00"),
    ];
    assert_eq!(red.send("request", &binary, br#"{"gpus":64,"run":"true","name":"held"}"#), first);
    rejected(&red.ask(&event("one", "job.submit", waiting_job("other"))), "conflict", "new id");
    assert_ne!(accepted(blue.ask(&submit))["data"]["job"], first["data"]["job"]);
    let theirs = event("theirs", "job.cancel", json!({"job": first["data"]["job"]}));
    rejected(&blue.ask(&theirs), "not_found", "");

    let mut suspend = event("pause", "job.suspend", Value::Null);
    suspend["subject"] = format!("jobs/{}", first["data"]["job"]).into();
    let suspended = accepted(red.ask(&suspend));
    assert_eq!(state(), "suspended");
    accepted(red.ask(&event("go", "job.resume", json!({"jobs": ["held"]}))));
    assert_eq!([red.ask(&suspend), red.ask(&early)], [suspended, too_soon]);
    assert_eq!(state(), "pending");

    red.leave(&suspend);
    red.leave(&event("end", "job.cancel", json!({"key": "/tests one"})));
    let feed = red.stream_when("GODWIT_FEED_red", |feed| outcomes(feed).len() >= 6);
    let told =
        "early rejected, one accepted, one rejected, pause accepted, go accepted, end accepted";
    assert_eq!(outcomes(&feed).join(", "), told);
    assert_eq!(feed.iter().filter(|it| it["type"] == "godwit.v1.job.suspended").count(), 1);
    assert_eq!(state(), "cancelled");
}

fn malformed_ones_block_nothing(cluster: &Cluster, blue: &Peer) {
    let bad = [
        (b"\xff\xfe".to_vec(), "not JSON"),
        (b"[]".to_vec(), "batch"),
        (br#"{"specversion": "1.0", "source": "/tests"}"#.to_vec(), "id: a CloudEvent needs"),
        (event("verb", "job.explode", json!({})).to_string().into(), "is unknown"),
        (event("spec", "job.submit", json!({"run": "x", "gpu": 1})).to_string().into(), "gpus"),
    ];
    for (payload, _) in &bad {
        blue.send("inbox", &[], payload);
    }
    // No client library would write these headers, and Godwit's own cannot read them.
    let url = cluster.url_of("tenant", "blue");
    let (user, password, address) = login_in(&url);
    let login = json!({"user": user, "pass": password, "headers": true, "verbose": false});
    let send = |headers: &str| {
        let (size, subject) = (headers.len(), "godwit.v1.inbox.blue");
        format!("HPUB {subject} {size} {size}\r\n{headers}\r\n")
    };
    let garbled = send("NATS/1.0\r\nno colon\r\n\r\n");
    let mut raw = TcpStream::connect(address).unwrap();
    write!(raw, "CONNECT {login}\r\n{garbled}").unwrap();
    let dead = blue.stream_when("GODWIT_DEAD_blue", |dead| dead.len() > bad.len());
    let reasons = bad.iter().map(|(_, words)| *words).chain(["headers: "]);
    for (letter, words) in dead.iter().zip(reasons) {
        assert!(letter["data"]["reason"].to_string().contains(words), "{words}: {letter:#}");
    }
    assert_eq!([&dead[0]["data"]["payload_base64"], &dead[1]["data"]["payload"]], ["//4=", "[]"]);

    blue.leave(&event("good", "job.submit", waiting_job("behind")));
    let feed = blue.stream_when("GODWIT_FEED_blue", |feed| outcomes(feed).len() >= 5);
    assert_eq!(outcomes(&feed)[2..], ["verb rejected", "spec rejected", "good accepted"]);
    assert_eq!(blue.send("request", &[], b"")["type"], "godwit.v1.request.malformed");
}

fn only_an_admin_announces_a_reclaim(cluster: &Cluster, red: &Peer, admin: &Peer) {
    let notice = |id, made: Timestamp| {
        let mut notice = event(id, "node.reclaim", json!({"node": "node-1", "within": "1h"}));
        notice["time"] = json!(made);
        notice
    };
    let made = cluster.node_becomes("node-1", NodeState::Ready).joined_at;
    rejected(&red.ask(&notice("spot", made)), "forbidden", "only an admin");
    rejected(&admin.ask(&notice("old", made - Span(1))), "conflict", "earlier machine");
    assert!(Timestamp::from(SystemTime::now()) > made);
    admin.leave(&notice("spot", made));
    let node = cluster.node_becomes("node-1", NodeState::Reclaiming);
    assert_eq!(node.deadline, Some(made + Span::from_secs(3600)));

    cluster.ok(&["node", "uncordon", "node-1"]);
    assert_eq!(accepted(admin.ask(&notice("spot", made)))["data"]["node"], "node-1");
    assert_eq!(cluster.nodes()[0].state, NodeState::Ready);
}

#[test]
fn an_admin_may_send_one_event_for_each_of_two_tenants() {
    let cluster = Cluster::start("--nodes 1");
    let (mut admin, submit) = (Peer::admin(&cluster), event("1", "job.submit", waiting_job("it")));
    for (tenant, job) in [("red", 1), ("blue", 2), ("red", 1)] {
        admin = admin.acting_as(tenant);
        let data = &accepted(admin.ask(&submit))["data"];
        assert_eq!((&data["job"], &data["by"]), (&job.into(), &"admin:dev".into()));
        assert_eq!(cluster.json::<Value>(&["status", "it", "--tenant", tenant])["id"], job);
    }
}

#[test]
fn jetstreams_answers_to_one_tenant_make_no_dead_letters_for_another() {
    let cluster = Cluster::start("--nodes 1");
    let (red, blue) = (Peer::tenant(&cluster, "red"), Peer::tenant(&cluster, "blue"));
    let submit = event("1", "job.submit", waiting_job("it"));
    red.leave(&submit);
    red.stream_when("GODWIT_FEED_red", |feed| !outcomes(feed).is_empty());
    let api = |verb: &str, reader: &str| format!("$JS.API.{verb}.GODWIT_FEED_red{reader}");
    let make = |name: &str, mut config: Value| {
        (config["durable_name"], config["ack_policy"]) = (name.into(), "explicit".into());
        let wanted = json!({"stream_name": "GODWIT_FEED_red", "config": config}).to_string();
        let made =
            red.nats.request(api("CONSUMER.DURABLE.CREATE", &format!(".{name}")), wanted.into());
        let made: Value =
            serde_json::from_slice(&red.runtime.block_on(made).unwrap().payload).unwrap();
        assert!(made["error"].is_null(), "{made}");
    };
    for way in ["inbox", "request"] {
        let target = format!("godwit.v1.{way}.blue");
        make(way, json!({}));
        make(&format!("push-{way}"), json!({"deliver_subject": target}));
        let pull = api("CONSUMER.MSG.NEXT", &format!(".{way}"));
        for (subject, payload) in [
            ("godwit.v1.inbox.red".into(), submit.to_string()),
            (api("STREAM.INFO", ""), String::new()),
            (api("CONSUMER.INFO", ".none"), String::new()),
            (pull, json!({"batch": 100, "no_wait": true}).to_string()),
            (format!("$JS.ACK.GODWIT_FEED_red.{way}.1.1.1.1.1"), "+ACK".into()),
        ] {
            red.post(&subject, Some(&target), payload);
        }
    }

    // JetStream has answered all that by the time it has answered these, on the same connection.
    red.leave(&submit);
    red.level(&cluster, "GODWIT_FEED_red");
    blue.send("request", &[], b"asked");
    blue.send("inbox", &[], b"left");
    let is_own =
        |letter: &&Value| ["asked", "left"].iter().any(|it| letter["data"]["payload"] == *it);
    let dead = blue.stream_when("GODWIT_DEAD_blue", |dead| dead.iter().filter(is_own).count() == 2);
    assert_eq!(dead.len(), 2, "{dead:#?}");
    let admin = Peer::admin(&cluster);
    admin.send("request", &[], b"asked");
    let dead = admin.stream_when("GODWIT_DEAD", |dead| dead.iter().any(|it| is_own(&it)));
    assert_eq!(dead.len(), 1, "{dead:#?}");
    watch("the inbox is empty", || admin.info("GODWIT_INBOX").unwrap().state.messages, |n| *n == 0);
}

#[test]
fn a_retry_attaches_unless_it_asks_to_rerun_what_failed() {
    let cluster = Cluster::start("");
    let job = |run: &str| {
        let run = format!(". \"$SCRATCH/job.sh\"\n{run}");
        json!({"run": run, "env": {"SCRATCH": cluster.scratch()}, "checkpoint": {}}).to_string()
    };
    cluster.write("job.json", job("save 1; gate go; [ -n \"$GODWIT_RESUME_FROM\" ]"));
    let submit = ["submit", "job.json", "--key", "task"];
    let retry = |flags: &[&str]| {
        let job: Submitted = cluster.json(&[&submit, flags].concat());
        (job.id.to_string(), job.existing)
    };
    let (first, _) = retry(&["--rerun-failed"]);
    assert_eq!(retry(&["--rerun-failed"]), (first.clone(), true));
    cluster.committed(&first, "step-1");
    let resuming = ["--rerun-failed", "--resume-from", &first];
    cluster.run(&[&submit[..], &resuming].concat()).assert_error(2, &["key: ", "resume_from"]);

    cluster.open_gate("go");
    cluster.ends(&first, JobState::Failed);
    assert_eq!(retry(&[]), (first.clone(), true));
    let (second, existing) = retry(&resuming);
    assert!(second != first && !existing);
    cluster.succeeds(&second);
    assert_eq!(retry(&resuming), (second, true));
    cluster.run(&submit).assert_error(2, &["resume_from"]);
}
