//! A checkpoint comes back whole and exact, or not at all.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::pin::pin;

use futures_util::future::try_join_all;
use godwit_artifacts::{PartSource, StoreError, digest};
use godwit_events::units::ByteSize;
use godwit_events::{Checkpoint, CheckpointId, JobId, Part, Rank, Timestamp};
use serde_json::{Value, json};

use crate::fixture::{
    DAMAGES, Fixture, assert_fails, contents, noise, paths, remove, step, stepwise,
};

const JOB: JobId = JobId(7);
const ID: CheckpointId = CheckpointId { attempt: 2, save: 3 };
pub(crate) const PREFIX: &str = "checkpoints/ml/7/1-2-3";

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) fn checkpoint(parts: Vec<Part>) -> Checkpoint {
    Checkpoint {
        id: ID,
        epoch: 1,
        entry: "e".into(),
        step: None,
        taken_at: Timestamp(0),
        parts,
        origin: None,
        stores: Vec::new(),
    }
}

impl Fixture {
    pub(crate) async fn store_part(&self, rank: Rank, entry: &str, in_place: bool) -> Result<Part> {
        let source = PartSource {
            rank,
            entry: &self.path(entry),
            fence: &self.fence,
            marker: "DONE",
            in_place,
        };
        self.store.checkpoints().upload_part(&self.tenant, JOB, 1, ID, source).await
    }

    /// Uploads one folder for each rank.
    async fn upload(&self, entries: &[&str]) -> Result<Checkpoint> {
        let mut parts = Vec::new();
        for (rank, entry) in (0..).zip(entries) {
            parts.push(self.store_part(rank, entry, false).await?);
        }
        Ok(checkpoint(parts))
    }

    pub(crate) async fn restore(&self, checkpoint: &Checkpoint) -> Result<PathBuf> {
        let dest = self.path("node/restored");
        self.store.checkpoints().restore(&self.tenant, JOB, checkpoint, &dest, &self.fence).await
    }

    fn assert_nothing_restored(&self) {
        let node = self.path("node");
        assert!(!node.exists() || paths(&node).is_empty(), "{:?}", paths(&node));
    }
}

#[tokio::test]
async fn every_kind_of_thing_in_an_entry_survives() {
    let fixture = Fixture::new().await;
    fixture.write("a/weights", noise((17 << 20) + 5));
    fixture.write("a/DONE", "");
    fixture.write("a/deep/er/run.sh", "true");
    fixture.make_executable("a/deep/er/run.sh");
    fs::create_dir(fixture.path("a/empty")).unwrap();
    fixture.link("a/deep/er/up", "../../weights");
    fixture.link("a/dangling", "./deep/nothing");
    let long = [b'n'; 255];
    for name in [&b"100%25 \"new\"\nline"[..], b"x#1", b"...", b"\xff\xfe", &long] {
        fixture.write(Path::new("a").join(OsStr::from_bytes(name)), "odd");
    }

    // Spawned, because the agent needs these futures to be `Send`.
    let test = tokio::spawn(async move {
        let checkpoint = fixture.upload(&["a"]).await.unwrap();
        assert_eq!(checkpoint.parts[0].bytes, ByteSize((17 << 20) + 5 + 4 + 5 * 3));
        fixture.write("node/restored/stale", "from an earlier try");
        let restored = fixture.restore(&checkpoint).await.unwrap();
        assert_eq!(restored, fixture.path("node/restored"));
        assert_eq!(contents(&restored), contents(&fixture.path("a")));
    });
    test.await.unwrap();
}

#[tokio::test]
async fn files_of_any_size_share_a_few_pieces_wherever_those_are_cut() {
    const PIECE: usize = 8 << 20;
    let fixture = Fixture::new().await;
    let bytes = noise(PIECE + 2000);
    // One ends with a piece, one fills the next, an empty one follows, and one straddles two.
    fixture.write("a/1", &bytes[1..PIECE - 9]);
    fixture.write("a/2", &bytes[2..12]);
    fixture.write("a/3", &bytes[3..PIECE + 3]);
    fixture.write("a/4", "");
    (0..1000).for_each(|n| fixture.write(format!("a/5/{n}"), &bytes[n..2 * n]));
    fixture.write("a/6", &bytes);
    // Of these, only the last is needed, so its first piece is not.
    fixture.write("b/3", &bytes[3..PIECE + 3]);
    fixture.write("b/7", "only here");
    let checkpoint = fixture.upload(&["a", "b"]).await.unwrap();
    assert_eq!(paths(&fixture.object(&format!("{PREFIX}/0"))), ["0", "1", "2", "3"]);

    remove(&fixture.object(&format!("{PREFIX}/1/0")));
    let restored = fixture.restore(&checkpoint).await.unwrap();
    fixture.write("a/7", "only here");
    assert_eq!(contents(&restored), contents(&fixture.path("a")));
}

