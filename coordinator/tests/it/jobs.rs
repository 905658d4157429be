//! A job's way through one coordinator.

use futures_util::future::join_all;
use godwit_events::agent::MemberReport;
use godwit_events::api::{
    Cancel, ErrorCode, JobState, ListJobs, MissingBlobs, PutBlob, ReadEvents, Selection, Status,
    Submit,
};
use godwit_events::limits::MAX_POLL;
use godwit_events::units::Span;
use godwit_events::{JobId, Progress};
use serde_json::json;

use crate::agent::{Agent, running, succeeded};
use crate::cluster::{Cluster, events, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_assigned_shows_its_progress_and_finishes() {
    let cluster = Cluster::of(1).await;
    let mut agent = Agent::join(&cluster, "node-1").await;
    assert!(cluster.store().await.is_marked().await.unwrap());
    let job = cluster.submit("train").await;
    assert_eq!(agent.until_assigned(job).await.assignments[0].gpus.len(), 1);

    for step in [1, 2, 3] {
        let progress = Some(Progress { step, total: Some(1000) });
        agent.report([MemberReport { progress, ..running(job) }]).await;
        cluster.job_when(job, |job| job.progress == progress).await;
    }
    agent.report([succeeded(job)]).await;
    cluster.job_when(job, |job| job.state == JobState::Succeeded).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_key_makes_one_job_however_often_and_whenever_it_is_sent() {
    let mut cluster = Cluster::of(1).await;
    let keyed = |run| Submit { key: Some("nightly".into()), ..Submit::new(json!({"run": run})) };
    let receipts = join_all((0..50).map(|_| cluster.ask(keyed("true")))).await;
    assert!(receipts.iter().all(|receipt| receipt.id == receipts[0].id));

    cluster.stop("c1").await;
    cluster.start("c1");
    let again = cluster.ask(keyed("true")).await;
    assert_eq!((again.id, again.existing), (receipts[0].id, true));
    assert_eq!(cluster.refusal(keyed("false")).await.code, ErrorCode::Conflict);
    assert_eq!(cluster.job_names().await.len(), 1);

    let unkeyed = Submit::new(json!({"run": "true"}));
    assert_eq!(cluster.ask(unkeyed.clone()).await.id, cluster.ask(unkeyed).await.id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_poll_is_capped_and_ends_with_the_news() {
    let cluster = Cluster::of(1).await;
    let job = cluster.submit("waits").await;
    let version = cluster.job(job).await.version;
    let poll = |wait| Status { job: job.into(), newer_than: Some(version), wait };
    assert_eq!(cluster.ask(poll(Span::from_secs(3600))).await.version, version);

    let cancel = Cancel(Selection { jobs: vec![job.into()], ..Selection::default() });
    let news = eventually(async || {
        Some(cluster.ask(poll(MAX_POLL)).await).filter(|job| job.version > version)
    });
    let (news, _) = tokio::join!(news, cluster.ask(cancel));
    assert_eq!(news.state, JobState::Cancelled);
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_of_large_jobs_end_early_and_miss_nothing() {
    let cluster = Cluster::of(1).await;
    let large = || Submit::new(json!({"run": "true", "env": {"BULK": "x".repeat(50_000)}}));
    join_all((0..25).map(|_| cluster.ask(large()))).await;
    assert!(cluster.ask(ListJobs::default()).await.jobs.len() < 25);
    assert!(!cluster.ask(ReadEvents::default()).await.caught_up);
    assert_eq!(cluster.job_names().await.len(), 25);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workdir_must_be_uploaded_before_it_is_named() {
    let cluster = Cluster::of(1).await;
    let digest = godwit_artifacts::digest(b"index");
    let submit = Submit { workdir: Some(digest), ..Submit::new(json!({"run": "true"})) };
    assert_eq!(cluster.refusal(submit.clone()).await.field.as_deref(), Some("workdir"));
    assert_eq!(
        cluster.ask(MissingBlobs { digests: vec![digest], regions: vec![] }).await,
        [digest]
    );

    assert_eq!(cluster.ask(PutBlob { data: b"index".into(), regions: vec![] }).await, digest);
    assert_eq!(cluster.ask(MissingBlobs { digests: vec![digest], regions: vec![] }).await, []);
    cluster.ask(submit).await;
    assert_eq!(cluster.job_names().await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forgotten_array_is_still_found_by_id_but_only_by_its_tenant() {
    let cluster = Cluster::tuned(1, |c| c.scheduling.finished_retention = Span::ZERO).await;
    let array = cluster.ask(Submit::new(json!({"run": "true", "array": "0-2"}))).await.id;
    cluster.ask(Cancel(Selection { jobs: vec![array.into()], ..Selection::default() })).await;
    eventually(async || cluster.job_names().await.is_empty().then_some(())).await;

    let last_task = JobId(array.0 + 3);
    assert_eq!(cluster.job(array).await.tasks.unwrap().cancelled, 3);
    assert_eq!(cluster.job(last_task).await.state, JobState::Cancelled);
    let own = ReadEvents { job: Some(array.into()), ..ReadEvents::default() };
    let own = events(&cluster.client, own).await;
    assert_eq!(own[0].kind, "job_submitted");
    assert!(own.iter().any(|event| event.job == Some(last_task)));
    assert_eq!(own.last().unwrap().kind, "jobs_forgotten");

    let stranger = cluster.client_of("stranger");
    let status = Status { job: array.into(), newer_than: None, wait: Span::ZERO };
    assert!(stranger.call(&status).await.is_err());
    let seen = events(&stranger, ReadEvents::default()).await;
    assert_eq!(seen.iter().map(|event| &event.kind).collect::<Vec<_>>(), ["cluster_formed"]);
}
