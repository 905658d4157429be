//! The facts that the replicated log holds.
//!
//! The stored encoding is positional. Add variants at the end only, and never change the fields
//! of a released variant or of a type inside one. What must grow is wrapped in [`Json`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::Token;
use crate::codec::Json;
use crate::inbox::Receipt;
use crate::policy::PolicySettings;
use crate::spec::JobSpec;
use crate::tenants::Tenants;
use crate::{
    Actor, AttemptId, AttemptOutcome, Berth, Checkpoint, CheckpointId, ClusterId, Deed, Digest,
    Exit, Incarnation, Isolation, JobId, NodeInfo, NodeName, Part, Progress, Rank, Seat, Seq,
    Stall, StopOrder, TenantName, Timestamp, TokenName, TraceParent,
};

/// Something that has happened. Applying one never fails and involves no policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    ClusterFormed {
        cluster: ClusterId,
        epoch: u32,
    },

    /// A new node, a new incarnation of one, or a changed description.
    NodeJoined {
        node: NodeName,
        incarnation: Incarnation,
        info: Json<NodeInfo>,
    },
    /// It has been silent for longer than its lease.
    NodeLost {
        node: NodeName,
    },
    /// The same incarnation of a lost node was heard again.
    NodeReturned {
        node: NodeName,
    },
    /// It takes no more work. Jobs that cannot save may run until the deadline.
    NodeDrained {
        node: NodeName,
        deadline: Option<Timestamp>,
    },
    /// The machine will be taken away at the deadline.
    NodeNoticed {
        node: NodeName,
        deadline: Timestamp,
        /// Who told its agent. Absent if an admin gave the notice.
        source: Option<String>,
    },
    /// The deadline of its notice has passed.
    NodeReclaimed {
        node: NodeName,
    },
    /// Its drain, notice and cool-down are withdrawn.
    NodeUncordoned {
        node: NodeName,
    },
    /// It could not run a job, and takes none until then. With no time, it has recovered.
    NodeCooledDown {
        node: NodeName,
        until: Option<Timestamp>,
    },
    NodeRemoved {
        node: NodeName,
    },

    /// For an array, `job` is the array, and its tasks take the ids that follow.
    JobSubmitted {
        job: JobId,
        tenant: TenantName,
        spec: Json<JobSpec>,
        workdir: Option<Digest>,
        after: Vec<Dependency>,
        key: Option<Key>,
        /// The span that its submitter was in.
        traceparent: Option<TraceParent>,
    },
    /// Its dependencies are met, its backoff is over, or its array has room for it.
    JobReleased {
        job: JobId,
    },
    /// It failed, and waits before its next try.
    JobBackedOff {
        job: JobId,
        until: Timestamp,
    },
    JobSuspended {
        job: JobId,
    },
    JobResumed {
        job: JobId,
    },
    /// It finishes as cancelled once its processes are gone.
    JobCancelling {
        job: JobId,
    },
    JobFinished {
        job: JobId,
        outcome: JobOutcome,
    },
    /// Finished jobs leave live state. An array takes its tasks along.
    JobsForgotten {
        jobs: Vec<JobId>,
    },
    /// A cancel came before the submission with this key, which will be cancelled on arrival.
    KeyCancelled {
        tenant: TenantName,
        key: Key,
    },
    KeysExpired {
        keys: Vec<(TenantName, Key)>,
    },

    /// Capacity is set aside for a job. It replaces any hold that the job had.
    HoldPlaced {
        job: JobId,
        hold: Hold,
    },
    HoldReleased {
        job: JobId,
    },

    /// It also ends the job's hold. `port` is the gang's rendezvous port, on rank 0.
    AttemptPlaced {
        attempt: AttemptId,
        seats: Vec<Seat>,
        port: u16,
        resume: Option<CheckpointId>,
    },
    MemberStarted {
        attempt: AttemptId,
        rank: Rank,
        /// Set for a part of a GPU.
        isolation: Option<Isolation>,
    },
    /// A coarse summary of the job's own reports.
    ProgressReported {
        attempt: AttemptId,
        progress: Progress,
    },
    StopRequested {
        attempt: AttemptId,
        order: StopOrder,
    },
    MemberExited {
        attempt: AttemptId,
        rank: Rank,
        exit: Exit,
    },
    /// The member is given up, and nothing it says counts from now on.
    MemberLost {
        attempt: AttemptId,
        rank: Rank,
    },
    /// Its node is silent. The job queues again, but the attempt may still come back.
    AttemptSilenced {
        attempt: AttemptId,
    },
    AttemptRecovered {
        attempt: AttemptId,
    },
    AttemptEnded {
        attempt: AttemptId,
        outcome: AttemptOutcome,
    },

    /// The job is asked to save and carry on.
    SaveRequested {
        attempt: AttemptId,
    },
    /// An entry is complete, and every member is to upload its part.
    CheckpointStarted {
        attempt: AttemptId,
        save: u32,
        entry: String,
        step: Option<u64>,
        /// The region whose store takes it, if the cluster has several.
        store: Option<String>,
    },
    PartUploaded {
        attempt: AttemptId,
        rank: Rank,
        part: Part,
    },
    /// Only the newest `keep` checkpoints of the job remain, and those that a second copy needs.
    CheckpointCommitted {
        job: JobId,
        checkpoint: Checkpoint,
        keep: u32,
    },
    CheckpointAbandoned {
        attempt: AttemptId,
        save: u32,
        reason: String,
    },
    CheckpointDamaged {
        job: JobId,
        checkpoint: CheckpointId,
        reason: String,
    },
    /// When the job is next to be asked to save.
    SaveScheduled {
        attempt: AttemptId,
        at: Timestamp,
    },
    /// Its deadline is near, and the jobs that could not save are told to end.
    NodeClosing {
        node: NodeName,
    },
    PolicySet {
        policy: Json<PolicySettings>,
    },
    TenantsSet {
        tenants: Json<Tenants>,
    },
    /// The card with this UUID takes no work until it is released, even through a reboot.
    GpuQuarantined {
        node: NodeName,
        gpu: String,
        reason: String,
    },
    GpuReleased {
        node: NodeName,
        gpu: String,
    },
    /// How hard the job was seen to work its part of a card.
    IntensityMeasured {
        attempt: AttemptId,
        heavy: bool,
    },
    /// It is likelier than usual to be reclaimed, and takes no work until then.
    NodeAtRisk {
        node: NodeName,
        until: Timestamp,
        source: String,
    },
    NodeNoticeWithdrawn {
        node: NodeName,
    },
    /// A job, or each task of an array, is to start from another job's checkpoint.
    JobSeeded {
        job: JobId,
        checkpoint: Checkpoint,
    },
    /// With no stall, it shows signs of work again.
    MemberStalled {
        attempt: AttemptId,
        rank: Rank,
        stall: Option<Stall>,
    },
    /// A live job gains members, which take the next ranks. It also ends the job's hold.
    MembersJoined {
        attempt: AttemptId,
        seats: Vec<Seat>,
    },
    /// A live job is to carry on without this member, which has until the deadline to leave.
    MemberDismissed {
        attempt: AttemptId,
        rank: Rank,
        order: StopOrder,
    },
    /// The members of a job with `on_disconnect: stop` that were cut off cannot be running now.
    LeasesExpired {
        job: JobId,
    },
    /// The key stands for this job, and a repeat must have this fingerprint. Only a submission that
    /// has more to it than a spec and one key needs this.
    KeyClaimed {
        job: JobId,
        key: Key,
        fingerprint: Digest,
    },
    /// A CloudEvent was accepted or rejected. `claim` stands for its sender, source and id.
    RequestSettled {
        claim: Digest,
        receipt: Json<Receipt>,
    },
    /// The cluster carries on from this state, and whatever had followed it is undone. New jobs
    /// have ids above `last_job`, and the unfinished ones count attempts and saves on from
    /// `counts_from`, so that no number is used twice.
    ClusterRestored {
        epoch: u32,
        last_job: JobId,
        counts_from: u32,
    },
    /// A restore found newer checkpoints in the store. They replace those that the job kept.
    CheckpointsFound {
        job: JobId,
        checkpoints: Vec<Checkpoint>,
    },
    /// A region's store can be used: for the first time, or again.
    StoreReached {
        region: String,
    },
    /// The leader cannot reach it. What it holds may yet come back.
    StoreLost {
        region: String,
    },
    /// What it held is gone for good.
    StoreEmptied {
        region: String,
    },
    /// A checkpoint is to get a copy in the store of region `to`, and is kept until it has.
    CopyStarted {
        job: JobId,
        checkpoint: CheckpointId,
        to: String,
    },
    /// `keep` is as for [`Self::CheckpointCommitted`].
    CheckpointCopied {
        job: JobId,
        checkpoint: CheckpointId,
        to: String,
        keep: u32,
    },
    CopyAbandoned {
        job: JobId,
        reason: String,
    },
    /// All its checkpoints are in stores that are lost. It waits to be released.
    JobStranded {
        job: JobId,
    },
    TokenIssued {
        token: Json<Token>,
    },
    TokenRevoked {
        name: TokenName,
    },
    /// The copies in these regions could not be restored. The checkpoint lives on in others.
    CopiesDamaged {
        job: JobId,
        checkpoint: CheckpointId,
        regions: Vec<String>,
        reason: String,
    },
}