#[tokio::test]
async fn more_transfers_than_there_are_buffers_all_finish() {
    let fixture = Fixture::new().await;
    let names: Vec<_> = (0..20).map(|rank| format!("rank-{rank}")).collect();
    names.iter().for_each(|name| fixture.write(format!("{name}/{name}"), name));
    let uploads = (0..).zip(&names).map(|(rank, name)| fixture.store_part(rank, name, false));
    let checkpoint = checkpoint(try_join_all(uploads).await.unwrap());

    let (store, dests) = (fixture.store.checkpoints(), ["x", "y", "z"].map(|to| fixture.path(to)));
    let restore = |dest| store.restore(&fixture.tenant, JOB, &checkpoint, dest, &fixture.fence);
    for restored in try_join_all(dests.iter().map(PathBuf::as_path).map(restore)).await.unwrap() {
        assert_eq!(paths(&restored).len(), names.len());
    }
}

#[tokio::test]
async fn the_parts_of_a_gang_are_joined() {
    let fixture = Fixture::new().await;
    for rank in ["a", "b"] {
        fixture.write(format!("{rank}/shards/{rank}"), rank);
        fixture.write(format!("{rank}/config"), "the same on both");
        fixture.write(format!("{rank}/DONE"), format!("written on host {rank}"));
    }
    fs::create_dir(fixture.path("empty")).unwrap();
    let checkpoint = fixture.upload(&["a", "absent", "b", "empty"]).await.unwrap();
    assert_eq!(checkpoint.parts[1].bytes, ByteSize(0));

    let restored = fixture.restore(&checkpoint).await.unwrap();
    assert_eq!(paths(&restored), ["DONE", "config", "shards", "shards/a", "shards/b"]);
    assert_eq!(fs::read(restored.join("shards/b")).unwrap(), b"b");
    assert_eq!(fs::read(restored.join("DONE")).unwrap(), b"written on host a");
}

#[tokio::test]
async fn different_things_at_one_path_clash() {
    let rivals: [fn(&Fixture); 3] = [
        |fixture| fixture.write("b/model", "two"),
        |fixture| fixture.write("b/model/inner", "one"),
        |fixture| fixture.link("b/model", "elsewhere"),
    ];
    for rival in rivals {
        let fixture = Fixture::new().await;
        fixture.write("a/model", "one");
        rival(&fixture);
        let words = "ranks 0 and 1 wrote different contents to \"model\"";
        assert_fails!(fixture.upload(&["a", "b"]).await, Clash, words);
    }
}

#[tokio::test]
async fn of_two_members_that_upload_at_once_one_sees_the_clash() {
    for _ in 0..10 {
        let fixture = Fixture::new().await;
        fixture.write("a/model", "one");
        fixture.write("b/model", "two");
        let (a, b) =
            tokio::join!(fixture.store_part(0, "a", false), fixture.store_part(1, "b", false));
        assert_fails!(a.and(b), Clash, "model");
    }
}

#[test]
fn a_change_during_the_upload_abandons_the_part() {
    stepwise(change_during_the_upload());
}

async fn change_during_the_upload() {
    let changes: [fn(&Fixture); 5] = [
        |fixture| fixture.write("a/first", "longer than it was"),
        |fixture| fixture.write("a/added", ""),
        |fixture| remove(&fixture.path("a/first")),
        |fixture| {
            fixture.write("a/first", "two");
            let file = fs::File::open(fixture.path("a/first")).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        },
        |fixture| {
            // The same size and time, so only the inode tells.
            fixture.write("twin", "two");
            let time = fs::metadata(fixture.path("a/first")).unwrap().modified().unwrap();
            fs::File::open(fixture.path("twin")).unwrap().set_modified(time).unwrap();
            fs::rename(fixture.path("twin"), fixture.path("a/first")).unwrap();
        },
    ];
    for change in changes {
        let fixture = Fixture::new().await;
        fixture.write("a/first", "one");
        let mut upload = pin!(fixture.store_part(0, "a", false));
        while !fixture.object(&format!("{PREFIX}/0")).exists() {
            step(upload.as_mut()).await;
        }
        change(&fixture);
        assert_fails!(upload.await, Changed, "changed while it was being stored");
        assert!(!fixture.object(&format!("{PREFIX}/manifests/0")).exists());
    }
}

