//! Finding a job's checkpoints, and reading one through the coordinators.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operation;
use crate::codec::base64_text;
use crate::units::Span;
use crate::{Checkpoint, CheckpointId, JobId, JobRef, Rank};

/// Written `JOB` or `JOB@CHECKPOINT` on a command line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckpointRef {
    pub job: JobRef,
    /// Its id, such as `2.1`, or its entry's name. By default, the newest.
    pub checkpoint: Option<String>,
}

impl FromStr for CheckpointRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once('@') {
            Some((_, "")) => Err("give a checkpoint's id or entry after the @".into()),
            Some((job, name)) => Ok(Self { job: job.parse()?, checkpoint: Some(name.into()) }),
            None => Ok(Self { job: text.trim().parse()?, checkpoint: None }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListCheckpoints {
    pub job: JobRef,
}
operation!(read ListCheckpoints, "checkpoints", KeptCheckpoints, |_| Span::from_secs(5));

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeptCheckpoints {
    pub job: JobId,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// The regions whose stores are lost.
    #[serde(default)]
    pub lost_stores: Vec<String>,
}

impl KeptCheckpoints {
    /// The one with this id, or else the newest with this entry. With no name, the newest of all.
    pub fn find(&self, name: Option<&str>) -> Result<&Checkpoint, String> {
        let (job, kept) = (self.job, || self.checkpoints.iter().rev());
        let newest = kept().next().ok_or_else(|| format!("job {job} has no checkpoint"))?;
        let Some(name) = name else { return Ok(newest) };
        let by_id = kept().find(|kept| kept.id.to_string() == name);
        by_id.or_else(|| kept().find(|kept| kept.entry == name)).ok_or_else(|| {
            let name: String = name.chars().take(100).collect();
            format!("job {job} keeps no checkpoint {name:?}; `godwit checkpoints {job}` lists them")
        })
    }
}

/// From `offset` in one stored object. A borrowed checkpoint is read under its origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadCheckpoint {
    pub job: JobId,
    pub epoch: u32,
    pub id: CheckpointId,
    pub rank: Rank,
    /// A piece of that rank's part. Without one, its manifest.
    pub piece: Option<u64>,
    pub offset: u64,
}
operation!(read ReadCheckpoint, "checkpoint-read", CheckpointChunk, |_| Span::from_secs(10));

impl ReadCheckpoint {
    /// Appends the rest of the object, with one `ask` for each chunk.
    pub async fn read_into<E, F: Future<Output = Result<CheckpointChunk, E>>>(
        mut self,
        into: &mut Vec<u8>,
        ask: impl Fn(Self) -> F,
    ) -> Result<(), E> {
        loop {
            let chunk = ask(self.clone()).await?;
            self.offset += chunk.data.len() as u64;
            into.extend(chunk.data);
            if chunk.is_last {
                return Ok(());
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointChunk {
    #[serde(with = "base64_text")]
    #[schemars(with = "String")]
    pub data: Vec<u8>,
    pub is_last: bool,
}
