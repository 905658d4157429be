//! CloudEvents whose senders wait.

use futures_util::StreamExt;
use godwit_bus::{Senders, StreamSettings, Streams};

use crate::nats::Nats;
use crate::server::eventually;

#[tokio::test]
async fn an_admins_request_does_not_queue_behind_the_tenants() {
    let nats = Nats::start("").await;
    let servers = nats.url.parse().unwrap();
    let leader = Streams::connect(&servers, "leader", StreamSettings::default()).await.unwrap();
    let mut tenants = leader.requests(Senders::Tenants).await.unwrap();
    let mut admins = leader.requests(Senders::Admins).await.unwrap();
    // JetStream is off, and the refusal shows that NATS has seen both subscriptions.
    leader.tenants().await.unwrap_err();

    let sender = async_nats::connect(&nats.url).await.unwrap();
    let subject = |from| format!("godwit.v1.request.{from}");
    for from in ["red"; 100].into_iter().chain(["red.ops", "blue"]) {
        sender.publish(subject(from), "{}".into()).await.unwrap();
    }
    assert_eq!(eventually(admins.next()).await.unwrap().subject, subject("red.ops"));
    assert_eq!(
        eventually(tenants.by_ref().skip(100).next()).await.unwrap().subject,
        subject("blue")
    );
}
