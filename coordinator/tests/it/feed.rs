//! The feed operation, as jobs are archived and the archive is pruned.

use std::fs;
use std::path::Path;

use godwit_bus::Client;
use godwit_events::JobId;
use godwit_events::api::{Cancel, ClusterStatus, ReadFeed, Selection, SendEvent, Submit};
use godwit_events::feed::{Cursor, FeedEvent};
use godwit_events::units::{ByteSize, Span};
use serde_json::json;

use crate::cluster::{Cluster, eventually};

/// Pages are small, so most begin after the submissions of the jobs that they tell of.
async fn feed(client: &Client, after: Option<Cursor>) -> Vec<FeedEvent> {
    let (mut query, mut all) = (ReadFeed { after, limit: Some(2), ..ReadFeed::default() }, vec![]);
    loop {
        let page = client.call(&query).await.unwrap();
        all.extend(page.events);
        query.after = Some(page.next);
        if page.caught_up {
            return all;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn events_read_the_same_after_their_jobs_have_left_live_state() {
    let mut cluster = Cluster::of(1).await;
    let (red, admin) = (cluster.client_of("red"), cluster.admin());
    for (client, way) in [(&red, "up"), (&cluster.client, "down")] {
        let spec = json!({"name": way, "run": "true", "array": "5-7", "labels": {"way": way}});
        let jobs = vec![client.call(&Submit::new(spec)).await.unwrap().id.into()];
        client.call(&Cancel(Selection { jobs, ..Selection::default() })).await.unwrap();
    }
    let (own, all) = (feed(&red, None).await, feed(&admin, None).await);
    let task = &own.iter().find(|event| event.data.job == Some(JobId(3))).unwrap().data;
    assert_eq!((task.task.unwrap().index, &*task.labels["way"]), (6, "up"));
    assert_eq!((own.len(), all.len()), (6, 11));

    cluster.stop("c1").await;
    cluster.configs.get_mut("c1").unwrap().scheduling.finished_retention = Span::ZERO;
    cluster.start("c1");
    eventually(async || {
        (cluster.ask(ClusterStatus {}).await.totals.jobs.finished() == 0).then_some(())
    })
    .await;
    assert_eq!(feed(&red, None).await, own);
    assert_eq!(feed(&admin, None).await[..all.len()], all);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cursor_from_before_the_oldest_archived_event_is_too_old() {
    let cluster = Cluster::tuned(1, |config| config.snapshot_bytes = ByteSize(1024)).await;
    let (view, archive) = (cluster.ask(ClusterStatus {}).await, cluster.store().await.history());
    let archive_beyond = async |seq| {
        eventually(async || {
            cluster.submit("archived").await;
            Some(archive.archived_through().await.unwrap()).filter(|through| *through > seq)
        })
        .await
    };
    let gone = archive_beyond(2).await;
    // A snapshot lets go of its events only after it has stored them, so this takes two more.
    archive_beyond(archive_beyond(gone).await).await;
    let all = feed(&cluster.client, None).await;
    let segments = Path::new(&view.store).join(view.id.to_string()).join("events");
    for segment in fs::read_dir(segments).unwrap().map(Result::unwrap) {
        if segment.file_name().to_str().unwrap()[..20].parse::<u64>().unwrap() <= gone {
            fs::remove_file(segment.path()).unwrap();
        }
    }

    let refusal = cluster.refusal(ReadFeed { after: Some(all[0].id), ..ReadFeed::default() }).await;
    assert!(refusal.to_string().starts_with("after: ") && refusal.message.contains("too old"));
    let (gone, kept) = all.split_at(gone as usize);
    assert_eq!(feed(&cluster.client, Some(gone[gone.len() - 1].id)).await, kept);
    assert_eq!(feed(&cluster.client, None).await, kept);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_gets_its_first_answer_from_a_snapshot() {
    let mut cluster = Cluster::tuned(1, |config| config.snapshot_bytes = ByteSize(1024)).await;
    let cancel = SendEvent(json!({
        "specversion": "1.0", "source": "/tests", "id": "1", "type": "godwit.v1.job.cancel",
        "subject": "jobs/later",
    }));
    let first = cluster.ask(cancel.clone()).await;
    assert_eq!(first.data.cause.as_deref(), Some("not_found"));
    let archive = cluster.store().await.history();
    eventually(async || {
        cluster.submit("later").await;
        (archive.archived_through().await.unwrap() > first.data.seq).then_some(())
    })
    .await;
    cluster.stop("c1").await;
    cluster.start("c1");
    assert_eq!(cluster.ask(cancel).await, first);
}
