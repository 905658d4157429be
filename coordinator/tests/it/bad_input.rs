//! Bad messages and bad settings are refused by name, and stop nothing else.

use std::future::pending;

use godwit_coordinator::Config;
use godwit_events::api::{ApiError, ClusterStatus, ErrorCode, Reply};
use godwit_events::limits::{MAX_KEY_BYTES, MAX_REQUEST_BYTES};
use godwit_events::{codec, subjects};
use serde_json::{Value, json};

use crate::cluster::{Cluster, PATIENCE, eventually};

async fn send(cluster: &Cluster, subject: &str, payload: &str) -> Result<Value, ApiError> {
    let (subject, payload) = (format!("godwit.v1.{subject}"), payload.to_owned());
    let answer = eventually(async || {
        let answer = cluster.bus.request(subject.clone(), payload.clone().into(), PATIENCE).await;
        let answer = Result::from(codec::from_json::<Reply<Value>>(&answer.ok()?).unwrap());
        Some(answer).filter(|answer| !matches!(answer, Err(e) if e.code == ErrorCode::Unavailable))
    });
    answer.await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_message_is_refused_by_field() {
    let cluster = Cluster::of(1).await;
    let long_key = json!({"spec": {"run": "true"}, "key": "k".repeat(MAX_KEY_BYTES + 1)});
    let cases = [
        ("api.default.submit", "{\"spec\": ".into(), "EOF"),
        ("api.default.submit", "[".repeat(100_000), "levels deep"),
        ("api.default.submit", "x".repeat(MAX_REQUEST_BYTES + 1), "payload: "),
        ("api.default.submit", String::new(), "spec"),
        ("api.default.submit", r#"{"spec": {"run": "true", "gpus": "lots"}}"#.into(), "gpus: "),
        ("api.default.submit", long_key.to_string(), "key: "),
        ("api.default.cancel", r#"{"key": ""}"#.into(), "key: "),
        ("api.default.status", r#"{"job": 1, "wiat": "1s"}"#.into(), "wiat"),
        ("api.default.events", r#"{"limit": 0}"#.into(), "limit: "),
        ("admin.o/ps.default.nodes", "{}".into(), "admin: "),
        ("admin.ops.default.node-drain", r#"{"node": "a.b"}"#.into(), "node: "),
        ("api.default.launch", "{}".into(), "operation: "),
        ("api.d\u{e9}faut.nodes", "{}".into(), "tenant: "),
        ("node.node-1.join", r#"{"incarnation": 3}"#.into(), "incarnation: "),
        ("node.node-1.report", "\u{0}".into(), "expected value"),
        ("node.node-1.wave", "{}".into(), "operation: "),
        ("node.no/de.join", "{}".into(), "node: "),
    ];
    for (subject, payload, expected) in cases {
        let error = send(&cluster, subject, &payload).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::Invalid, "{subject}: {error}");
        assert!(error.to_string().contains(expected), "{subject}: {error}");
        // Nor does it matter if nobody waits for the answer.
        cluster.bus.publish(format!("godwit.v1.{subject}"), payload.into()).await.unwrap();
    }
    let raft = subjects::raft(&"c1".parse().unwrap());
    let answer = cluster.bus.request(raft, "nonsense".into(), PATIENCE).await.unwrap();
    assert!(codec::decode::<Result<(), String>>(&answer).unwrap().is_err());

    let far = json!({"after": u64::MAX}).to_string();
    assert_eq!(send(&cluster, "api.default.events", &far).await.unwrap()["events"], json!([]));
    assert_eq!(send(&cluster, "api.default.nodes", "").await, Ok(json!([])));
    cluster.submit("fine").await;
    assert_eq!(cluster.job_names().await, ["fine"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_goes_only_to_its_callers_inbox() {
    let cluster = Cluster::of(1).await;
    let nats = async_nats::connect(cluster.bus.servers().to_string()).await.unwrap();
    let mut answers = nats.subscribe("*.*.*.answer").await.unwrap();
    for reply in ["a.b.c.answer", "_INBOX.tenant.default2.answer", "_INBOX.tenant.default.answer"] {
        // Unknown operations are refused in the order in which they come.
        nats.publish_with_reply("godwit.v1.api.default.launch", reply, "".into()).await.unwrap();
    }
    let first = futures_util::StreamExt::next(&mut answers).await.unwrap();
    assert_eq!(first.subject.as_str(), "_INBOX.tenant.default.answer");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_name_or_member_list_is_refused_at_the_start() {
    let mut cluster = Cluster::of(1).await;
    cluster.stop("c1").await;
    let cases = [
        ("c1", "c1,c2", "1, 3 or 5"),
        ("c1", "c1,c2,c1", "c1 is listed twice"),
        ("c1", "c2", "does not include this coordinator"),
        ("c2", "c2", "it belongs to coordinator c1"),
    ];
    for (name, members, expected) in cases {
        let members = members.split(',').map(|name| name.parse().unwrap()).collect();
        let config =
            Config { name: name.parse().unwrap(), members, ..cluster.configs["c1"].clone() };
        let error = godwit_coordinator::run(config, pending()).await.unwrap_err();
        assert!(format!("{error:#}").contains(expected), "{error:#}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn coordinators_that_disagree_on_the_members_form_no_cluster() {
    let mut cluster = Cluster::of(3).await;
    let old = cluster.ask(ClusterStatus {}).await.id;
    for name in ["c1", "c2", "c3"] {
        cluster.stop(name).await;
        std::fs::remove_dir_all(cluster.data_dir(name)).unwrap();
    }
    cluster.configs.get_mut("c3").unwrap().members[1] = "stranger".parse().unwrap();
    ["c1", "c2", "c3"].into_iter().for_each(|name| cluster.start(name));
    let patience = std::time::Duration::from_secs(3);
    let hasty = godwit_bus::Client::new(cluster.bus.clone(), Default::default(), patience);
    assert!(hasty.call(&ClusterStatus {}).await.is_err());

    cluster.stop("c3").await;
    cluster.configs.get_mut("c3").unwrap().members[1] = "c2".parse().unwrap();
    cluster.start("c3");
    cluster.until_caught_up("c3").await;
    assert_ne!(cluster.ask(ClusterStatus {}).await.id, old);
}
