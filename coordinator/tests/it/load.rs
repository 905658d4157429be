//! More at once than the leader can hold.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use godwit_events::api::{
    Cancel, ClusterStatus, ErrorCode, JobState, JobView, Moment, Operation, ReadEvents, Reply,
    Selection, Status, Submit,
};
use godwit_events::units::Span;
use godwit_events::{TenantName, codec, subjects};
use serde_json::json;

use crate::cluster::{Cluster, PATIENCE, events, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_that_floods_is_told_to_try_again_while_another_is_served() {
    let cluster = Cluster::of(1).await;
    let job = cluster.submit("wanted").await;
    let status = Status { job: job.into(), newer_than: None, wait: Span::ZERO };
    let (subject, request) =
        (subjects::api(&TenantName::default(), Status::NAME), codec::to_json(&status));
    let ask = || cluster.bus.request(subject.clone(), request.clone().into(), PATIENCE);

    // It asks faster with every answer, until it is refused.
    let mut flood: FuturesUnordered<_> = (0..2_000).map(|_| ask()).collect();
    let refusal = loop {
        match codec::from_json(&flood.next().await.unwrap().unwrap()).unwrap() {
            Reply::<JobView>::Ok(_) => flood.extend([ask(), ask()]),
            Reply::Error(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.code, ErrorCode::Unavailable);
    assert!(refusal.message.contains("try again"), "{refusal}");

    // The flood shares this connection, and a request that is left unpolled would block it.
    let (other, submit) = (cluster.client_of("other"), Submit::new(json!({"run": "true"})));
    let (_, submitted) = tokio::join!(flood.by_ref().count(), other.call(&submit));
    let (id, other) = (submitted.unwrap().id, "other".parse().unwrap());

    // One try, which a client would repeat if it were refused.
    let own = codec::to_json(&Status { job: id.into(), ..status });
    flood.extend((0..4_000).map(|_| ask()));
    let once = cluster.bus.request(subjects::api(&other, Status::NAME), own.into(), PATIENCE);
    let (_, answer) = tokio::join!(biased; flood.count(), once);
    let answer: Reply<JobView> = codec::from_json(&answer.unwrap()).unwrap();
    assert_eq!(Result::from(answer).unwrap().state, JobState::Pending);
}

#[tokio::test(flavor = "multi_thread")]
async fn events_leave_memory_between_snapshots_and_are_stored_once() {
    let cluster = Cluster::of(3).await;
    let archive = cluster.store().await.history();
    for _ in 0..20 {
        let array = cluster.ask(Submit::new(json!({"run": "true", "array": "1-1000"}))).await.id;
        cluster.ask(Cancel(Selection { jobs: vec![array.into()], ..Selection::default() })).await;
    }
    eventually(async || (archive.archived_through().await.unwrap() > 12_000).then_some(())).await;
    assert_eq!(archive.keyframe(Moment::Seq(u64::MAX)).await.unwrap(), None);

    let view = cluster.ask(ClusterStatus {}).await;
    let segments = std::fs::read_dir(format!("{}/{}/events", view.store, view.id)).unwrap();
    let names = segments.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let firsts: Vec<_> =
        names.filter(|it| !it.contains('#')).map(|it| it[..20].to_owned()).collect();
    assert_eq!(std::collections::BTreeSet::from_iter(&firsts).len(), firsts.len(), "{firsts:?}");
    let all = events(&cluster.client, ReadEvents::default()).await;
    assert!(all.iter().map(|event| event.seq).eq(1..=view.seq));
}
