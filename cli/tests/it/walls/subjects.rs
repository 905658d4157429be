//! What the NATS server lets each login do, and where replies go.

use async_nats::Subscriber;
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::timeout;

use super::site::Site;
use crate::cluster::PATIENCE;

const LOGINS: [&str; 6] =
    ["tenants/red", "tenants/blue", "admins/ops", "agents/n1", "agents/n2", "coordinators/a"];

#[tokio::test]
async fn each_subject_is_open_to_its_own_logins_and_to_no_other() {
    let mut site = Site::written(1, &[]);
    site.start_nats("nats");
    let publishers = [
        ("godwit.v1.api.red.submit", "red a"),
        ("godwit.v1.api.blue.cancel", "blue a"),
        ("godwit.v1.admin.ops.red.node-drain", "ops a"),
        ("godwit.v1.admin.red.red.node-drain", "a"),
        ("godwit.v1.node.n1.join", "n1"),
        ("godwit.v1.node.n2.report", "n2"),
        ("godwit.v1.agent.n1.command", "a"),
        ("godwit.v1.agent.n1.output", "a"),
        ("godwit.v1.agent.n1.exec", "a"),
        ("godwit.v1.node.n1.exec", "n1"),
        ("godwit.v1.raft.a", "a"),
        ("_INBOX.tenant.red.x.1", "a"),
        ("_INBOX.node.n1.x.1", "a"),
        ("_INBOX.coordinator.x.1", "a"),
        ("_INBOX.coordinator.x.1.n1", "n1 a"),
        ("godwit.v1.inbox.red", "red"),
        ("godwit.v1.request.blue", "blue"),
        ("godwit.v1.inbox.red.ops", "ops"),
        ("godwit.v1.request.red.red", ""),
        ("godwit.v1.feed.red.job.failed", ""),
        ("godwit.v1.dead.red", "a"),
        ("$JS.API.CONSUMER.CREATE.GODWIT_FEED_red", "red ops a"),
        ("$JS.API.CONSUMER.CREATE.GODWIT_FEED_blue.GODWIT_FEED_red.x", "blue ops a"),
        ("$JS.API.CONSUMER.MSG.NEXT.GODWIT_DEAD_blue.x", "blue ops a"),
        ("$JS.API.CONSUMER.DURABLE.CREATE.GODWIT_FEED.x", "ops a"),
        ("$JS.API.STREAM.INFO.GODWIT_INBOX", "ops a"),
        ("$JS.API.STREAM.NAMES", "ops a"),
        ("$JS.API.STREAM.MSG.GET.GODWIT_INBOX", "a"),
        ("$JS.API.STREAM.PURGE.GODWIT_FEED_red", "a"),
        ("$SYS.REQ.SERVER.PING", ""),
    ];
    let subscribers = [
        ("_INBOX.tenant.red.>", "red a"),
        ("_INBOX.tenant.blue.x.1", "blue a"),
        ("_INBOX.admin.ops.>", "ops a"),
        ("_INBOX.node.n1.>", "n1"),
        ("_INBOX.coordinator.>", "a"),
        ("godwit.v1.agent.n1.command", "n1"),
        ("godwit.v1.agent.n2.output", "n2"),
        ("godwit.v1.agent.n2.exec", "n2"),
        ("godwit.v1.node.n1.exec", "a"),
        ("godwit.v1.api.red.submit", "a"),
        ("godwit.v1.admin.ops.red.submit", "a"),
        ("godwit.v1.node.n1.report", "a"),
        ("godwit.v1.raft.a", "a"),
        ("godwit.v1.dead.red", "red ops"),
        ("godwit.v1.request.red", "a"),
        ("godwit.v1.inbox.red", ""),
        ("godwit.v1.fill.>", ""),
        ("godwit.v1.agent.*.command", ""),
        ("_INBOX.tenant.*.>", "a"),
        ("_INBOX.>", ""),
        (">", ""),
    ];
    for login in LOGINS {
        let mut client = site.connect(&format!("{login}.toml")).await;
        let is_among =
            |names: &str| names.split(' ').any(|name| login.ends_with(&format!("/{name}")));
        for (subject, who) in publishers {
            assert_eq!(client.may_publish(subject).await, is_among(who), "{login} to {subject}");
        }
        for (subject, who) in subscribers {
            assert_eq!(client.may_subscribe(subject).await, is_among(who), "{login} on {subject}");
        }
    }
}

async fn first_subject(messages: &mut Subscriber) -> String {
    timeout(PATIENCE, messages.next()).await.unwrap().unwrap().subject.to_string()
}

#[tokio::test]
async fn a_coordinator_replies_only_in_the_senders_own_inbox() {
    let site = Site::start();
    // Each of these is refused as an unknown operation, in the order in which it came.
    let askers = [
        ("tenants/red.toml", "godwit.v1.api.red.unknown", "_INBOX.tenant.red"),
        ("admins/ops.toml", "godwit.v1.admin.ops.blue.unknown", "_INBOX.admin.ops"),
        ("agents/n1.toml", "godwit.v1.node.n1.unknown", "_INBOX.node.n1"),
    ];
    let targets = [
        ("tenants/blue.toml", "_INBOX.tenant.blue.x"),
        ("agents/n2.toml", "godwit.v1.agent.n2.command"),
        ("coordinators/a.toml", "_INBOX.coordinator.x"),
    ];
    let mut coordinator = site.connect("coordinators/a.toml").await;
    for (file, subject, inbox) in askers {
        let asker = site.connect(file).await;
        for (file, reply) in targets {
            let mut target = site.connect(file).await;
            let mut heard = target.nats.subscribe(reply).await.unwrap();
            assert!(target.all_was_allowed().await);

            asker.nats.publish_with_reply(subject, reply, "".into()).await.unwrap();
            assert_eq!(asker.ask(subject, inbox, json!({})).await["error"]["field"], "operation");
            coordinator.nats.publish(reply, "control".into()).await.unwrap();
            assert!(coordinator.all_was_allowed().await);
            let first = timeout(PATIENCE, heard.next()).await.unwrap().unwrap();
            assert_eq!(first.payload, "control", "{subject} aimed at {reply}");
        }
    }
}

#[tokio::test]
async fn an_agent_replies_only_to_the_coordinators() {
    let mut site = Site::start();
    site.start_agent("n1");
    let coordinator = site.connect("coordinators/a.toml").await;
    let (astray, proper) = ("godwit.v1.node.n1.astray", "_INBOX.coordinator.x.1.n1");
    let mut reports = coordinator.nats.subscribe("godwit.v1.node.n1.*").await.unwrap();
    let mut replies = coordinator.nats.subscribe(proper).await.unwrap();
    for reply in [astray, proper] {
        let asked =
            coordinator.nats.publish_with_reply("godwit.v1.agent.n1.output", reply, "".into());
        asked.await.unwrap();
    }
    assert_eq!(first_subject(&mut replies).await, proper);
    // The second report from now was certainly sent after both answers would have been.
    for _ in 0..2 {
        assert_eq!(first_subject(&mut reports).await, "godwit.v1.node.n1.report");
    }
}

#[test]
fn an_agent_cannot_start_under_anothers_name() {
    let mut site = Site::start();
    let file = site.file("agents/n1.toml");
    let flags = ["agent", "--simulate-gpus=1", "--name=n2", "--config", file.to_str().unwrap()];
    site.cluster.run(&flags).assert_error(2, &["node.n1", "needs node.n2"]);
    site.start_agent("n1");
    assert_eq!(site.cluster.nodes().len(), 1);
}