impl Event {
    /// The job that this is about.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::JobSubmitted { job, .. }
            | Self::JobReleased { job }
            | Self::LeasesExpired { job }
            | Self::KeyClaimed { job, .. }
            | Self::JobSeeded { job, .. }
            | Self::JobStranded { job }
            | Self::CopyStarted { job, .. }
            | Self::CheckpointCopied { job, .. }
            | Self::CopyAbandoned { job, .. }
            | Self::CopiesDamaged { job, .. }
            | Self::JobBackedOff { job, .. }
            | Self::JobSuspended { job }
            | Self::JobResumed { job }
            | Self::JobCancelling { job }
            | Self::JobFinished { job, .. }
            | Self::HoldPlaced { job, .. }
            | Self::HoldReleased { job }
            | Self::CheckpointCommitted { job, .. }
            | Self::CheckpointsFound { job, .. }
            | Self::CheckpointDamaged { job, .. } => Some(*job),
            other => other.attempt().map(|attempt| attempt.job),
        }
    }

    /// The attempt that this is about.
    pub fn attempt(&self) -> Option<AttemptId> {
        match self {
            Self::AttemptPlaced { attempt, .. }
            | Self::MemberStarted { attempt, .. }
            | Self::ProgressReported { attempt, .. }
            | Self::StopRequested { attempt, .. }
            | Self::MemberExited { attempt, .. }
            | Self::MemberLost { attempt, .. }
            | Self::AttemptSilenced { attempt }
            | Self::AttemptRecovered { attempt }
            | Self::AttemptEnded { attempt, .. }
            | Self::SaveScheduled { attempt, .. }
            | Self::SaveRequested { attempt }
            | Self::CheckpointStarted { attempt, .. }
            | Self::PartUploaded { attempt, .. }
            | Self::MemberStalled { attempt, .. }
            | Self::MembersJoined { attempt, .. }
            | Self::MemberDismissed { attempt, .. }
            | Self::IntensityMeasured { attempt, .. }
            | Self::CheckpointAbandoned { attempt, .. } => Some(*attempt),
            Self::CheckpointCommitted { job, checkpoint, .. } => {
                Some(AttemptId { job: *job, number: checkpoint.id.attempt })
            }
            _ => None,
        }
    }

    /// The node that this is about. Events of attempts are about their job.
    pub fn node(&self) -> Option<&NodeName> {
        match self {
            Self::NodeJoined { node, .. }
            | Self::NodeLost { node }
            | Self::NodeReturned { node }
            | Self::NodeDrained { node, .. }
            | Self::NodeNoticed { node, .. }
            | Self::NodeClosing { node }
            | Self::NodeAtRisk { node, .. }
            | Self::NodeNoticeWithdrawn { node }
            | Self::NodeReclaimed { node }
            | Self::NodeUncordoned { node }
            | Self::NodeCooledDown { node, .. }
            | Self::GpuQuarantined { node, .. }
            | Self::GpuReleased { node, .. }
            | Self::NodeRemoved { node } => Some(node),
            _ => None,
        }
    }
}

