//! Checkpoints: each member stores its own part of an entry, and a restore joins the parts.
//!
//! A part's files are laid end to end, in the order of its manifest, and cut into pieces of one
//! size. So a million small files and one huge one make the same few requests, in the same memory.
//! Each piece is an object of its own: unlike the parts of a multipart upload, those that a
//! vanished node leaves behind can be listed, and so deleted.
//!
//! Trust runs down a chain. The Raft log holds the digest of each part's manifest, and a manifest
//! holds the digest of each file. A manifest is written after its pieces, so a part that has one is
//! whole.

mod archive;
mod copy;
mod download;
mod listing;
mod manifest;
mod pieces;
mod restore;
mod upload;
mod verify;

use godwit_events::{Checkpoint, CheckpointId, JobId, Origin, Rank, TenantName};

pub use self::archive::CheckpointTar;
pub use self::download::{CheckpointSource, download};
pub use self::upload::PartSource;
pub use self::verify::Scrutiny;
use crate::StoreError;
use crate::error::Result;
use crate::replicas::{Replicas, nowhere};

const ROOT: &str = "checkpoints";

#[derive(Clone, Debug)]
pub struct Checkpoints {
    pub(crate) objects: Replicas,
}

impl Checkpoints {
    /// Every job that has something stored.
    pub async fn jobs(&self) -> Result<Vec<(TenantName, JobId)>> {
        let mut jobs = Vec::new();
        for name in self.objects.list_prefixes(ROOT).await? {
            let Ok(tenant) = name.parse::<TenantName>() else { continue };
            let ids = self.objects.list_prefixes(&format!("{ROOT}/{tenant}")).await?;
            jobs.extend(
                ids.iter().filter_map(|id| Some((tenant.clone(), JobId(id.parse().ok()?)))),
            );
        }
        Ok(jobs)
    }

    /// Deletes each of the job's saves, whole or not, whose epoch and id are those of a spent one.
    ///
    /// Of a checkpoint that was kept in place, only the manifests go.
    pub async fn prune(
        &self,
        tenant: &TenantName,
        job: JobId,
        mut is_spent: impl FnMut(u32, CheckpointId) -> bool,
    ) -> Result<()> {
        for name in self.objects.list_prefixes(&job_prefix(tenant, job)).await? {
            if let Some((epoch, id)) = parse_name(&name)
                && is_spent(epoch, id)
            {
                self.objects.delete_under(&Keys::new(tenant, job, epoch, id).0).await?;
            }
        }
        Ok(())
    }

    /// Tries the stores that hold a checkpoint, the nearest first. It is damaged only if every
    /// copy is.
    async fn with_any_copy<T, F: Future<Output = Result<T>>>(
        &self,
        checkpoint: &Checkpoint,
        attempt: impl Fn(Replicas) -> F,
    ) -> Result<T> {
        let holders = match checkpoint.stores.as_slice() {
            [] => self.objects.clone(),
            regions => self.objects.only(regions),
        };
        let (mut failure, mut damage) = (None, None);
        for holder in holders.each() {
            match attempt(holder).await {
                Err(error @ StoreError::Unavailable(_)) => failure = Some(error),
                Err(error @ StoreError::Damaged(_)) => damage = Some(error),
                settled => return settled,
            }
        }
        Err(failure.or(damage).unwrap_or_else(nowhere))
    }
}

fn job_prefix(tenant: &TenantName, job: JobId) -> String {
    format!("{ROOT}/{tenant}/{job}")
}

fn parse_name(name: &str) -> Option<(u32, CheckpointId)> {
    let numbers: Vec<u32> = name.split('-').map(|n| n.parse().ok()).collect::<Option<_>>()?;
    let [epoch, attempt, save] = numbers.try_into().ok()?;
    Some((epoch, CheckpointId { attempt, save }))
}

/// Where one checkpoint's objects are.
struct Keys(String);

impl Keys {
    fn new(tenant: &TenantName, job: JobId, epoch: u32, id: CheckpointId) -> Self {
        Self(format!("{}/{epoch}-{}-{}", job_prefix(tenant, job), id.attempt, id.save))
    }

    /// Those of a checkpoint that `job` keeps, and may have borrowed.
    fn of(tenant: &TenantName, job: JobId, checkpoint: &Checkpoint) -> Self {
        let origin = checkpoint.origin.unwrap_or(Origin { job, id: checkpoint.id });
        Self::new(tenant, origin.job, checkpoint.epoch, origin.id)
    }

    fn manifests(&self) -> String {
        format!("{}/manifests", self.0)
    }

    fn manifest(&self, rank: Rank) -> String {
        format!("{}/{rank}", self.manifests())
    }

    fn piece(&self, rank: Rank, number: u64) -> String {
        format!("{}/{rank}/{number}", self.0)
    }

    fn object(&self, rank: Rank, piece: Option<u64>) -> String {
        piece.map_or_else(|| self.manifest(rank), |number| self.piece(rank, number))
    }
}
