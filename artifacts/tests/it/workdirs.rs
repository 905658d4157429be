//! A workdir arrives as it was packed, and nothing in one can write outside its folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use godwit_artifacts::{PackedWorkdir, StoreError, pack};
use godwit_events::Digest;
use godwit_events::limits::{MAX_BLOB_BYTES, MAX_WORKDIR_BYTES};
use serde_json::json;
use tar::{EntryType, Header};

use crate::fixture::{DAMAGES, Fixture, assert_fails, contents, noise, paths};

impl Fixture {
    /// Uploads what the store lacks, as a client does, and says how many blobs that was.
    async fn submit(&self, packed: &PackedWorkdir) -> usize {
        let workdirs = self.store.workdirs();
        let missing = workdirs.missing(&self.tenant, &packed.digests()).await.unwrap();
        for &digest in &missing {
            assert_eq!(self.put(packed.blob(digest).unwrap()).await, digest);
        }
        missing.len()
    }

    async fn put(&self, blob: Vec<u8>) -> Digest {
        self.store.workdirs().put_blob(&self.tenant, blob).await.unwrap()
    }

    async fn unpack(&self, id: Digest) -> Result<PathBuf, StoreError> {
        let dest = self.path("node/work");
        self.store.workdirs().unpack(&self.tenant, id, &dest).await.map(|()| dest)
    }

    /// Packs a folder, and gives the copy that a node gets.
    async fn ship(&self, folder: &str) -> PathBuf {
        let packed = pack(&self.path(folder)).unwrap();
        self.submit(&packed).await;
        self.unpack(packed.id()).await.unwrap()
    }

    /// Unpacks a tar that `pack` did not make.
    async fn unpack_tar(&self, tar: &[u8]) -> Result<PathBuf, StoreError> {
        let blobs = [self.put(tar.into()).await];
        self.unpack_index(&blobs).await
    }

    async fn unpack_index(&self, blobs: &[Digest]) -> Result<PathBuf, StoreError> {
        let index = json!({"version": 1, "body": {"blobs": blobs}});
        self.unpack(self.put(index.to_string().into()).await).await
    }
}

#[tokio::test]
async fn a_folder_arrives_as_it_was() {
    let fixture = Fixture::new().await;
    fixture.write("w/data", noise(3 * MAX_BLOB_BYTES + 1));
    fixture.write("w/zeros", vec![0; 4 * MAX_BLOB_BYTES]);
    fixture.write("w/.env", "hidden");
    fixture.write("w/bin/run", "true");
    fixture.make_executable("w/bin/run");
    fixture.write(format!("w/{0}/{0}", "long".repeat(60)), "");
    fixture.write(Path::new("w").join(OsStr::from_bytes(b"\xff new\nline")), "odd");
    fixture.link("w/datasets", "/mnt/datasets");
    fixture.link("w/far", format!("../{}", "x".repeat(200)));
    fixture.link("w/loop", ".");
    fs::create_dir(fixture.path("w/empty")).unwrap();
    let expected = contents(&fixture.path("w"));
    let _left_out = UnixListener::bind(fixture.path("w/socket")).unwrap();

    // Spawned, because the agent needs these futures to be `Send`.
    let arrived = tokio::spawn(async move { contents(&fixture.ship("w").await) });
    assert_eq!(arrived.await.unwrap(), expected);
}

#[tokio::test]
async fn an_empty_folder_is_a_workdir_and_a_file_is_not() {
    let fixture = Fixture::new().await;
    fs::create_dir(fixture.path("w")).unwrap();
    assert!(paths(&fixture.ship("w").await).is_empty());
    fixture.write("file", "");
    assert_fails!(pack(&fixture.path("file")), Refused, "is not a folder");
    assert_fails!(pack(&fixture.path("absent")), Local, "absent");
}

