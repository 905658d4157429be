//! A member's output, copied to the store as it grows so that it outlives the node.
//!
//! The output is an append-only file, addressed by byte offset. Segment `n` holds the bytes from
//! `n * SEGMENT_BYTES`, and the last one is rewritten as it fills. So the number of objects
//! follows the size of the output and not its age, and a reader finds any offset with no listing.
//! An end marker, written last, gives the total length.

use std::collections::HashMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;

use godwit_events::limits::MAX_BLOB_BYTES;
use godwit_events::{AttemptId, Digest, Rank, TenantName};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use crate::error::{AtPath, Result};
use crate::replicas::Replicas;
use crate::tasks::{blocking, joined};
use crate::{StoreError, digest, versioned};

/// Part of the stored format.
const SEGMENT_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct End {
    bytes: u64,
    /// Of that number. The output's frames have checksums of their own.
    blake3: Digest,
}

impl End {
    fn at(bytes: u64) -> Self {
        Self { bytes, blake3: digest(&bytes.to_le_bytes()) }
    }
}

/// A piece of a member's output, cut anywhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredOutput {
    pub data: Vec<u8>,
    /// The member has exited, and nothing follows `data`.
    pub ended: bool,
}

#[derive(Clone, Debug)]
pub struct Logs {
    pub(crate) objects: Replicas,
}

impl Logs {
    /// A shipper that carries on from whatever the store already holds.
    pub fn shipper(&self, tenant: &TenantName, attempt: AttemptId, rank: Rank) -> LogShipper {
        let prefix = prefix(tenant, attempt, rank);
        LogShipper { objects: self.objects.clone(), prefix, stored: None, writing: None }
    }

    /// Up to [`MAX_BLOB_BYTES`] from `offset`. Empty if nothing more has been shipped.
    pub async fn read(
        &self,
        tenant: &TenantName,
        attempt: AttemptId,
        rank: Rank,
        offset: u64,
    ) -> Result<StoredOutput> {
        let prefix = prefix(tenant, attempt, rank);
        let what = format!("the output of attempt {attempt}, rank {rank}");
        // The marker is read first: once it exists, so does every byte that it counts.
        let end = self.objects.get(&format!("{prefix}/end")).await?;
        let end: Option<End> = end.map(|end| versioned::from_json(&end, &what)).transpose()?;
        if end.as_ref().is_some_and(|end| end.blake3 != End::at(end.bytes).blake3) {
            return Err(StoreError::Damaged(format!("the length of {what} fails its checksum")));
        }

        let segment = format!("{prefix}/{}", offset / SEGMENT_BYTES);
        let start = offset % SEGMENT_BYTES;
        let size = self.objects.size(&segment).await?.unwrap_or(0);
        let range = start..size.min(start + MAX_BLOB_BYTES as u64);
        let data: Vec<u8> = if range.is_empty() {
            Vec::new()
        } else {
            self.objects.get_range(&segment, range).await?.unwrap_or_default().into()
        };

        let ended = end.as_ref().is_some_and(|end| offset + data.len() as u64 >= end.bytes);
        if end.is_some() && !ended && data.is_empty() {
            return Err(self.objects.missing(format!("{what}, from byte {offset},")).await);
        }
        Ok(StoredOutput { data, ended })
    }
}

fn prefix(tenant: &TenantName, attempt: AttemptId, rank: Rank) -> String {
    format!("logs/{tenant}/{}/{}/{rank}", attempt.job, attempt.number)
}

/// Copies one member's output file to the store. A call that fails or is dropped can be repeated.
#[derive(Debug)]
pub struct LogShipper {
    objects: Replicas,
    prefix: String,
    /// How many bytes the store holds, once it has been asked.
    stored: Option<u64>,
    /// A write outlives a dropped call. The next call waits for it, or the shorter segment could
    /// land on top of the longer.
    writing: Option<JoinHandle<Result<u64>>>,
}

impl LogShipper {
    /// Stores what the file has gained, and returns how many bytes the store now holds.
    /// An absent file is an empty one.
    pub async fn ship(&mut self, path: &Path) -> Result<u64> {
        let length = match tokio::fs::metadata(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            metadata => metadata.at(path)?.len(),
        };
        loop {
            let stored = self.stored().await?;
            if stored >= length {
                return Ok(stored);
            }
            let number = stored / SEGMENT_BYTES;
            let start = number * SEGMENT_BYTES;
            let end = length.min(start + SEGMENT_BYTES);
            let (objects, path) = (self.objects.clone(), path.to_owned());
            let segment = format!("{}/{number}", self.prefix);
            self.writing = Some(tokio::spawn(async move {
                let data = blocking(move || {
                    let mut data = vec![0; (end - start) as usize];
                    File::open(&path).at(&path)?.read_exact_at(&mut data, start).at(&path)?;
                    Ok(data)
                });
                objects.put_near(&segment, data.await?).await?;
                Ok(end)
            }));
        }
    }

    /// Ships the rest and marks the end. Call it once nothing can write to the file any more.
    pub async fn finish(&mut self, path: &Path) -> Result<()> {
        let end = End::at(self.ship(path).await?);
        self.objects.put_near(&format!("{}/end", self.prefix), versioned::to_json(&end)).await
    }

    async fn stored(&mut self) -> Result<u64> {
        if let Some(writing) = &mut self.writing {
            let written = writing.await;
            self.writing = None;
            self.stored = Some(joined(written)?);
        }
        if let Some(stored) = self.stored {
            return Ok(stored);
        }
        let sizes: HashMap<_, _> = self.objects.list(&self.prefix).await?.into_iter().collect();
        let size = |number: u64| sizes.get(&number.to_string()).copied().unwrap_or(0);
        let full = (0..).take_while(|number| size(*number) >= SEGMENT_BYTES).count() as u64;
        Ok(*self.stored.insert(full * SEGMENT_BYTES + size(full)))
    }
}
