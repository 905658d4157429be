//! The past stays whole through snapshots, compaction and restarts.

use godwit_events::Timestamp;
use godwit_events::api::{ClusterStatus, Moment, ReadEvents, Replay, Status, Submit};
use godwit_events::units::{ByteSize, Span};

use crate::agent::Agent;
use crate::cluster::{Cluster, events, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn events_and_replay_span_the_archive_and_the_log() {
    let mut cluster = Cluster::tuned(1, |config| config.snapshot_bytes = ByteSize(1024)).await;
    let archive = cluster.store().await.history();
    // Until there are several keyframes, with events between them.
    let mut submitted = 0;
    for _ in 0..3 {
        let before = archive.archived_through().await.unwrap();
        eventually(async || {
            cluster.submit("archived").await;
            submitted += 1;
            (archive.archived_through().await.unwrap() > before).then_some(())
        })
        .await;
    }
    assert!(archive.keyframe(Moment::Seq(u64::MAX)).await.unwrap().is_some());
    cluster.stop("c1").await;
    cluster.configs.get_mut("c1").unwrap().snapshot_bytes = ByteSize(1 << 30);
    cluster.start("c1");
    let last = cluster.submit("recent").await;

    let newest = cluster.ask(ClusterStatus {}).await.seq;
    let all = events(&cluster.client, ReadEvents::default()).await;
    assert_eq!(Vec::from_iter(all.iter().map(|event| event.seq)), Vec::from_iter(1..=newest));
    let submissions = || all.iter().filter(|event| event.kind == "job_submitted");
    assert_eq!(submissions().count(), submitted + 1);

    let replay = |at| Replay { at: Some(at), after: None };
    for event in all.iter().step_by(all.len().div_ceil(12)).chain(all.last()) {
        let then = cluster.ask(replay(Moment::Seq(event.seq))).await;
        assert_eq!((then.seq, then.time), (event.seq, event.time));
        assert_eq!(then.jobs.len(), submissions().filter(|s| s.seq <= event.seq).count());
        let last_by_then = all.iter().rfind(|other| other.time <= event.time).unwrap();
        assert_eq!(cluster.ask(replay(Moment::Time(event.time))).await.seq, last_by_then.seq);
    }
    assert_eq!(cluster.ask(replay(Moment::Time(Timestamp(0)))).await.seq, 0);
    let beyond = cluster.refusal(replay(Moment::Seq(newest + 1))).await;
    assert!(beyond.message.ends_with(&format!("the newest is {newest}")), "{beyond}");

    for job in [submissions().next().unwrap().job.unwrap(), last] {
        let query = ReadEvents { job: Some(job.into()), ..ReadEvents::default() };
        let expected: Vec<_> = all.iter().filter(|event| event.job == Some(job)).cloned().collect();
        assert_eq!(events(&cluster.client, query).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_can_stop_inside_a_batch() {
    let cluster = Cluster::of(1).await;
    Agent::join(&cluster, "node-1").await;
    let job = cluster.submit("placed-at-once").await;
    let query = ReadEvents { job: Some(job.into()), ..ReadEvents::default() };
    let attempts_after = async |kind: &str| {
        let all = events(&cluster.client, query.clone()).await;
        let seq = all.iter().find(|event| event.kind == kind).unwrap().seq;
        let then = cluster.ask(Replay { at: Some(Moment::Seq(seq)), after: None }).await;
        then.jobs[0].attempts.len()
    };
    assert_eq!(attempts_after("job_submitted").await, 0);
    assert_eq!(attempts_after("attempt_placed").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_of_events_gets_its_own_and_no_others() {
    let cluster = Cluster::of(1).await;
    let after = cluster.ask(ClusterStatus {}).await.seq;
    let query = ReadEvents { after, wait: Span::from_secs(2), ..ReadEvents::default() };
    let follow = eventually(async || cluster.ask(query.clone()).await.events.into_iter().next());
    let submit = async {
        let foreign = Submit::new(serde_json::json!({"run": "true"}));
        cluster.client_of("stranger").call(&foreign).await.unwrap();
        cluster.submit("mine").await
    };
    let (first, job) = tokio::join!(follow, submit);
    assert_eq!((first.kind.as_str(), first.job), ("job_submitted", Some(job)));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_compacted_while_the_archive_fails() {
    let mut cluster = Cluster::of(1).await;
    let view = cluster.ask(ClusterStatus {}).await;
    let archive = cluster.store().await.history();
    // A file in the way of the folder makes every write of events fail.
    let obstacle = std::path::Path::new(&view.store).join(format!("{}/events", view.id));
    eventually(async || std::fs::write(&obstacle, "").ok()).await;
    cluster.stop("c1").await;
    cluster.configs.get_mut("c1").unwrap().snapshot_bytes = ByteSize(1);
    cluster.start("c1");

    let job = cluster.submit("kept").await;
    // A poll that hears no news lasts through several tries at a snapshot.
    let newer_than = Some(cluster.job(job).await.version);
    let wait = Span::from_secs(2);
    cluster.ask(Status { job: job.into(), newer_than, wait }).await;
    let snapshot = cluster.data_dir("c1").join("raft/snapshot");
    assert!(!snapshot.exists());

    std::fs::remove_file(obstacle).unwrap();
    eventually(async || snapshot.exists().then_some(())).await;
    assert!(archive.archived_through().await.unwrap() >= view.seq);
}
