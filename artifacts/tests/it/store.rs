//! Naming a store, and telling whether two machines share one.

use std::fs;

use godwit_artifacts::Store;
use godwit_events::ClusterId;

use crate::fixture::{Fixture, assert_fails};

#[tokio::test]
async fn a_path_and_its_url_are_the_same_store() {
    let fixture = Fixture::new().await;
    let folder = fixture.path("with space/#1").display().to_string();
    let escaped = folder.replace(' ', "%20").replace('#', "%23");
    Store::open(&folder).unwrap().cluster(ClusterId::default()).mark().await.unwrap();

    for url in [format!("file://{escaped}"), format!("FILE://localhost{escaped}")] {
        let store = Store::open(url).unwrap();
        assert!(store.cluster(ClusterId::default()).is_marked().await.unwrap());
        assert!(store.location().ends_with("with space/#1"));
    }
}

#[tokio::test]
async fn a_mark_is_seen_only_in_its_own_store_and_cluster() {
    let fixture = Fixture::new().await;
    let open = |name| Store::open(fixture.path(name).to_str().unwrap()).unwrap();
    let other = ClusterId("00000000-0000-0000-0000-000000000001".parse().unwrap());

    assert!(open("store").cluster(ClusterId::default()).is_marked().await.unwrap());
    assert!(!open("store").cluster(other).is_marked().await.unwrap());
    assert!(!open("private").cluster(ClusterId::default()).is_marked().await.unwrap());
}

#[test]
fn other_locations_are_refused_without_repeating_a_secret() {
    for (location, words) in [
        ("s3://key:hunter2@bucket", "store_credentials"),
        ("az://container?sig=hunter2", "store_credentials"),
        ("https://key:hunter2@host", "store_endpoint"),
        ("ftp://key:hunter2@host", "ftp:// is not a store"),
        ("s3:/hunter2", "two slashes"),
        ("gs://", "gs://BUCKET/PREFIX"),
        ("gs://bucket/../hunter2", "gs://BUCKET/PREFIX"),
    ] {
        assert_fails!(Store::open(location), Refused, words);
        assert!(!Store::open(location).unwrap_err().to_string().contains("hunter2"));
    }
    assert_fails!(Store::open("file://relative/x"), Refused, "file:///absolute/path");
    assert_fails!(Store::open(""), Refused, "give a folder");
}

#[tokio::test]
async fn a_store_that_cannot_be_written_is_worth_another_try() {
    let fixture = Fixture::new().await;
    fixture.write("file", "");
    assert_fails!(Store::open(fixture.path("file/x").to_str().unwrap()), Unavailable, "file/x");

    let (workdirs, obstacle) = (fixture.store.workdirs(), fixture.object("blobs"));
    fs::write(&obstacle, "").unwrap();
    assert!(workdirs.put_blob(&fixture.tenant, vec![1]).await.unwrap_err().is_transient());
    fs::remove_file(&obstacle).unwrap();
    workdirs.put_blob(&fixture.tenant, vec![1]).await.unwrap();
}

#[tokio::test]
async fn a_check_leaves_nothing_behind() {
    let fixture = Fixture::new().await;
    let store = Store::open(fixture.path("new").to_str().unwrap()).unwrap();
    store.check().await.unwrap();
    fs::remove_dir(fixture.path("new")).unwrap();
    fixture.write("new", "");
    assert_fails!(store.check().await, Unavailable, "check that it is mounted");
}
