//! With a store in each of three regions, the loss of any one loses nothing.

use std::fs;
use std::path::PathBuf;

use godwit_artifacts::{ClusterStore, Condition, Locations, PartSource, Store, StoreAccess, pack};
use godwit_events::{AttemptId, Batch, BatchId, Checkpoint, ClusterId, Event, JobId, Timestamp};

use crate::checkpoints::{PREFIX, checkpoint};
use crate::fixture::{Fixture, assert_fails, contents, noise};

const JOB: JobId = JobId(7);

fn named(regions: &[&str]) -> Vec<String> {
    regions.iter().map(ToString::to_string).collect()
}

impl Fixture {
    /// As a process that has just started sees them.
    fn regions(&self) -> ClusterStore {
        let stores = ["a", "b", "c"].map(|it| format!("{it}={}", self.path(it).display()));
        Store::open(stores.join(",")).unwrap().cluster(ClusterId::default())
    }

    async fn with_regions() -> Self {
        let fixture = Self::new().await;
        fixture.regions().mark().await.unwrap();
        fixture
    }

    fn object_in(&self, region: &str, key: &str) -> PathBuf {
        self.path(format!("{region}/{}/{key}", ClusterId::default()))
    }

    fn lose(&self, region: &str) {
        fs::rename(self.path(region), self.path(format!("{region}.away"))).unwrap();
    }

    fn bring_back(&self, region: &str) {
        fs::rename(self.path(format!("{region}.away")), self.path(region)).unwrap();
    }

    async fn save_in(&self, region: &str) -> Checkpoint {
        let (entry, fence) = (&self.path("entry"), &self.fence);
        let source = PartSource { rank: 0, entry, fence, marker: "DONE", in_place: false };
        let (stores, id) = (named(&[region]), checkpoint(Vec::new()).id);
        let own = self.regions().only(&stores).checkpoints();
        let part = own.upload_part(&self.tenant, JOB, 1, id, source).await.unwrap();
        Checkpoint { stores, ..checkpoint(vec![part]) }
    }
}

#[tokio::test]
async fn a_copy_is_checked_and_outlives_the_first() {
    let fixture = Fixture::with_regions().await;
    let (tenant, dest) = (&fixture.tenant, fixture.path("restored"));
    fixture.write("entry/a", noise((8 << 20) + 5));
    fixture.write("entry/b", "small");
    fixture.write("entry/DONE", "");
    let saved = fixture.save_in("a").await;
    fixture.regions().checkpoints().copy_to("b", tenant, JOB, &saved).await.unwrap();
    assert!(!fixture.object_in("c", "checkpoints").exists());

    let both = Checkpoint { stores: named(&["a", "b"]), ..saved.clone() };
    let restore = async || {
        fixture.regions().checkpoints().restore(tenant, JOB, &both, &dest, &fixture.fence).await
    };
    fs::write(fixture.object_in("a", &format!("{PREFIX}/0/1")), "0123456789").unwrap();
    assert_fails!(
        fixture.regions().checkpoints().copy_to("c", tenant, JOB, &saved).await,
        Damaged,
        "checksum"
    );
    assert_eq!(contents(&restore().await.unwrap()), contents(&fixture.path("entry")));

    // The good copy may come back, so the checkpoint is not written off.
    fixture.lose("b");
    assert_fails!(restore().await, Unavailable, "in b");
    fixture.bring_back("b");
    fixture.lose("a");
    restore().await.unwrap();
    assert!(!fixture.path("a").exists());
}

#[tokio::test]
async fn a_log_is_whole_though_a_store_missed_some_of_it() {
    let fixture = Fixture::with_regions().await;
    let (tenant, attempt) = (&fixture.tenant, AttemptId { job: JOB, number: 1 });
    let shipper = || fixture.regions().logs().shipper(tenant, attempt, 0);
    fixture.write("output", "one");
    shipper().ship(&fixture.path("output")).await.unwrap();
    assert!(!fixture.object_in("c", "logs").exists());

    fixture.lose("a");
    fixture.write("output", "one two");
    shipper().finish(&fixture.path("output")).await.unwrap();
    fixture.bring_back("a");
    fixture.lose("b");
    let read = fixture.regions().logs().read(tenant, attempt, 0, 0).await.unwrap();
    assert_eq!((read.data.as_slice(), read.ended), (&b"one two"[..], true));
}