/// Makes a submission safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    /// Chosen by the user, and remembered long after the job.
    User(String),
    /// Made by a client for its own retries, and remembered briefly.
    Request(Uuid),
    /// Stands for the job that will take a user's key over from `of`, so that it can be cancelled.
    Successor { key: String, of: JobId },
}

/// A job or array that must finish first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    pub job: JobId,
    pub must_succeed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobOutcome {
    Succeeded,
    Failed { reason: String },
    Cancelled { reason: String },
}

/// Capacity that is kept for one job while those who use it leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub kind: HoldKind,
    /// The model of the GPUs held; empty for a job that needs none.
    pub model: String,
    pub shares: Vec<Share>,
    /// For a job that needs part of a card: that part, on the node of its one share.
    pub berth: Option<Berth>,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldKind {
    /// For the head of a queue. Jobs that will be gone in time may still use the capacity.
    Reservation,
    /// For a job that is moving, or that others were stopped for. Nobody else may use it.
    Destination,
}

/// A number of GPUs on a node, before particular ones are chosen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub node: NodeName,
    pub gpus: u32,
}

/// Names a batch, and so the state that results from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchId {
    /// Drawn at random by a leader each time it takes up the applied state.
    pub author: u64,
    /// Of the batch's last event.
    pub seq: Seq,
}

/// Events that commit together, as one Raft entry.
///
/// A leader decides ahead of its commits, so a batch may reach the log although the one it was
/// decided on never did. Every replica drops a batch whose `after` is not its own newest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub author: u64,
    pub after: BatchId,
    /// The leader's time, never before that of the batch it follows.
    pub at: Timestamp,
    pub events: Vec<Event>,
    /// In the order of their events.
    pub deeds: Vec<Deed>,
}

impl Batch {
    pub fn id(&self) -> BatchId {
        BatchId { author: self.author, seq: self.after.seq + self.events.len() as u64 }
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..).zip(&self.events).map(|(position, event)| {
            let deed = self.deeds.get(self.deeds.partition_point(|d| d.events.end <= position));
            let by = deed.filter(|deed| deed.events.contains(&position)).map(|deed| &deed.by);
            Record { seq: self.after.seq + 1 + u64::from(position), at: self.at, by, event }
        })
    }
}

/// An event with its place in history.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub seq: Seq,
    pub at: Timestamp,
    pub by: Option<&'a Actor>,
    pub event: &'a Event,
}
