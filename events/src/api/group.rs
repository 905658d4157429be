//! Looking after the coordinators as a group: who is in it, who leads, its backups and its audit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::operation;
use crate::codec::base64_text;
use crate::limits::MAX_POLL;
use crate::units::Span;
use crate::{ClusterId, CoordinatorName, Digest, Seq};

/// Gives a name a place in the group. Its coordinator votes once it runs and has caught up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddCoordinator {
    pub name: CoordinatorName,
}
operation!(admin AddCoordinator, "cluster-add", (), |_| Span::from_secs(2));

/// Takes a name out of the group, if it is there and those who remain can carry on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveCoordinator {
    pub name: CoordinatorName,
}
operation!(admin RemoveCoordinator, "cluster-remove", (), |_| Span::from_secs(2));

/// Answered once `to` leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransferLeader {
    pub to: CoordinatorName,
}
operation!(admin TransferLeader, "cluster-transfer-leader", (), |_| Span::from_secs(2));

/// A piece of a backup. The first request with a fresh `id` makes the backup. A new leader does
/// not have it, and says `not_found` to any offset but 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadBackup {
    pub id: Uuid,
    pub offset: u64,
}
operation!(@true, true, ReadBackup, "cluster-backup", BackupChunk, |_| MAX_POLL);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupChunk {
    /// Empty while the backup is still being made.
    #[serde(with = "base64_text")]
    pub data: Vec<u8>,
    pub is_last: bool,
}

/// Audits the cluster. The first request with a fresh `id` starts the audit. The answer is `None`
/// while it is under way: ask again with the same `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    pub id: Uuid,
    /// Checks only the sizes of checkpoints' pieces, and replays only from the newest keyframe.
    #[serde(default)]
    pub quick: bool,
}
operation!(@true, true, Verify, "verify", Option<Verification>, |_| MAX_POLL);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    pub cluster: ClusterId,
    /// The event at which the state was audited.
    pub seq: Seq,
    /// The worst of the checks' verdicts.
    pub verdict: Verdict,
    pub checks: Vec<Check>,
    pub replicas: Vec<ReplicaDigest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaDigest {
    pub name: CoordinatorName,
    /// Of its whole state at the audited entry, as it worked it out itself. Absent if it is silent.
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// `state`, `devices`, `leaks`, `replicas`, `checkpoints` or `history`.
    pub name: String,
    pub verdict: Verdict,
    /// What was looked at.
    pub covered: String,
    /// What is wrong.
    pub problems: Vec<String>,
    /// What could not be looked at, such as a coordinator that is down.
    pub unchecked: Vec<String>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Incomplete,
    Failed,
}
