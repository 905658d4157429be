//! Logs and workdirs. They pass through the coordinators, so clients need no access to the store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operation;
use crate::codec::base64_text;
use crate::units::Span;
use crate::{AttemptId, Digest, Rank};

/// One member's output from `offset`, waiting up to `wait` for some to come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadLog {
    pub attempt: AttemptId,
    #[serde(default)]
    pub rank: Rank,
    #[serde(default)]
    pub offset: u64,
    #[serde(default)]
    pub wait: Span,
}
// The leader may first ask an agent that does not answer.
operation!(read ReadLog, "log", LogChunk, |request| request.wait + Span::from_secs(1));

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogChunk {
    /// A piece of a stream of [`crate::output`] frames, cut anywhere.
    #[serde(with = "base64_text")]
    #[schemars(with = "String")]
    pub data: Vec<u8>,
    /// Set when nothing follows `data`.
    pub end: Option<LogEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogEnd {
    Complete,
    /// The node went away, and whatever it had not yet stored went with it.
    Gap,
}

/// Which of these blobs the tenant has yet to upload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MissingBlobs {
    pub digests: Vec<Digest>,
    /// The job's `placement.regions`. No other region's store is used.
    #[serde(default)]
    pub regions: Vec<String>,
}
operation!(read MissingBlobs, "blobs-missing", Vec<Digest>, |_| Span::from_secs(5));

/// Stores one piece of a workdir under its digest, which is the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutBlob {
    #[serde(with = "base64_text")]
    #[schemars(with = "String")]
    pub data: Vec<u8>,
    /// The job's `placement.regions`. No other region's store is used.
    #[serde(default)]
    pub regions: Vec<String>,
}
operation!(PutBlob, "blob-put", Digest, |_| Span::from_secs(5));
