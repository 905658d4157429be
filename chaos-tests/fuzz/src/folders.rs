//! What becomes a folder on a node: a checkpoint's manifest, and a workdir's tar. Nothing may be
//! made beside the folder, and a refusal must leave nothing at all.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use godwit_artifacts::{CheckpointSource, Store, StoreError, digest, download, workdir_index};
use godwit_events::units::ByteSize;
use godwit_events::{Checkpoint, CheckpointId, ClusterId, Part, Rank, TenantName, Timestamp};
use serde_json::json;
use tar::{Builder, EntryType, Header};
use tokio::runtime::Runtime;

use crate::{Target, scratch};

const WEIGHTS: &[u8] = b"weights";

pub(crate) const MANIFEST: Target = Target {
    name: "manifest",
    try_input: |bytes| {
        let checkpoint = Checkpoint {
            id: CheckpointId { attempt: 1, save: 1 },
            epoch: 1,
            entry: "step-1".into(),
            step: None,
            taken_at: Timestamp(1),
            parts: vec![Part { bytes: ByteSize(WEIGHTS.len() as u64), manifest: digest(bytes) }],
            origin: None,
            stores: Vec::new(),
        };
        stays_inside(async |dest| download(&OnePiece(bytes), &checkpoint, dest).await)
    },
    seeds: || {
        let file = |path: &str, bytes: &[u8]| {
            let (size, blake3) = (bytes.len(), digest(bytes));
            json!({"path": path, "type": "file", "size": size, "blake3": blake3, "executable": false})
        };
        let items = [
            file("DONE", b""),
            json!({"path": "a", "type": "folder"}),
            json!({"path": "a/link", "type": "link", "target": "../DONE"}),
            file("a/weights%0A", WEIGHTS),
        ];
        let body = json!({"in_place": null, "marker": "DONE", "items": items});
        vec![json!({"version": 1, "body": body}).to_string().into()]
    },
};

pub(crate) const TAR: Target = Target {
    name: "tar",
    try_input: |bytes| {
        let (folder, tenant) = (scratch(), TenantName::default());
        let store = Store::open(folder.path().to_string_lossy()).unwrap();
        let workdirs = store.cluster(ClusterId::default()).workdirs();
        stays_inside(async |dest| {
            let blob = workdirs.put_blob(&tenant, sealed(bytes)).await?;
            let id = workdirs.put_blob(&tenant, workdir_index(vec![blob])).await?;
            workdirs.unpack(&tenant, id, dest).await
        })
    },
    seeds: || {
        let mut tar = Builder::new(Vec::new());
        let header = |kind, size: usize| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(size as u64);
            header
        };
        let long = format!("./unlisted/{}", "n".repeat(120));
        tar.append_data(&mut header(EntryType::Directory, 0), "a", &[][..]).unwrap();
        tar.append_link(&mut header(EntryType::Symlink, 0), "a/link", "..").unwrap();
        tar.append_data(&mut header(EntryType::Regular, WEIGHTS.len()), long, WEIGHTS).unwrap();
        vec![tar.into_inner().unwrap()]
    },
};

/// Makes good the checksum of every block that looks like a header.
fn sealed(bytes: &[u8]) -> Vec<u8> {
    let mut tar = bytes.to_vec();
    for block in tar.as_chunks_mut().0 {
        let mut header = Header::new_old();
        *header.as_mut_bytes() = *block;
        if header.as_gnu().is_some() || header.as_ustar().is_some() {
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
    tar
}

/// Its manifest is the input.
struct OnePiece<'a>(&'a [u8]);

impl CheckpointSource for OnePiece<'_> {
    type Error = StoreError;

    async fn read(
        &self,
        _: Rank,
        piece: Option<u64>,
        what: String,
        into: &mut Vec<u8>,
    ) -> Result<(), StoreError> {
        into.extend(match piece {
            None => self.0,
            Some(0) => WEIGHTS,
            Some(_) => return Err(StoreError::Damaged(format!("{what} is missing"))),
        });
        Ok(())
    }
}

fn stays_inside(make: impl AsyncFnOnce(&Path) -> Result<(), StoreError>) -> bool {
    let parent = scratch();
    let is_made = block_on(make(&parent.path().join("dest"))).is_ok();
    let names = fs::read_dir(parent.path()).unwrap().map(|item| item.unwrap().file_name());
    assert_eq!(names.collect::<Vec<_>>(), Vec::from_iter(is_made.then_some("dest")));
    is_made
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
    });
    RUNTIME.block_on(work)
}
