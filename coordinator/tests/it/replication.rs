//! What was acknowledged outlives restarts, changes of leader and lost disks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use godwit_bus::{BusError, Client};
use godwit_events::api::{ClusterStatus, ListNodes, ReadEvents, Submit};
use godwit_events::units::ByteSize;
use godwit_events::{Batch, BatchId, Event, JobId, TenantName, Timestamp, subjects};
use openraft::EntryPayload;
use serde_json::json;

use crate::agent::{Agent, running};
use crate::cluster::{Cluster, PATIENCE, events, eventually};
use crate::log_editor::{LogEditor, StoredBatch};

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_rebuilds_the_state_from_the_log() {
    let mut cluster = Cluster::of(1).await;
    let mut agent = Agent::join(&cluster, "node-1").await;
    let (first, _) = (cluster.submit("runs").await, cluster.submit("waits").await);
    agent.until_assigned(first).await;
    agent.report([running(first)]).await;
    let job = cluster.job_when(first, |job| job.attempts[0].started_at.is_some()).await;
    let (id, nodes) = (cluster.ask(ClusterStatus {}).await.id, cluster.ask(ListNodes {}).await);

    cluster.stop("c1").await;
    assert!(!cluster.data_dir("c1").join("raft/snapshot").exists());
    cluster.start("c1");
    assert_eq!(cluster.ask(ClusterStatus {}).await.id, id);
    assert_eq!(cluster.ask(ListNodes {}).await, nodes);
    assert_eq!(cluster.job(first).await.attempts, job.attempts);
    assert_eq!(cluster.job_names().await, ["runs", "waits"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_job_exists_once_although_the_leader_stops_amid_the_submissions() {
    let mut cluster = Cluster::of(3).await;
    let (leader, client) = (cluster.leader().await, cluster.client.clone());
    let mut names: Vec<_> = (0..300).map(|number| format!("job-{number}")).collect();
    let submit = async |name| client.call(&Submit::new(json!({"name": name, "run": "true"}))).await;
    let mut receipts = stream::iter(names.clone()).map(submit).buffer_unordered(32);
    for _ in 0..100 {
        receipts.next().await.unwrap().unwrap();
    }
    let rest = receipts.for_each(async |receipt| drop(receipt.unwrap()));
    tokio::join!(cluster.stop(&leader), rest);

    let mut listed = cluster.job_names().await;
    listed.sort();
    names.sort();
    assert_eq!(listed, names);
    assert_ne!(cluster.leader().await, leader);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_without_a_majority_acknowledges_nothing_and_falls_silent() {
    let mut cluster = Cluster::of(3).await;
    let [_, second, third] = cluster.roles().await;
    cluster.stop(&second).await;
    cluster.stop(&third).await;

    let (tenant, job) =
        (TenantName::default(), Submit::new(json!({"name": "doubt", "run": "true"})));
    let hasty = Client::new(cluster.bus.clone(), tenant.clone(), Duration::from_secs(1));
    assert!(hasty.call(&job).await.is_err());
    assert!(hasty.call(&ListNodes {}).await.is_err());
    eventually(async || {
        let answer = cluster.bus.request(subjects::api(&tenant, "nodes"), "".into(), PATIENCE);
        (answer.await == Err(BusError::NoResponders)).then_some(())
    })
    .await;

    cluster.start(&second);
    cluster.ask(job).await;
    assert_eq!(cluster.job_names().await, ["doubt"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_whose_disk_was_wiped_is_refilled_by_snapshot_and_can_lead() {
    let mut cluster = Cluster::tuned(3, |config| config.snapshot_bytes = ByteSize(64 << 10)).await;
    let [_, _, wiped] = cluster.roles().await;
    cluster.submit("early").await;
    cluster.until_caught_up(&wiped).await;
    cluster.stop(&wiped).await;
    std::fs::remove_dir_all(cluster.data_dir(&wiped)).unwrap();

    // Until both others have purged their start, and hold a snapshot that needs more than one chunk.
    let logs = ["c1", "c2", "c3"].into_iter().filter(|name| *name != wiped);
    let logs: Vec<_> = logs.map(|name| cluster.data_dir(name).join("raft")).collect();
    let firsts: Vec<_> = logs.iter().map(|raft| first_segment(raft)).collect();
    let compacted = |(raft, first): (&PathBuf, &PathBuf)| {
        !first.exists() && raft.join("snapshot").metadata().is_ok_and(|file| file.len() > 520 << 10)
    };
    eventually(async || {
        let bulk = uuid::Uuid::new_v4().to_string().repeat(220);
        cluster.ask(Submit::new(json!({"run": "true", "env": {"BULK": bulk}}))).await;
        logs.iter().zip(&firsts).all(compacted).then_some(())
    })
    .await;

    // It would never take a snapshot of its own.
    cluster.configs.get_mut(&wiped).unwrap().snapshot_bytes = ByteSize(1 << 40);
    cluster.start(&wiped);
    cluster.until_caught_up(&wiped).await;
    assert!(cluster.data_dir(&wiped).join("raft/snapshot").exists());

    // Of the two that run at the end, only it has the last job, so only it can be elected.
    let others: Vec<_> = cluster.configs.keys().filter(|name| **name != wiped).cloned().collect();
    cluster.stop(&others[0]).await;
    cluster.submit("late").await;
    let (names, history) = (cluster.job_names().await, cluster.ask(ReadEvents::default()).await);
    cluster.stop(&others[1]).await;
    cluster.start(&others[0]);
    assert_eq!(cluster.leader().await, wiped);
    assert_eq!(cluster.job_names().await, names);
    assert_eq!(cluster.ask(ReadEvents::default()).await, history);
}

fn first_segment(raft: &Path) -> PathBuf {
    let files = std::fs::read_dir(raft.join("log")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|kind| kind == "wal")).min().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_decided_on_one_that_never_reached_the_log_is_dropped() {
    let mut cluster = Cluster::of(1).await;
    let job = cluster.submit("survivor").await;
    let before = events(&cluster.client, ReadEvents::default()).await;
    cluster.stop("c1").await;

    // It follows the right number of events, but of another leader's.
    let after = BatchId { author: 7, seq: before.last().unwrap().seq };
    let events_of_orphan = vec![Event::JobSuspended { job }];
    let orphan =
        Batch { author: 7, after, at: Timestamp::MAX, events: events_of_orphan, deeds: Vec::new() };
    LogEditor::open(&cluster.data_dir("c1"))
        .append(EntryPayload::Normal(StoredBatch(orphan)))
        .await;

    cluster.start("c1");
    assert_eq!(events(&cluster.client, ReadEvents::default()).await, before);
    assert_eq!(cluster.job(job).await.state.as_str(), "pending");
    assert_eq!(cluster.submit("next").await, JobId(job.0 + 1));
}
