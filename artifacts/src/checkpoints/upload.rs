//! Storing one member's part: list, copy, list again, write the manifest, compare with the others.

use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use godwit_events::units::ByteSize;
use godwit_events::{CheckpointId, Digest, JobId, Part, Rank, TenantName};
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::listing::{self, Found, HashingReader};
use super::manifest::{Content, Item, Manifest, Name, Union};
use super::{CHUNK_BYTES, Checkpoints, Keys};
use crate::error::Result;
use crate::tasks::few_at_a_time;
use crate::{Fence, StoreError, digest, versioned};

/// The most chunks that cloud stores accept for one object.
const MAX_CHUNKS: u64 = 10_000;

/// One member's copy of a complete entry.
#[derive(Clone, Copy, Debug)]
pub struct PartSource<'a> {
    pub rank: Rank,
    /// The entry's folder. If it is absent or empty, so is the part.
    pub entry: &'a Path,
    /// Holds the entry.
    pub fence: &'a Fence,
    /// The job's `checkpoint.complete`. Ranks may write different things in this file.
    pub marker: &'a str,
    /// The entry is on a shared file system: hash its files, and copy nothing.
    pub in_place: bool,
}

impl Checkpoints {
    /// Stores one member's part durably. Once a call has stored it, a repeat gives the same part.
    ///
    /// [`StoreError::Changed`], [`StoreError::Clash`] and [`StoreError::Refused`] mean that this
    /// save must be abandoned.
    pub async fn upload_part(
        &self,
        tenant: &TenantName,
        job: JobId,
        epoch: u32,
        id: CheckpointId,
        source: PartSource<'_>,
    ) -> Result<Part> {
        let keys = Keys::new(tenant, job, epoch, id);
        let rank = source.rank;
        // An agent that restarts may be asked again after the log took its first answer, so
        // the files of a finished part are never rewritten.
        let json: Bytes = match self.objects.get(&keys.manifest(rank)).await? {
            Some(json) => json,
            None => versioned::to_json(&self.store_files(&keys, source).await?).into(),
        };
        let manifest = Manifest::from_json(&json, rank)?;
        let part = Part {
            // On a shared file system every member sees the same files. They count once.
            bytes: ByteSize(if source.in_place && rank > 0 { 0 } else { manifest.bytes() }),
            manifest: digest(&json),
        };
        // Each member writes before it reads, so of any two at least one sees the other.
        self.objects.put(&keys.manifest(rank), json).await?;
        self.check_against_others(&keys, rank, &manifest).await?;
        Ok(part)
    }

    async fn store_files(&self, keys: &Keys, source: PartSource<'_>) -> Result<Manifest> {
        let entry = source.entry.to_owned();
        let before = listing::list(source.fence, &entry).await?;
        let mut work = Vec::with_capacity(before.len());
        for (position, (path, found)) in before.iter().enumerate() {
            let copy_to = (!source.in_place).then(|| keys.file(source.rank, position));
            work.push(self.store_item(source, path, found, copy_to));
        }
        let items = few_at_a_time(work).await?;
        if let Some(path) =
            listing::difference(&before, &listing::list(source.fence, &entry).await?)
        {
            return Err(StoreError::Changed { path: entry.join(path) });
        }
        let marker: PathBuf =
            Path::new(source.marker).components().filter(|c| *c != Component::CurDir).collect();
        Ok(Manifest {
            in_place: source.in_place.then_some(Name(entry)),
            marker: Name(marker),
            items,
        })
    }

    async fn store_item(
        &self,
        source: PartSource<'_>,
        path: &Path,
        found: &Found,
        copy_to: Option<String>,
    ) -> Result<Item> {
        let content = match found {
            Found::Folder => Content::Folder,
            Found::Link(target) => Content::Link { target: Name(target.clone()) },
            Found::File(stamp) => {
                let reader =
                    HashingReader::open(source.fence, source.entry.join(path), *stamp).await?;
                let blake3 = match copy_to {
                    // Boxed, because the work for every file of the entry is queued at once.
                    Some(key) if stamp.size > 0 => {
                        Box::pin(self.copy(reader, stamp.size, &key)).await?
                    }
                    _ => reader.digest().await?,
                };
                Content::File { size: stamp.size, blake3, executable: stamp.executable }
            }
        };
        Ok(Item { path: Name(path.into()), content })
    }

    async fn copy(&self, reader: HashingReader, size: u64, key: &str) -> Result<Digest> {
        let chunk_bytes = CHUNK_BYTES.max(size.div_ceil(MAX_CHUNKS));
        let mut writer = self.objects.writer(key, chunk_bytes as usize);
        let copied = pour(reader, &mut writer, chunk_bytes).await;
        if copied.is_ok() {
            writer.shutdown().await.map_err(StoreError::unavailable)?;
        } else {
            // The first failure is the one to report, and pruning removes whatever is left.
            let _ = writer.abort().await;
        }
        copied
    }

    async fn check_against_others(&self, keys: &Keys, rank: Rank, ours: &Manifest) -> Result<()> {
        let mut union = Union::default();
        union.add(rank, ours)?;
        let stored = self.objects.list(&keys.manifests()).await?;
        let mut work = Vec::new();
        for (name, _) in stored {
            let Some(other) = name.parse().ok().filter(|other| *other != rank) else { continue };
            let union = &union;
            work.push(async move {
                let Some(json) = self.objects.get(&keys.manifest(other)).await? else {
                    return Ok(());
                };
                union.check(other, &Manifest::from_json(&json, other)?)
            });
        }
        few_at_a_time(work).await.map(drop)
    }
}

async fn pour(mut reader: HashingReader, to: &mut BufWriter, chunk_bytes: u64) -> Result<Digest> {
    while !reader.is_done() {
        let chunk;
        (reader, chunk) = reader.read(chunk_bytes).await?;
        to.put(chunk.into()).await.map_err(StoreError::unavailable)?;
    }
    reader.digest().await
}
