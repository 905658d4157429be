//! Bringing a checkpoint back, all of it and verified, or not at all.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use godwit_events::api::{CheckpointChunk, ReadCheckpoint};
use godwit_events::limits::MAX_BLOB_BYTES;
use godwit_events::{Checkpoint, JobId, Rank, TenantName};

use super::download::{self, CheckpointSource, check_digest};
use super::listing::{Stamp, digest_of};
use super::manifest::{Content, Origin, Union};
use super::{Checkpoints, Keys};
use crate::error::{AtPath, Result};
use crate::replicas::Replicas;
use crate::staging::Staging;
use crate::tasks::{blocking, few_at_a_time};
use crate::{Fence, StoreError};

impl Checkpoints {
    /// Returns a folder that holds the union of all parts, with every file checked.
    ///
    /// That is `dest`, which replaces any folder of that name only once it is whole. A checkpoint
    /// that was kept in place is checked where it lies, within `shared`, and its path is returned.
    /// Only [`StoreError::Damaged`] means that the checkpoint itself is bad.
    pub async fn restore(
        &self,
        tenant: &TenantName,
        job: JobId,
        checkpoint: &Checkpoint,
        dest: &Path,
        shared: &Fence,
    ) -> Result<PathBuf> {
        let keys = &Keys::of(tenant, job, checkpoint);
        self.with_any_copy(checkpoint, |objects| async move {
            let source = Stored { objects, keys };
            match download::contents(&source, checkpoint).await? {
                (union, Some(entry)) => {
                    verify_in_place(shared, &entry, &union).await.map(|()| entry)
                }
                (union, None) => download::fetch(&source, union, dest, Staging::finish)
                    .await
                    .map(|()| dest.into()),
            }
        })
        .await
    }

    /// The entry's path on a shared file system, if it was kept in place.
    pub async fn place_of(
        &self,
        tenant: &TenantName,
        job: JobId,
        checkpoint: &Checkpoint,
    ) -> Result<Option<PathBuf>> {
        let keys = &Keys::of(tenant, job, checkpoint);
        let Some(first) = checkpoint.parts.first() else { return Ok(None) };
        self.with_any_copy(checkpoint, |objects| async move {
            let source = Stored { objects, keys };
            let (_, manifest) = download::manifest(&source, 0, first.manifest).await?;
            Ok(manifest.in_place.map(|entry| entry.0))
        })
        .await
    }

    /// As much of one object as fits a message, for a client that checks it itself.
    pub async fn read(&self, tenant: &TenantName, at: &ReadCheckpoint) -> Result<CheckpointChunk> {
        let key = Keys::new(tenant, at.job, at.epoch, at.id).object(at.rank, at.piece);
        let missing = || self.objects.missing(format!("checkpoint {} of job {}", at.id, at.job));
        let Some(size) = self.objects.size(&key).await? else { return Err(missing().await) };
        let range = at.offset..size.min(at.offset.saturating_add(MAX_BLOB_BYTES as u64));
        let is_last = range.end == size;
        if range.is_empty() {
            return Ok(CheckpointChunk { data: Vec::new(), is_last });
        }
        match self.objects.get_range(&key, range).await? {
            Some(data) => Ok(CheckpointChunk { data: data.into(), is_last }),
            None => Err(missing().await),
        }
    }
}

struct Stored<'a> {
    objects: Replicas,
    keys: &'a Keys,
}

impl CheckpointSource for Stored<'_> {
    type Error = StoreError;

    async fn read(
        &self,
        rank: Rank,
        piece: Option<u64>,
        what: String,
        into: &mut Vec<u8>,
    ) -> Result<()> {
        match self.objects.read_into(&self.keys.object(rank, piece), into).await? {
            Some(()) => Ok(()),
            None => Err(self.objects.missing(what).await),
        }
    }
}

async fn verify_in_place(fence: &Fence, entry: &Path, union: &Union) -> Result<()> {
    let mut work = Vec::new();
    for (path, origin) in &union.0 {
        work.push(verify_item(fence, entry.join(path), origin));
    }
    few_at_a_time(work).await.map(drop)
}

async fn verify_item(fence: &Fence, path: PathBuf, origin: &Origin) -> Result<()> {
    let (way_in, at) = (fence.clone(), path.clone());
    let examine = |item: &Path| Ok((fs::symlink_metadata(item)?, fs::read_link(item).ok()));
    let (found, link) = blocking(move || match way_in.at(&at, examine) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(StoreError::Damaged(format!("{at:?} is missing")))
        }
        found => found.at(&at),
    })
    .await?;
    match &origin.content {
        // Ranks share this one file, and a slow one may write it again after it was hashed.
        _ if origin.is_marker => Ok(()),
        Content::Folder if found.is_dir() => Ok(()),
        Content::Link { target } if link.as_ref() == Some(&target.0) => Ok(()),
        Content::File { size, .. } if found.is_file() && found.len() != *size => {
            Err(wrong_size(&path, found.len(), *size))
        }
        Content::File { blake3, .. } if found.is_file() => {
            check_digest(&path, digest_of(fence, path.clone(), Stamp::from(&found)).await?, *blake3)
        }
        _ => Err(StoreError::Damaged(format!("{path:?} was replaced after it was saved"))),
    }
}

fn wrong_size(path: &Path, found: u64, saved: u64) -> StoreError {
    StoreError::Damaged(format!("{path:?} has {found} bytes, and was saved with {saved}"))
}