#[tokio::test]
async fn history_needs_two_stores_and_an_emptied_one_is_refilled() {
    let fixture = Fixture::with_regions().await;
    let events = vec![Event::JobReleased { job: JOB }];
    let batches =
        [Batch { author: 1, after: BatchId::default(), at: Timestamp(1), events, deeds: vec![] }];
    fixture.lose("a");
    fixture.lose("b");
    assert_fails!(fixture.regions().history().archive(&batches).await, Unavailable, "in a");
    assert_fails!(fixture.regions().history().archived_through().await, Unavailable, "in a");
    fixture.bring_back("b");
    fixture.regions().history().archive(&batches).await.unwrap();

    let replaced = fixture.regions().only(&named(&["a"]));
    assert_fails!(replaced.condition().await, Unavailable, "mounted");
    fs::create_dir(fixture.path("a")).unwrap();
    assert_eq!(replaced.condition().await.unwrap(), Condition::Blank);
    replaced.mark().await.unwrap();
    assert_eq!(fixture.regions().history().refill().await.unwrap(), 1);
    assert_eq!(replaced.history().read_from(1).next().await.unwrap().unwrap(), batches);
}

#[tokio::test]
async fn a_workdir_is_refilled_only_where_it_may_be() {
    let fixture = Fixture::with_regions().await;
    fixture.write("work/train.py", "code");
    let (tenant, packed) = (&fixture.tenant, pack(&fixture.path("work")).unwrap());
    let allowed = || fixture.regions().only(&named(&["A", "b"])).workdirs();
    fixture.lose("b");
    for digest in packed.digests() {
        allowed().put_blob(tenant, packed.blob(digest).unwrap()).await.unwrap();
    }
    fixture.bring_back("b");
    allowed().refill(tenant, packed.id()).await.unwrap();
    fixture.lose("a");
    fixture.regions().workdirs().unpack(tenant, packed.id(), &fixture.path("out")).await.unwrap();
    assert_eq!(contents(&fixture.path("out")), contents(&fixture.path("work")));
    assert!(!fixture.object_in("c", "blobs").exists());
}

#[tokio::test]
async fn a_bucket_that_has_gone_silent_is_passed_over() {
    let fixture = Fixture::with_regions().await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|key| (key.into(), "x".into()));
    let mut access = StoreAccess::from_variables(keys);
    access.endpoint = Some(format!("a=http://{}", silent.local_addr().unwrap()));
    let stores = format!(
        "a=s3://bucket,b={},c={}",
        fixture.path("b").display(),
        fixture.path("c").display()
    );
    let store = Store::open_with(stores, &access).unwrap().cluster(ClusterId::default());

    assert!(store.is_marked().await.unwrap());
    let digest = store.workdirs().put_blob(&fixture.tenant, b"blob".into()).await.unwrap();
    assert!(store.workdirs().has(&fixture.tenant, digest).await.unwrap());
    let alone = store.only(&named(&["a"])).workdirs();
    assert_fails!(alone.has(&fixture.tenant, digest).await, Unavailable, "does not answer");
}

#[test]
fn a_list_of_stores_names_each_region_once() {
    let parse = |text: &str| text.parse::<Locations>().map(|all| all.to_string());
    assert_eq!(parse(" East = S3://e/x/ , west=/w").unwrap(), "east=s3://e/x,west=/w");
    assert_eq!(parse("/mnt/a=b,c").unwrap(), "/mnt/a=b,c");
    assert_fails!(parse("east=/e,/w"), Refused, "a region for each");
    assert_fails!(parse("east=/e,EAST=/w"), Refused, "twice");
    assert_fails!(parse("east=/e,west=/e"), Refused, "its own");
    assert_fails!(parse("east=/e,west="), Refused, "region west");
}
