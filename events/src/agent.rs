//! What agents and the leader tell each other.
//!
//! Both directions carry state, not changes. The leader sends a node everything it should be
//! doing, and the agent reports everything it knows, so any message may be lost or repeated.
//!
//! A checkpoint takes one round trip. A member that finds a complete entry reports a [`Mark`].
//! The leader numbers it and sends every member an [`Upload`]. Each answers with a
//! [`PartReport`], and the last answer commits the whole.

pub mod exec;
pub mod pod;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::codec::Json;
use crate::spec::JobSpec;
use crate::units::{ByteSize, Span};
use crate::{
    AttemptId, Checkpoint, ClusterId, Digest, Exit, Incarnation, Isolation, JobId, NodeInfo,
    NodeName, Part, Portion, Progress, Rank, Seq, Stall, StopOrder, TenantName, Timestamp,
    TraceParent,
};

/// What a node's login can learn of the cluster without joining it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probed {
    pub cluster: ClusterId,
    pub leader: crate::CoordinatorName,
    pub store: String,
    /// By the leader's clock.
    pub now: Timestamp,
}

/// An agent's first request, answered with an [`crate::api::Reply`] that holds a [`Welcome`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The cluster that the agent's data folder belongs to. Any other refuses it.
    pub cluster: Option<ClusterId>,
    pub incarnation: Incarnation,
    pub info: NodeInfo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    /// Where checkpoints, logs and workdirs live.
    pub store: String,
    /// How often to report when nothing changes.
    pub heartbeat: Span,
    pub assignments: AssignmentSet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Assign(AssignmentSet),
    /// The leader got a report from a node that it does not know.
    Rejoin,
}

/// Orders the assignment sets of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub cluster: ClusterId,
    pub epoch: u32,
    /// Of the last event that changed this node's set.
    pub seq: Seq,
}

impl Stamp {
    /// Whether an agent that has applied `applied` may apply a set with this stamp.
    pub fn supersedes(&self, applied: &Self) -> bool {
        self.cluster == applied.cluster && (self.epoch, self.seq) > (applied.epoch, applied.seq)
    }
}

/// Everything that a node should be doing. An attempt that is left out is killed and forgotten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssignmentSet {
    pub stamp: Stamp,
    /// The machine that this is for. An agent that sees another has been replaced.
    pub incarnation: Incarnation,
    /// The leader's clock. Deadlines are measured from this, so the node's clock may be wrong.
    pub sent_at: Timestamp,
    pub assignments: Vec<Assignment>,
    /// The UUIDs of the node's quarantined GPUs.
    pub quarantined: Vec<String>,
}

/// One member of one attempt. It stays in the set until the whole attempt has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub tenant: TenantName,
    /// The account that the tenant's terms name.
    pub user: Option<String>,
    pub spec: Json<JobSpec>,
    pub task: Option<Task>,
    pub workdir: Option<Digest>,
    pub rank: Rank,
    /// This member's GPUs, by UUID.
    pub gpus: Vec<String>,
    /// Set if it has only a part of its one GPU.
    pub portion: Option<Portion>,
    /// Every member, by rank. With `resize: live` it grows, and those who leave keep their places.
    pub gang: Vec<Peer>,
    /// Counts the changes to `gang` within this attempt.
    pub generation: u32,
    /// The rendezvous port, on rank 0.
    pub port: u16,
    pub resume: Option<Checkpoint>,
    /// The regions whose stores may take its output, if the cluster has several.
    #[serde(default)]
    pub stores: Vec<String>,
    /// Each rise asks for a `save` file.
    pub save_requests: u32,
    /// The newest save that was started, if it is neither committed nor abandoned.
    pub upload: Option<Upload>,
    /// How many saves were started, whatever became of them.
    pub saves_started: u32,
    /// This attempt's committed entries that are still kept, oldest first.
    pub kept_entries: Vec<String>,
    /// For the whole attempt, or for this member alone if it `has_left`.
    pub stop: Option<StopOrder>,
    /// The log holds this member's exit. It must not be started, even if the node has no trace.
    pub exited: bool,
    /// The log holds this member's start. If the node has no trace of it, that is a node fault.
    pub started: bool,
    /// The span under which this member's work belongs.
    pub traceparent: Option<TraceParent>,
}

