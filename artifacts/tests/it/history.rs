//! The archive gives back each event once, and says so when it cannot.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use godwit_artifacts::{HistoryReader, Keyframe, StoreError};
use godwit_events::api::{JobView, Moment};
use godwit_events::{Batch, BatchId, Event, JobId, Timestamp};
use serde_json::json;

use crate::fixture::{DAMAGES, Fixture, assert_fails, flip_a_bit, truncate};

/// Batch `n` holds events `2n + 1` and `2n + 2`.
fn batches(numbers: Range<u64>) -> Vec<Batch> {
    let batch = |n| Batch {
        author: 9,
        after: BatchId { author: 9, seq: 2 * n },
        at: Timestamp(n),
        events: vec![Event::JobSuspended { job: JobId(n) }, Event::JobResumed { job: JobId(n) }],
        deeds: Vec::new(),
    };
    numbers.map(batch).collect()
}

async fn archived(runs: impl IntoIterator<Item = Range<u64>>) -> Fixture {
    let fixture = Fixture::new().await;
    for run in runs {
        fixture.store.history().archive(&batches(run)).await.unwrap();
    }
    fixture
}

async fn drain(reader: &mut HistoryReader) -> Result<Vec<Batch>, StoreError> {
    let mut all = Vec::new();
    while let Some(batches) = reader.next().await? {
        all.extend(batches);
    }
    Ok(all)
}

fn object(fixture: &Fixture, kind: &str, a: u64, b: u64) -> PathBuf {
    fixture.object(&format!("{kind}/{a:020}-{b:020}"))
}

#[tokio::test]
async fn overlapping_and_repeated_segments_read_as_one_run() {
    let fixture = archived([3..8, 0..5, 0..5, 1..2, 8..10, 6..9, 4..4]).await;
    let history = fixture.store.history();
    assert_eq!(history.archived_through().await.unwrap(), 20);
    for seq in 0..=22_u64 {
        let first = seq.saturating_sub(1) / 2;
        assert_eq!(drain(&mut history.read_from(seq)).await.unwrap(), batches(first..10), "{seq}");
    }
}

#[tokio::test]
async fn a_reader_at_the_end_sees_what_is_archived_later() {
    let fixture = archived([]).await;
    let history = fixture.store.history();
    assert_eq!(history.archived_through().await.unwrap(), 0);
    let mut reader = history.read_from(1);
    assert_eq!(reader.next().await.unwrap(), None);

    history.archive(&batches(0..2)).await.unwrap();
    assert_eq!(drain(&mut reader).await.unwrap(), batches(0..2));
}

#[tokio::test]
async fn a_hole_is_an_error_until_it_is_filled() {
    let fixture = archived([0..2, 4..6]).await;
    let history = fixture.store.history();
    assert_eq!(history.archived_through().await.unwrap(), 4);
    assert_eq!(drain(&mut history.read_from(9)).await.unwrap(), batches(4..6));

    let mut reader = history.read_from(1);
    assert_eq!(reader.next().await.unwrap(), Some(batches(0..2)));
    assert_fails!(reader.next().await, Damaged, "events 5 to 8 are missing");

    history.archive(&batches(1..5)).await.unwrap();
    assert_eq!(history.archived_through().await.unwrap(), 12);
    assert_eq!(drain(&mut reader).await.unwrap(), batches(2..6));
}

#[tokio::test]
async fn a_damaged_segment_is_an_error_unless_another_holds_its_events() {
    for damage in DAMAGES {
        let fixture = archived([0..4, 4..5]).await;
        let history = fixture.store.history();
        damage(&object(&fixture, "events", 1, 8));
        assert_fails!(drain(&mut history.read_from(1)).await, Damaged, "events");

        history.archive(&batches(0..2)).await.unwrap();
        history.archive(&batches(2..4)).await.unwrap();
        assert_eq!(drain(&mut history.read_from(1)).await.unwrap(), batches(0..5));
    }
}

