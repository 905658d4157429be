//! Copying a checkpoint to another region's store. Every file is checked on the way, so that a
//! second copy is never one of a damaged first.

use std::collections::VecDeque;
use std::path::PathBuf;

use bytes::Bytes;
use godwit_events::{Checkpoint, Digest, JobId, Rank, TenantName};

use super::download::check_digest;
use super::manifest::{Content, Manifest};
use super::pieces::PIECE_BYTES;
use super::{Checkpoints, Keys};
use crate::error::Result;
use crate::replicas::Replicas;
use crate::tasks::{blocking, few_at_a_time};
use crate::{StoreError, digest};

/// Bounds the memory of one copy.
const PIECES_AT_ONCE: u64 = 4;

impl Checkpoints {
    /// Copies from a store that the checkpoint names. Of one that was kept in place, only the
    /// manifests are copied. Safe to repeat.
    pub async fn copy_to(
        &self,
        region: &str,
        tenant: &TenantName,
        job: JobId,
        checkpoint: &Checkpoint,
    ) -> Result<()> {
        let (to, keys) = (&self.objects.only(&[region.into()]), &Keys::of(tenant, job, checkpoint));
        self.with_any_copy(checkpoint, |from| async move {
            for (rank, part) in (0..).zip(&checkpoint.parts) {
                copy_part(&from, to, keys, rank, part.manifest).await?;
            }
            Ok(())
        })
        .await
    }
}

async fn copy_part(
    from: &Replicas,
    to: &Replicas,
    keys: &Keys,
    rank: Rank,
    saved: Digest,
) -> Result<()> {
    let json = fetch(from, keys.manifest(rank)).await?;
    if digest(&json) != saved {
        return Err(StoreError::Damaged(format!("the manifest of rank {rank} fails its checksum")));
    }
    let manifest = Manifest::from_json(&json, rank)?;
    if manifest.in_place.is_none() {
        let (count, mut checker) = (manifest.bytes().div_ceil(PIECE_BYTES), Checker::of(manifest));
        for first in (0..count).step_by(PIECES_AT_ONCE as usize) {
            let numbers = first..count.min(first + PIECES_AT_ONCE);
            let names: Vec<_> = numbers.map(|number| keys.piece(rank, number)).collect();
            let reads = names.iter().map(|name| fetch(from, name.clone())).collect();
            let pieces = few_at_a_time(reads).await?;
            let read = pieces.clone();
            checker = blocking(move || {
                read.iter().try_for_each(|piece| checker.take(piece)).map(|()| checker)
            })
            .await?;
            let mut puts = Vec::new();
            for (name, piece) in names.iter().zip(pieces) {
                puts.push(to.put(name, piece));
            }
            few_at_a_time(puts).await?;
        }
        if let Some((path, ..)) = checker.files.front() {
            return Err(StoreError::Damaged(format!("{path:?} is cut short in the store")));
        }
    }
    to.put(&keys.manifest(rank), json).await
}

pub(super) async fn fetch(from: &Replicas, name: String) -> Result<Bytes> {
    match from.get(&name).await? {
        Some(bytes) => Ok(bytes),
        None => Err(from.missing(name).await),
    }
}

/// Follows a part's bytes through its files.
pub(super) struct Checker {
    /// Each with the bytes that are yet to come, and its digest.
    files: VecDeque<(PathBuf, u64, Digest)>,
    hasher: Box<blake3::Hasher>,
}

impl Checker {
    pub(super) fn of(manifest: Manifest) -> Self {
        let files = manifest.items.into_iter().filter_map(|item| match item.content {
            Content::File { size: size @ 1.., blake3, .. } => Some((item.path.0, size, blake3)),
            _ => None,
        });
        Self { files: files.collect(), hasher: Box::default() }
    }

    pub(super) fn take(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((path, left, saved)) = self.files.front_mut().filter(|_| !bytes.is_empty()) {
            let own;
            (own, bytes) = bytes.split_at((*left).min(bytes.len() as u64) as usize);
            self.hasher.update(own);
            *left -= own.len() as u64;
            if *left == 0 {
                check_digest(path, Digest(self.hasher.finalize().into()), *saved)?;
                self.hasher.reset();
                self.files.pop_front();
            }
        }
        Ok(())
    }
}