/// A job's place in its array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub array: JobId,
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub node: NodeName,
    pub address: String,
    pub gpus: u32,
    /// It is no longer to be used: it was dismissed from a live job, or lost.
    #[serde(default)]
    pub has_left: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub save: u32,
    pub entry: String,
    /// The region whose store takes it, if the cluster has several.
    pub store: Option<String>,
}

/// Sent on every change, after each new set, and otherwise as a heartbeat. Nothing answers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub incarnation: Incarnation,
    /// The newest set that the agent has applied.
    pub applied: Stamp,
    pub members: Vec<MemberReport>,
    /// Each is repeated until a set lists its GPU as quarantined. They are taken before the members,
    /// so that an exit which a fault caused is not held against the job.
    pub faults: Vec<GpuFault>,
    /// The newest that its host or provider has said. It is repeated for as long as it holds.
    pub warning: Option<Warning>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    /// The machine goes this long after the report was sent. `source` is a few words for people.
    Reclaim { within: Span, source: String },
    /// It is likelier than usual to go. Its jobs are asked to save, and it takes no more for a while.
    AtRisk { source: String },
    /// The reclaim that this agent reported is off. Send it only on positive word of that.
    Withdrawn,
}

/// A fatal error of the card itself, and not of a program that ran on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuFault {
    /// Its UUID.
    pub gpu: String,
    pub reason: String,
}

/// What a member does with its GPUs. It stays out of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// The part of the time in which it had a kernel running, as a mean over its GPUs.
    /// The driver does not tell under MIG.
    pub busy_percent: Option<u8>,
    /// The same, over the last few minutes.
    pub mean_busy_percent: Option<u8>,
    /// On the GPU where it uses most: now, and at the most so far.
    pub memory: ByteSize,
    pub peak_memory: ByteSize,
    /// How long it has been watched.
    pub watched: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberReport {
    pub attempt: AttemptId,
    /// Its command has started, or it is ready and has none to run.
    pub started: bool,
    /// Set for a part of a GPU, no later than `started`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<Stall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The newest complete entry that is newer than any this member was asked to upload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
    /// The result of the newest upload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<PartReport>,
    /// Reported only together with a `mark` from a look made after the exit. The leader takes an
    /// exit only once there is no `mark`, so a last checkpoint is never missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
}

impl MemberReport {
    /// Of a member that has done nothing yet.
    pub fn new(attempt: AttemptId) -> Self {
        let (isolation, load, stall, progress, mark, part, exit) = Default::default();
        Self { attempt, started: false, isolation, load, stall, progress, mark, part, exit }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub entry: String,
    pub step: Option<u64>,
    /// [`Assignment::saves_started`] as the member last saw it. If more have been started since,
    /// this entry may be one of them, and the leader waits for a fresher report.
    pub saves_seen: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartReport {
    pub save: u32,
    pub result: PartResult,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartResult {
    Uploaded(Part),
    Failed(String),
}

/// Asks whether a member with a [`crate::spec::Lease`] may run on. The answer is a
/// [`crate::api::Reply`] that holds nothing, and the lease counts from when this was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renew {
    pub incarnation: Incarnation,
    /// Of the set that named the member. Ids may mean other jobs in another cluster or epoch.
    pub stamp: Stamp,
    pub attempt: AttemptId,
    pub rank: Rank,
}

/// Asks an agent for a member's output from `offset`, waiting up to `wait` for some to come.
/// The answer is a [`crate::api::Reply`] that holds a [`crate::api::LogChunk`], or `not_found`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadOutput {
    pub attempt: AttemptId,
    /// A node that rejoins a live job is a new member.
    pub rank: Rank,
    pub offset: u64,
    pub wait: Span,
}
