//! Bringing a checkpoint back, all of it and verified, or not at all.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use godwit_events::{Checkpoint, Digest, JobId, Part, Rank, TenantName};

use super::listing::{HashingReader, Stamp};
use super::manifest::{Content, Manifest, Origin, Union};
use super::{CHUNK_BYTES, Checkpoints, Keys};
use crate::error::{AtPath, Result};
use crate::staging::Staging;
use crate::tasks::{blocking, few_at_a_time};
use crate::{Fence, StoreError, digest};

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
        let keys = Keys::new(tenant, job, checkpoint.epoch, checkpoint.id);
        let mut work = Vec::new();
        for (rank, part) in (0..).zip(&checkpoint.parts) {
            work.push(self.manifest(&keys, rank, part));
        }
        let manifests = few_at_a_time(work).await?;
        let mut union = Union::default();
        for (rank, manifest) in (0..).zip(&manifests) {
            union.add(rank, manifest).map_err(|clash| StoreError::Damaged(clash.to_string()))?;
        }
        match manifests.into_iter().find_map(|manifest| manifest.in_place) {
            Some(entry) => verify_in_place(shared, &entry.0, &union).await.map(|()| entry.0),
            None => self.download(&keys, union, dest).await.map(|()| dest.into()),
        }
    }

    async fn manifest(&self, keys: &Keys, rank: Rank, part: &Part) -> Result<Manifest> {
        let what = format!("the manifest of rank {rank}");
        match self.objects.get(&keys.manifest(rank)).await? {
            Some(json) if digest(&json) == part.manifest => Manifest::from_json(&json, rank),
            Some(_) => Err(StoreError::Damaged(format!("{what} fails its checksum"))),
            None => Err(self.objects.missing(what).await),
        }
    }

    async fn download(&self, keys: &Keys, union: Union, dest: &Path) -> Result<()> {
        let dest = dest.to_owned();
        let (staging, union) = blocking(move || Ok((lay_out(&union, &dest)?, union))).await?;
        let mut work = Vec::new();
        for (path, Origin { rank, position, content, .. }) in &union.0 {
            if let Content::File { size, blake3, .. } = *content {
                let wanted = Wanted { key: keys.file(*rank, *position), size, blake3 };
                work.push(self.download_file(staging.root().join(path), path, wanted));
            }
        }
        let downloaded = few_at_a_time(work).await;
        // On failure too: removing a half-built folder is as slow as any other file I/O.
        blocking(move || downloaded.and_then(|_| staging.finish())).await
    }

    async fn download_file(&self, at: PathBuf, path: &Path, wanted: Wanted) -> Result<()> {
        let Wanted { key, size, blake3 } = wanted;
        // An empty file has no object.
        if size > 0 {
            match self.objects.size(&key).await? {
                Some(stored) if stored == size => {}
                Some(stored) => return Err(wrong_size(path, stored, size)),
                None => return Err(self.objects.missing(format!("{path:?}")).await),
            }
        }
        let file = tokio::fs::OpenOptions::new().write(true).open(&at).await.at(&at)?;
        let mut file = file.into_std().await;
        let mut hasher = Box::new(blake3::Hasher::new());
        for start in (0..size).step_by(CHUNK_BYTES as usize) {
            let range = start..size.min(start + CHUNK_BYTES);
            let Some(chunk) = self.objects.get_range(&key, range).await? else {
                return Err(self.objects.missing(format!("{path:?}")).await);
            };
            let at = at.clone();
            (file, hasher) = blocking(move || {
                file.write_all(&chunk).at(&at)?;
                hasher.update(&chunk);
                Ok((file, hasher))
            })
            .await?;
        }
        check_digest(path, Digest(hasher.finalize().into()), blake3)
    }
}

struct Wanted {
    key: String,
    size: u64,
    blake3: Digest,
}

/// Makes every name first, with the files empty. A download that is dropped midway then creates
/// nothing, and cannot race with the removal of the folder.
fn lay_out(union: &Union, dest: &Path) -> Result<Staging> {
    let mut staging = Staging::new(dest)?;
    for (path, origin) in &union.0 {
        match &origin.content {
            Content::Folder => staging.folder(path, 0o777)?,
            Content::Link { target } => staging.link(path, &target.0)?,
            Content::File { executable, .. } => {
                staging.file(path, if *executable { 0o777 } else { 0o666 })?;
            }
        }
    }
    Ok(staging)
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
            let reader = HashingReader::open(fence, path.clone(), Stamp::from(&found)).await?;
            check_digest(&path, Box::pin(reader.digest()).await?, *blake3)
        }
        _ => Err(StoreError::Damaged(format!("{path:?} was replaced after it was saved"))),
    }
}

fn wrong_size(path: &Path, found: u64, saved: u64) -> StoreError {
    StoreError::Damaged(format!("{path:?} has {found} bytes, and was saved with {saved}"))
}

fn check_digest(path: &Path, found: Digest, saved: Digest) -> Result<()> {
    if found != saved {
        return Err(StoreError::Damaged(format!("{path:?} fails its checksum")));
    }
    Ok(())
}