#[tokio::test]
async fn a_repeated_upload_leaves_the_first_intact() {
    let fixture = Fixture::new().await;
    fixture.write("a/model", "as it was saved");
    let first = fixture.upload(&["a"]).await.unwrap();
    fixture.write("a/model", "overwritten since");
    assert_eq!(fixture.upload(&["a"]).await.unwrap(), first);
    let restored = fixture.restore(&first).await.unwrap();
    assert_eq!(fs::read(restored.join("model")).unwrap(), b"as it was saved");
}

#[tokio::test]
async fn links_that_may_leave_the_entry_are_refused() {
    for target in ["/etc/hostname", "../../secret", "../..", "../sub/../..", "here/../../x"] {
        let fixture = Fixture::new().await;
        fixture.link("a/sub/here", "..");
        fixture.link("a/sub/out", target);
        assert_fails!(fixture.upload(&["a"]).await, Refused, "\"sub/out\" links to");
    }
}

#[tokio::test]
async fn an_entry_is_a_folder_of_ordinary_things() {
    let fixture = Fixture::new().await;
    fixture.write("a/model", "");
    fixture.link("alias", "a");
    assert_fails!(fixture.upload(&["alias"]).await, Refused, "as a folder");
    assert_fails!(fixture.upload(&["a/model"]).await, Refused, "as a folder");
    let _socket = UnixListener::bind(fixture.path("a/socket")).unwrap();
    assert_fails!(fixture.upload(&["a"]).await, Refused, "\"socket\" is a pipe, socket or device");
}

#[tokio::test]
async fn damage_to_any_object_is_found_and_nothing_is_restored() {
    for (object, words) in [("1/0", "\"b\""), ("manifests/1", "the manifest of rank 1")] {
        for damage in DAMAGES {
            let fixture = Fixture::new().await;
            fixture.write("a/a", noise(100));
            fixture.write("b/b", noise(200));
            let checkpoint = fixture.upload(&["a", "b"]).await.unwrap();
            damage(&fixture.object(&format!("{PREFIX}/{object}")));
            assert_fails!(fixture.restore(&checkpoint).await, Damaged, words);
            fixture.assert_nothing_restored();
        }
    }
}

#[tokio::test]
async fn a_missing_mount_or_a_bad_local_disk_is_not_called_damage() {
    let fixture = Fixture::new().await;
    fixture.write("a/model", "fine");
    let checkpoint = fixture.upload(&["a"]).await.unwrap();

    fs::rename(fixture.path("store"), fixture.path("unmounted")).unwrap();
    assert_fails!(fixture.restore(&checkpoint).await, Unavailable, "is it mounted?");
    fs::rename(fixture.path("unmounted"), fixture.path("store")).unwrap();

    fixture.write("node", "a file where the folder should be");
    assert_fails!(fixture.restore(&checkpoint).await, Local, "node");
    remove(&fixture.path("node"));
    fixture.restore(&checkpoint).await.unwrap();
}

/// A checkpoint whose only part has this manifest, with a correct checksum.
fn forge(fixture: &Fixture, version: u32, items: Value) -> Checkpoint {
    let json = json!({"version": version, "body": {"marker": "DONE", "items": items}}).to_string();
    fixture.write(fixture.object(&format!("{PREFIX}/manifests/0")), &json);
    checkpoint(vec![Part { bytes: ByteSize(0), manifest: digest(json.as_bytes()) }])
}

