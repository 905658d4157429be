//! Output is read back exactly as it was written, however it was shipped.

use std::fs;
use std::io::Write;
use std::pin::pin;

use futures_util::FutureExt;
use godwit_artifacts::{LogShipper, StoreError, StoredOutput};
use godwit_events::limits::MAX_BLOB_BYTES;
use godwit_events::{AttemptId, JobId};

use crate::fixture::{Fixture, assert_fails, noise, paths, remove, truncate};

const ATTEMPT: AttemptId = AttemptId { job: JobId(7), number: 2 };
const PREFIX: &str = "logs/ml/7/2/0";
const MIB: usize = 1 << 20;

fn shipper(fixture: &Fixture) -> LogShipper {
    fixture.store.logs().shipper(&fixture.tenant, ATTEMPT, 0)
}

/// All that can be read from `offset`.
async fn read(fixture: &Fixture, offset: usize) -> Result<StoredOutput, StoreError> {
    let mut data = Vec::new();
    loop {
        let offset = (offset + data.len()) as u64;
        let piece = fixture.store.logs().read(&fixture.tenant, ATTEMPT, 0, offset).await?;
        assert!(piece.data.len() <= MAX_BLOB_BYTES);
        data.extend(&piece.data);
        if piece.ended || piece.data.is_empty() {
            return Ok(StoredOutput { data, ended: piece.ended });
        }
    }
}

async fn assert_holds(fixture: &Fixture, offset: usize, data: &[u8], ended: bool) {
    let found = read(fixture, offset).await.unwrap();
    assert_eq!((found.data.len(), found.ended), (data.len(), ended));
    assert!(found.data == data, "the bytes differ");
}

#[tokio::test]
async fn a_growing_file_is_followed_across_segments() {
    let fixture = Fixture::new().await;
    let (output, path) = (noise(2 * MIB + 9), fixture.path("output"));
    let mut shipper = shipper(&fixture);
    let mut seen = 0;
    for length in [0, 1, 1, 500, MIB - 1, MIB, MIB + 1, output.len()] {
        fixture.write("output", &output[..length]);
        assert_eq!(shipper.ship(&path).await.unwrap(), length as u64);
        assert_holds(&fixture, seen, &output[seen..length], false).await;
        seen = length;
    }
    shipper.finish(&path).await.unwrap();

    for offset in [0, 3, MIB, output.len()] {
        assert_holds(&fixture, offset, &output[offset..], true).await;
    }
    assert_holds(&fixture, usize::MAX, &[], true).await;
    assert_eq!(paths(&fixture.object(PREFIX)), ["0", "1", "2", "end"]);
}

#[tokio::test]
async fn output_may_end_at_the_start_or_on_a_boundary() {
    let silent = Fixture::new().await;
    assert_holds(&silent, 0, &[], false).await;
    shipper(&silent).finish(&silent.path("never written")).await.unwrap();
    assert_holds(&silent, 0, &[], true).await;

    let full = Fixture::new().await;
    full.write("output", noise(MIB));
    shipper(&full).finish(&full.path("output")).await.unwrap();
    assert_holds(&full, 0, &noise(MIB), true).await;
}

#[tokio::test]
async fn a_new_shipper_carries_on_without_rewriting_full_segments() {
    let fixture = Fixture::new().await;
    let (output, path) = (noise(MIB + 200), fixture.path("output"));
    fixture.write("output", &output[..MIB + 100]);
    shipper(&fixture).ship(&path).await.unwrap();

    // Had the first segment been shipped again, these zeros would show.
    fixture.write("output", [&vec![0; MIB], &output[MIB..]].concat());
    shipper(&fixture).finish(&path).await.unwrap();
    assert_holds(&fixture, 0, &output, true).await;
}

#[tokio::test]
async fn a_local_file_that_lost_its_end_takes_nothing_from_the_store() {
    let fixture = Fixture::new().await;
    fixture.write("output", "all of it");
    shipper(&fixture).ship(&fixture.path("output")).await.unwrap();
    fixture.write("output", "all");
    shipper(&fixture).finish(&fixture.path("output")).await.unwrap();
    assert_holds(&fixture, 0, b"all of it", true).await;
}

#[tokio::test]
async fn shipping_carries_on_after_failed_and_dropped_calls() {
    let fixture = Fixture::new().await;
    let (output, path) = (noise(1000), fixture.path("output"));
    let mut shipper = shipper(&fixture);
    assert_eq!(shipper.ship(&path).await.unwrap(), 0);

    fixture.write("output", &output[..1]);
    fs::write(fixture.object("logs"), "in the way").unwrap();
    assert!(shipper.ship(&path).await.unwrap_err().is_transient());
    remove(&fixture.object("logs"));

    let mut file = fs::OpenOptions::new().append(true).open(&path).unwrap();
    for (polls, piece) in output[1..].chunks(20).enumerate() {
        file.write_all(piece).unwrap();
        let mut call = pin!(shipper.ship(&path));
        for _ in 0..polls {
            if call.as_mut().now_or_never().is_some() {
                break;
            }
            tokio::task::yield_now().await;
        }
    }
    shipper.finish(&path).await.unwrap();
    assert_holds(&fixture, 0, &output, true).await;
}

#[tokio::test]
async fn lost_bytes_are_never_passed_off_as_the_end() {
    for damage in [truncate, remove] {
        let fixture = Fixture::new().await;
        fixture.write("output", noise(MIB + 10));
        shipper(&fixture).finish(&fixture.path("output")).await.unwrap();
        damage(&fixture.object(&format!("{PREFIX}/0")));
        assert_fails!(read(&fixture, 0).await, Damaged, "attempt 7.2, rank 0, from byte");
    }
}

#[tokio::test]
async fn members_and_tenants_are_kept_apart() {
    let fixture = Fixture::new().await;
    fixture.write("output", "private");
    shipper(&fixture).finish(&fixture.path("output")).await.unwrap();

    let (logs, nothing) = (fixture.store.logs(), StoredOutput { data: vec![], ended: false });
    assert_eq!(logs.read(&fixture.tenant, ATTEMPT, 1, 0).await.unwrap(), nothing);
    assert_eq!(logs.read(&"other".parse().unwrap(), ATTEMPT, 0, 0).await.unwrap(), nothing);
}