#[tokio::test]
async fn a_segment_under_the_wrong_name_is_damage() {
    let fixture = archived([0..2, 2..4]).await;
    fs::copy(object(&fixture, "events", 1, 4), object(&fixture, "events", 5, 8)).unwrap();
    let mut reader = fixture.store.history().read_from(1);
    assert_fails!(drain(&mut reader).await, Damaged, "other events than it names");
}

#[tokio::test]
async fn a_run_with_a_gap_or_an_orphan_is_refused() {
    let history = Fixture::new().await.store.history();
    let gap = [batches(0..1), batches(2..3)].concat();
    assert_fails!(history.archive(&gap).await, Refused, "after event 4 does not follow");

    let mut orphaned = batches(0..2);
    orphaned[1].after.author += 1;
    assert_fails!(history.archive(&orphaned).await, Refused, "does not follow");
}

#[tokio::test]
async fn the_newest_sound_keyframe_at_or_before_a_moment_is_found() {
    let fixture = Fixture::new().await;
    let history = fixture.store.history();
    let frame = |seq: u64| Keyframe { seq, time: Timestamp(seq * 10), bytes: vec![seq as u8; 9] };
    for Keyframe { seq, time, bytes } in [100, 9, 20].map(frame) {
        history.put_keyframe(seq, time, bytes).await.unwrap();
    }
    for (limit, found) in [(8, None), (9, Some(9)), (99, Some(20)), (100, Some(100))] {
        for moment in [Moment::Seq(limit), Moment::Time(Timestamp(limit * 10))] {
            assert_eq!(history.keyframe(moment).await.unwrap(), found.map(frame), "{moment:?}");
        }
    }

    flip_a_bit(&object(&fixture, "keyframes", 100, 1000));
    assert_eq!(history.keyframe(Moment::Seq(u64::MAX)).await.unwrap(), Some(frame(20)));
}

fn finished(id: u64, state: &str, at: &str) -> JobView {
    serde_json::from_value(json!({
        "id": id, "name": "../train", "tenant": "ml", "state": state, "version": 8,
        "priority": 0, "labels": {}, "submitted_at": "2030-01-31T14:20:00Z", "running_s": 1.5,
        "failures": 0, "interruptions": 1, "attempts": [], "checkpoints": [],
        "spec": {"run": "true"}, "finished_at": at,
    }))
    .unwrap()
}

#[tokio::test]
async fn a_forgotten_job_is_found_by_its_tenant_alone() {
    let fixture = Fixture::new().await;
    let (history, id) = (fixture.store.history(), JobId(1234));
    let job = finished(id.0, "succeeded", "2030-01-31T15:00:00Z");
    history.put_jobs([job.clone()].into_iter()).await.unwrap();

    assert_eq!(history.job(&fixture.tenant, id).await.unwrap(), Some(job));
    assert_eq!(history.job(&fixture.tenant, JobId(1235)).await.unwrap(), None);
    assert_eq!(history.job(&"other".parse().unwrap(), id).await.unwrap(), None);

    let mut sheets = std::fs::read_dir(fixture.object("jobs/ml/views/9")).unwrap();
    truncate(&sheets.next().unwrap().unwrap().path());
    assert_fails!(history.job(&fixture.tenant, id).await, Damaged, "fails its checksum");
}

#[tokio::test]
async fn jobs_that_leave_together_share_objects_and_a_later_end_replaces_an_earlier() {
    let fixture = Fixture::new().await;
    let history = fixture.store.history();
    let failed = |id| finished(id, "failed", "2030-01-31T15:00:00Z");
    history.put_jobs((0..1_100).map(failed)).await.unwrap();
    assert_eq!(std::fs::read_dir(fixture.object("jobs/ml/views/1")).unwrap().count(), 1);

    let again = finished(128, "succeeded", "2030-02-01T09:00:00Z");
    history.put_jobs([again.clone()].into_iter()).await.unwrap();
    assert_eq!(history.job(&fixture.tenant, again.id).await.unwrap(), Some(again));
    for id in [0, 127, 129, 1_024, 1_099] {
        assert_eq!(history.job(&fixture.tenant, JobId(id)).await.unwrap(), Some(failed(id)));
    }
}