#[tokio::test]
async fn a_manifest_cannot_reach_outside_the_destination() {
    let fixture = Fixture::new().await;
    let file = |path: &str| json!({"path": path, "type": "file", "size": 0, "blake3": digest(b""), "executable": false});
    let link = |path: &str, target: &str| json!({"path": path, "type": "link", "target": target});
    for items in [
        json!([file("../escaped")]),
        json!([file("%2E%2E%2Fescaped")]),
        json!([file(fixture.path("node/escaped").to_str().unwrap())]),
        json!([file("")]),
        json!([link("out", ".."), file("out/escaped")]),
        json!([link("here", "."), link("here/out", ".."), file("out/escaped")]),
    ] {
        let checkpoint = forge(&fixture, 1, items);
        assert_fails!(fixture.restore(&checkpoint).await, Damaged, "not inside the entry");
        fixture.assert_nothing_restored();
    }

    let newer = forge(&fixture, 2, json!("anything"));
    assert_fails!(fixture.restore(&newer).await, Refused, "upgrade Godwit");
    // This is also the stored format, which later releases must still read.
    let sound = forge(&fixture, 1, json!([file("a%25"), link("b", "a%25")]));
    assert_eq!(paths(&fixture.restore(&sound).await.unwrap()), ["a%", "b"]);
}

#[tokio::test]
async fn an_entry_kept_in_place_is_hashed_and_never_copied() {
    for damage in DAMAGES {
        let fixture = Fixture::new().await;
        fixture.write("shared/e/model", noise(1000));
        fixture.write("shared/e/DONE", "");
        let mut parts = Vec::new();
        for rank in 0..2 {
            parts.push(fixture.store_part(rank, "shared/e", true).await.unwrap());
            fixture.write("shared/e/DONE", format!("written late by rank {rank}"));
        }
        assert_eq!(parts[0].bytes.0 + parts[1].bytes.0, 1000);
        assert_eq!(paths(&fixture.object(PREFIX)), ["manifests", "manifests/0", "manifests/1"]);

        let checkpoint = checkpoint(parts);
        assert_eq!(fixture.restore(&checkpoint).await.unwrap(), fixture.path("shared/e"));
        fixture.assert_nothing_restored();

        damage(&fixture.path("shared/e/model"));
        assert_fails!(fixture.restore(&checkpoint).await, Damaged, "shared/e/model");
    }
}

#[tokio::test]
async fn pruning_deletes_only_the_spent_saves_of_its_job() {
    let fixture = Fixture::new().await;
    let (checkpoints, tenant) = (fixture.store.checkpoints(), &fixture.tenant);
    fixture.write("a/model", "weights");
    let source = PartSource {
        rank: 0,
        entry: &fixture.path("a"),
        fence: &fixture.fence,
        marker: "DONE",
        in_place: false,
    };
    let mut stored = Vec::new();
    for (epoch, attempt, save) in
        [(0, 9, 9), (1, 1, 1), (1, 1, 2), (1, 2, 9), (1, 2, 10), (2, 1, 1)]
    {
        let id = CheckpointId { attempt, save };
        let part = checkpoints.upload_part(tenant, JOB, epoch, id, source).await.unwrap();
        stored.push(Checkpoint { id, epoch, ..checkpoint(vec![part]) });
    }
    checkpoints.upload_part(tenant, JobId(70), 0, ID, source).await.unwrap();
    // What a node leaves when it is killed in the middle of a file.
    fixture.write(fixture.object("checkpoints/ml/7/1-1-3/0/0#1"), "half");
    let left = || {
        let paths = paths(&fixture.object("checkpoints/ml/7"));
        paths.into_iter().filter(|path| !path.contains('/')).collect::<Vec<_>>()
    };

    checkpoints.prune(tenant, JOB, |_, _| false).await.unwrap();
    assert_eq!(left().len(), 7);

    let kept = [stored[1].clone(), stored[3].clone()];
    let is_spent =
        |epoch, id: CheckpointId| epoch == 0 || matches!((id.attempt, id.save), (1, 2 | 3));
    checkpoints.prune(tenant, JOB, is_spent).await.unwrap();
    let mut jobs = checkpoints.jobs().await.unwrap();
    jobs.sort();
    assert_eq!(jobs, [(tenant.clone(), JOB), (tenant.clone(), JobId(70))]);
    assert_eq!(left(), ["1-1-1", "1-2-10", "1-2-9", "2-1-1"]);
    assert!(fixture.object("checkpoints/ml/70/0-2-3").exists());
    for checkpoint in &kept {
        fixture.restore(checkpoint).await.unwrap();
    }
}