#[tokio::test]
async fn equal_folders_are_uploaded_once_for_each_tenant() {
    let fixture = Fixture::new().await;
    for name in ["one/a", "one/b", "two/b", "two/a"] {
        fixture.write(name, "same");
    }
    File::open(fixture.path("two/a")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let [one, two] = ["one", "two"].map(|name| pack(&fixture.path(name)).unwrap());
    assert_eq!(one.id(), two.id());
    assert_eq!((fixture.submit(&one).await, fixture.submit(&two).await), (2, 0));

    let (workdirs, stranger) = (fixture.store.workdirs(), "other".parse().unwrap());
    assert_eq!(workdirs.missing(&stranger, &one.digests()).await.unwrap(), one.digests());
    let stolen = workdirs.unpack(&stranger, one.id(), &fixture.path("dest")).await;
    assert_fails!(stolen, Damaged, "is missing");

    fixture.make_executable("two/a");
    assert_ne!(pack(&fixture.path("two")).unwrap().id(), one.id());
}

#[tokio::test]
async fn gitignore_counts_everywhere_and_a_parents_only_in_a_repository() {
    let fixture = Fixture::new().await;
    fixture.write(".gitignore", "*.py\n");
    fixture.write("repo/.gitignore", "*.ckpt\n[z-a]\n");
    fixture.write("repo/w/.gitignore", "*.log\r\n!keep.log\r\nbuild/\r\n");
    for name in ["a.py", "a.log", "keep.log", "a.ckpt", "build/out", "sub/.git/HEAD"] {
        fixture.write(format!("repo/w/{name}"), "");
    }
    let outside = paths(&fixture.ship("repo/w").await);
    assert_eq!(outside, [".gitignore", "a.ckpt", "a.py", "keep.log", "sub"]);

    fixture.write("repo/.git/HEAD", "");
    assert_eq!(paths(&fixture.ship("repo/w").await), [".gitignore", "a.py", "keep.log", "sub"]);
}

#[tokio::test]
async fn an_oversized_folder_is_refused_by_its_largest_entries() {
    let fixture = Fixture::new().await;
    fixture.write("w/train.py", "print()");
    for name in ["w/data/one", "w/data/two", "w/model.bin"] {
        fixture.write(name, "");
        File::create(fixture.path(name)).unwrap().set_len(MAX_WORKDIR_BYTES * 50).unwrap();
    }
    let words = "more than 1Gi; the largest entries are \"data\" (100Gi), \"model.bin\" (50Gi)";
    assert_fails!(pack(&fixture.path("w")), Refused, words);

    fixture.write("w/.gitignore", "data\n*.bin\n");
    assert_eq!(paths(&fixture.ship("w").await), [".gitignore", "train.py"]);
}

#[tokio::test]
async fn a_damaged_blob_is_found_and_the_next_submission_mends_it() {
    for (damage, number) in DAMAGES.into_iter().zip([0, 1, 2, 1]) {
        let fixture = Fixture::new().await;
        fixture.write("w/data", noise(MAX_BLOB_BYTES));
        let packed = pack(&fixture.path("w")).unwrap();
        assert_eq!(fixture.submit(&packed).await, 3);
        fs::create_dir(fixture.path("node")).unwrap();

        let blob = packed.digests()[number].to_string();
        damage(&fixture.object(&format!("blobs/ml/{blob}")));
        assert_fails!(fixture.unpack(packed.id()).await, Damaged, &blob);
        assert!(paths(&fixture.path("node")).is_empty());

        assert_eq!(fixture.submit(&packed).await, 1);
        fixture.unpack(packed.id()).await.unwrap();
    }
}

/// One entry of a tar, with none of the checks that a builder makes.
fn entry(kind: EntryType, path: &str, target: &str, data: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_link_name_literal(target).unwrap();
    header.set_entry_type(kind);
    header.set_mode(0o4755);
    header.set_size(data.len() as u64);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

#[tokio::test]
async fn a_tar_cannot_write_outside_by_path_or_link() {
    let fixture = Fixture::new().await;
    fixture.write("node/victim", "untouched");
    let before = contents(&fixture.path("node"));
    let file = |path: &str| entry(EntryType::Regular, path, "", b"overwritten");
    let link = |path, target| entry(EntryType::Symlink, path, target, b"");
    let folder = |path| entry(EntryType::Directory, path, "", b"");
    for tar in [
        vec![file("../victim")],
        vec![file(fixture.path("node/new").to_str().unwrap())],
        vec![folder("a"), file("a/../../new")],
        vec![link("out", ".."), file("out/new")],
        vec![link("out", ".."), folder("out"), file("out/new")],
        vec![folder("out"), link("out", ".."), file("out/new")],
        vec![link("alias", "../victim"), file("alias")],
        vec![link("alias", "../new"), file("alias")],
        vec![entry(EntryType::Link, "alias", "../victim", b"")],
        vec![entry(EntryType::Fifo, "pipe", "", b"")],
    ] {
        assert_fails!(fixture.unpack_tar(&tar.concat()).await, Damaged, "");
        assert_eq!(contents(&fixture.path("node")), before);
    }
}

#[tokio::test]
async fn special_mode_bits_are_dropped() {
    let fixture = Fixture::new().await;
    let dest = fixture.unpack_tar(&entry(EntryType::Regular, "run", "", b"x")).await.unwrap();
    assert_eq!(fs::metadata(dest.join("run")).unwrap().mode() & 0o7700, 0o700);
}

#[tokio::test]
async fn malformed_and_oversized_uploads_are_refused() {
    let fixture = Fixture::new().await;
    let file = entry(EntryType::Regular, "file", "", &noise(2000));
    assert_fails!(fixture.unpack_tar(&file[..1024]).await, Damaged, "in the middle of \"file\"");
    assert_fails!(fixture.unpack_tar(&noise(2000)).await, Damaged, "malformed");
    let long_name = entry(EntryType::GNULongName, "././@LongLink", "", &vec![b'n'; 100_000]);
    assert_fails!(fixture.unpack_tar(&[long_name, file].concat()).await, Damaged, "too long");

    let not_an_index = fixture.put(b"text".into()).await;
    assert_fails!(fixture.unpack(not_an_index).await, Damaged, "the workdir's index");
    assert_fails!(fixture.unpack_index(&vec![not_an_index; 5000]).await, Damaged, "blobs");

    let workdirs = fixture.store.workdirs();
    let too_large = workdirs.put_blob(&fixture.tenant, vec![0; MAX_BLOB_BYTES + 1]).await;
    assert_fails!(too_large, Refused, "at most 524288 bytes");
}
