//! Checkpoints: each member stores its own part of an entry, and a restore joins the parts.
//!
//! Trust runs down a chain. The Raft log holds the digest of each part's manifest, and a manifest
//! holds the digest of each file. A manifest is written after its files, so a part that has one is
//! whole.

mod listing;
mod manifest;
mod restore;
mod upload;

use godwit_events::{Checkpoint, CheckpointId, JobId, Rank, TenantName};

pub use self::upload::PartSource;
use crate::error::Result;
use crate::objects::Objects;

/// How much of a file is in memory at a time.
const CHUNK_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct Checkpoints {
    pub(crate) objects: Objects,
}

impl Checkpoints {
    /// Deletes the job's stored checkpoints, whole or abandoned, that are older than the newest
    /// in `kept` and not themselves in it. Newer ones may be uploading, and are left alone.
    ///
    /// Of a checkpoint that was kept in place, only the manifests go.
    pub async fn prune(&self, tenant: &TenantName, job: JobId, kept: &[Checkpoint]) -> Result<()> {
        let kept: Vec<_> = kept.iter().map(|kept| (kept.epoch, kept.id)).collect();
        let Some(newest) = kept.iter().max() else { return Ok(()) };
        for name in self.objects.list_prefixes(&job_prefix(tenant, job)).await? {
            if let Some(stored @ (epoch, id)) = parse_name(&name)
                && stored < *newest
                && !kept.contains(&stored)
            {
                self.objects.delete_under(&Keys::new(tenant, job, epoch, id).0).await?;
            }
        }
        Ok(())
    }
}

fn job_prefix(tenant: &TenantName, job: JobId) -> String {
    format!("checkpoints/{tenant}/{job}")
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

    fn manifests(&self) -> String {
        format!("{}/manifests", self.0)
    }

    fn manifest(&self, rank: Rank) -> String {
        format!("{}/{rank}", self.manifests())
    }

    /// A file is named by its position in the manifest.
    fn file(&self, rank: Rank, position: usize) -> String {
        format!("{}/{rank}/{position}", self.0)
    }
}
