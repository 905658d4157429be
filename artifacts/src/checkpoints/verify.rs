//! Checking that the store holds all of a checkpoint, without writing it anywhere.

use godwit_events::{Checkpoint, JobId, Rank, TenantName};

use super::copy::{Checker, fetch};
use super::manifest::Manifest;
use super::pieces::PIECE_BYTES;
use super::{Checkpoints, Keys};
use crate::error::Result;
use crate::replicas::Replicas;
use crate::tasks::blocking;
use crate::{StoreError, digest};

/// How closely a checkpoint is looked at. Its manifests are always read and checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scrutiny {
    /// Every piece is there, and has the right length.
    Sizes,
    /// Every file has the digest that it was saved with.
    Contents,
}

impl Checkpoints {
    /// Looks at every copy. Only [`StoreError::Damaged`] means that one is bad. Of a checkpoint
    /// that was kept in place, the store has only the manifests.
    pub async fn verify(
        &self,
        tenant: &TenantName,
        job: JobId,
        checkpoint: &Checkpoint,
        scrutiny: Scrutiny,
    ) -> Result<()> {
        let keys = &Keys::of(tenant, job, checkpoint);
        let verify_copy = |store: Replicas| async move {
            for (rank, part) in (0..).zip(&checkpoint.parts) {
                let json = fetch(&store, keys.manifest(rank)).await?;
                if digest(&json) != part.manifest {
                    let damage = format!("the manifest of rank {rank} fails its checksum");
                    return Err(StoreError::Damaged(damage));
                }
                let manifest = Manifest::from_json(&json, rank)?;
                if manifest.in_place.is_none() {
                    check_pieces(&store, keys, rank, manifest, scrutiny).await?;
                }
            }
            Ok(())
        };
        if checkpoint.stores.is_empty() {
            return self.with_any_copy(checkpoint, verify_copy).await;
        }
        let mut verdict = Ok(());
        for region in &checkpoint.stores {
            match verify_copy(self.objects.only(std::slice::from_ref(region))).await {
                Err(StoreError::Damaged(how)) => {
                    return Err(StoreError::Damaged(format!("in {region}, {how}")));
                }
                other => verdict = verdict.and(other),
            }
        }
        verdict
    }
}

async fn check_pieces(
    store: &Replicas,
    keys: &Keys,
    rank: Rank,
    manifest: Manifest,
    scrutiny: Scrutiny,
) -> Result<()> {
    let (bytes, mut checker) = (manifest.bytes(), Checker::of(manifest));
    for number in 0..bytes.div_ceil(PIECE_BYTES) {
        let (name, what) = (keys.piece(rank, number), format!("piece {number} of rank {rank}"));
        let saved = PIECE_BYTES.min(bytes - number * PIECE_BYTES);
        match store.size(&name).await? {
            Some(size) if size == saved => {}
            Some(size) => {
                return Err(StoreError::Damaged(format!("{what} has {size} bytes, not {saved}")));
            }
            None => return Err(store.missing(what).await),
        }
        if scrutiny == Scrutiny::Contents {
            let piece = fetch(store, name).await?;
            checker = blocking(move || checker.take(&piece).map(|()| checker)).await?;
        }
    }
    Ok(())
}
