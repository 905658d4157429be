//! Names for checkpoints and other stored content.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::units::ByteSize;
use crate::{JobId, Timestamp};

/// A checkpoint within its job. Commits only ever advance in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct CheckpointId {
    pub attempt: u32,
    /// Counts from 1 within the attempt.
    pub save: u32,
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.attempt, self.save)
    }
}

/// One member's files of a checkpoint, safely in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub bytes: ByteSize,
    /// Of the part's manifest, which in turn lists a digest for each file.
    pub manifest: Digest,
}

/// A committed checkpoint: all that is needed to restore and verify it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    pub id: CheckpointId,
    /// The cluster's epoch when it was stored, which is part of its storage key.
    pub epoch: u32,
    /// The name that the job gave it in its checkpoint folder.
    pub entry: String,
    /// The job's reported step when the entry became complete.
    pub step: Option<u64>,
    /// When the entry was found complete. Work after this moment is not in it.
    pub taken_at: Timestamp,
    /// By rank.
    pub parts: Vec<Part>,
    /// Set on the one that a job was submitted to resume from. Its own `id` is then 0.1.
    pub origin: Option<Origin>,
    /// The regions whose stores hold it, the first copy first. Empty if the cluster has one store.
    #[serde(default)]
    pub stores: Vec<String>,
}

impl Checkpoint {
    /// Of all its parts. It saturates, since agents report their sizes.
    pub fn size(&self) -> ByteSize {
        ByteSize(self.parts.iter().map(|part| part.bytes.0).fold(0, u64::saturating_add))
    }

    /// Orders the lists that a job has kept: by its newest save, then by how far that was copied.
    pub fn recency(kept: &[Self]) -> impl Ord {
        kept.last().map(|newest| (newest.id, newest.stores.len()))
    }
}

/// The job, of the same tenant, under whose keys a borrowed checkpoint is stored.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Origin {
    pub job: JobId,
    pub id: CheckpointId,
}

/// A BLAKE3 hash. Hexadecimal in JSON.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = "a digest is 64 hexadecimal digits";
        if text.len() != 64 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(INVALID);
        }
        let mut bytes = [0; 32];
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = u8::from_str_radix(&text[2 * index..][..2], 16).map_err(|_| INVALID)?;
        }
        Ok(Self(bytes))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(Self)
        }
    }
}
