//! Workdirs: the folder that a job was submitted from, shipped to the nodes that run it.
//!
//! A folder is packed into a tar that depends only on names, modes and contents. The tar is cut
//! into blobs, each stored under its digest, and one more blob lists them. That index's digest
//! names the workdir, so a folder that has not changed is never uploaded again.

mod pack;
mod unpack;

use bytes::Bytes;
use godwit_events::limits::MAX_BLOB_BYTES;
use godwit_events::{Digest, TenantName};
use serde::{Deserialize, Serialize};

pub use self::pack::{PackedWorkdir, pack, workdir_index};
use crate::error::Result;
use crate::replicas::Replicas;
use crate::tasks::few_at_a_time;
use crate::{StoreError, digest, versioned};

/// Files, folders and links in one workdir.
const MAX_ITEMS: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct Index {
    /// The pieces of the tar, in order.
    blobs: Vec<Digest>,
}

#[derive(Clone, Debug)]
pub struct Workdirs {
    pub(crate) objects: Replicas,
}

impl Workdirs {
    pub async fn has(&self, tenant: &TenantName, digest: Digest) -> Result<bool> {
        Ok(self.objects.size(&key(tenant, digest)).await?.is_some())
    }

    /// Those of `digests` that some working store lacks, in the same order.
    pub async fn missing(&self, tenant: &TenantName, digests: &[Digest]) -> Result<Vec<Digest>> {
        let mut work = Vec::new();
        for &digest in digests {
            work.push(async move {
                let sizes = self.objects.sizes(&key(tenant, digest)).await?;
                Ok(sizes.contains(&None).then_some(digest))
            });
        }
        Ok(few_at_a_time(work).await?.into_iter().flatten().collect())
    }

    pub async fn put_blob(&self, tenant: &TenantName, bytes: Vec<u8>) -> Result<Digest> {
        if bytes.len() > MAX_BLOB_BYTES {
            return Err(StoreError::Refused(format!(
                "a blob holds at most {MAX_BLOB_BYTES} bytes, and this one has {}",
                bytes.len()
            )));
        }
        let digest = digest(&bytes);
        self.objects.put(&key(tenant, digest), bytes).await?;
        Ok(digest)
    }

    /// Gives a whole workdir to each working store that lacks some of it.
    pub async fn refill(&self, tenant: &TenantName, id: Digest) -> Result<()> {
        let wanted = [self.blobs_of(tenant, id).await?, vec![id]].concat();
        for digest in self.missing(tenant, &wanted).await? {
            self.objects.put(&key(tenant, digest), self.blob(tenant, digest).await?).await?;
        }
        Ok(())
    }

    async fn blobs_of(&self, tenant: &TenantName, id: Digest) -> Result<Vec<Digest>> {
        let index = self.blob(tenant, id).await?;
        versioned::from_json(&index, "the workdir's index").map(|Index { blobs }| blobs)
    }

    async fn blob(&self, tenant: &TenantName, wanted: Digest) -> Result<Bytes> {
        let key = &key(tenant, wanted);
        let found = self.objects.find(|store| async move {
            match store.get(key).await? {
                Some(bytes) if digest(&bytes) != wanted => {
                    // Left there, it would stop every later submission from uploading a good copy.
                    store.delete(key).await?;
                    Err(StoreError::Damaged(format!(
                        "blob {wanted} of the workdir fails its checksum; submit the job again"
                    )))
                }
                found => Ok(found),
            }
        });
        match found.await? {
            Some(bytes) => Ok(bytes),
            None => Err(self.objects.missing(format!("blob {wanted} of the workdir")).await),
        }
    }
}

fn key(tenant: &TenantName, digest: Digest) -> String {
    format!("blobs/{tenant}/{digest}")
}
