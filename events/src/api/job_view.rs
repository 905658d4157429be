//! A job as users see it: the JSON of `godwit status` and `godwit ls`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WaitReason;
use crate::agent::Task;
use crate::codec::Json;
use crate::spec::JobSpec;
use crate::units::{ByteSize, GpuAmount};
use crate::{
    CheckpointId, Isolation, JobId, MigSlice, NodeName, Progress, Rank, Seq, TenantName, Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobView {
    pub id: JobId,
    pub name: String,
    pub tenant: TenantName,
    pub state: JobState,
    /// Rises with every change.
    pub version: Seq,
    pub priority: i32,
    pub labels: BTreeMap<String, String>,
    /// Why it waits.
    pub waiting: Option<WaitReason>,
    /// In words: why it waits, is stopping, failed or was cancelled.
    pub reason: Option<String>,
    /// As a shell would report it, once the job has succeeded or failed by itself.
    pub exit_code: Option<i32>,
    pub submitted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// Over all attempts; what `time_limit` bounds.
    pub running_s: f64,
    /// Attempts that ended by the job's own fault.
    pub failures: u32,
    /// Attempts that ended through no fault of the job.
    pub interruptions: u32,
    pub progress: Option<Progress>,
    /// Where its GPU-time went, over all attempts.
    #[serde(default)]
    pub receipt: Receipt,
    /// What its owner should know, such as that it saves too slowly for its pool's notice.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Oldest first.
    pub attempts: Vec<AttemptView>,
    /// The committed checkpoints that are kept, oldest first.
    pub checkpoints: Vec<CheckpointView>,
    /// Set on a task of an array.
    pub task: Option<Task>,
    /// Set on an array itself, which has no attempts of its own.
    pub tasks: Option<TaskCounts>,
    pub spec: Json<JobSpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Pending,
    /// Also while it is being stopped: it leaves this state when its processes are gone.
    Running,
    Suspended,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub const ALL: [Self; 6] = [
        Self::Pending,
        Self::Running,
        Self::Suspended,
        Self::Succeeded,
        Self::Failed,
        Self::Cancelled,
    ];

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// GPU-seconds. The first four add up to the time for which the job held GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// Work that was kept, and that of a running attempt.
    pub useful_gpu_s: f64,
    /// Work done after an attempt's last checkpoint, and so lost with the attempt.
    pub redone_gpu_s: f64,
    /// From an order to stop until the GPUs were free.
    pub saving_gpu_s: f64,
    /// From placement until the job first reported progress, or else until its command started.
    pub restarting_gpu_s: f64,
    /// Time without an attempt, times the job's minimum size.
    pub queued_gpu_s: f64,
}

/// How many jobs are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskCounts {
    pub pending: u32,
    pub running: u32,
    pub suspended: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
}

impl TaskCounts {
    pub fn of(&mut self, state: JobState) -> &mut u32 {
        match state {
            JobState::Pending => &mut self.pending,
            JobState::Running => &mut self.running,
            JobState::Suspended => &mut self.suspended,
            JobState::Succeeded => &mut self.succeeded,
            JobState::Failed => &mut self.failed,
            JobState::Cancelled => &mut self.cancelled,
        }
    }

    pub fn unfinished(&self) -> u32 {
        self.pending + self.running + self.suspended
    }

    pub fn finished(&self) -> u32 {
        self.succeeded + self.failed + self.cancelled
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AttemptView {
    pub number: u32,
    pub state: AttemptState,
    /// One word for why it was, or is being, interrupted: `notice`, `node_lost`, ...
    pub cause: Option<String>,
    /// In words: why it ended or is stopping.
    pub reason: Option<String>,
    /// Cards, of which it may have only a part.
    pub gpus: u32,
    /// What those count for: `gpus`, or the part of one card.
    pub gpu_amount: GpuAmount,
    pub gpu_model: Option<String>,
    /// What it may use of each card.
    pub gpu_memory: Option<ByteSize>,
    pub mig: Option<MigSlice>,
    /// Known for a fraction once it has started.
    pub isolation: Option<Isolation>,
    /// Each size that it has had, oldest first. Only a live job has more than one.
    pub sizes: Vec<SizeView>,
    /// By rank.
    pub members: Vec<MemberView>,
    pub resumed_from: Option<CheckpointId>,
    pub placed_at: Timestamp,
    /// When every member had started.
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// When it ended, or its node fell silent. Absent while it holds its GPUs.
    pub held_until: Option<Timestamp>,
    /// Its work from then to `held_until` was lost to an interruption, and is not charged.
    pub discarded_from: Option<Timestamp>,
    pub failure: Option<FailureView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptState {
    Starting,
    Running,
    Stopping,
    /// Its node is silent. It may come back until another attempt is placed.
    Silent,
    Succeeded,
    Failed,
    Interrupted,
    TimedOut,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemberView {
    pub rank: Rank,
    pub node: NodeName,
    /// Positions in the node's list of GPUs.
    pub gpus: Vec<u8>,
    pub state: MemberState,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    Starting,
    Running,
    Exited,
    Lost,
    /// A live job has carried on without it.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SizeView {
    pub since: Timestamp,
    pub gpus: GpuAmount,
}

/// The first member that failed for a reason of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailureView {
    pub rank: Rank,
    pub node: NodeName,
    pub exit_code: Option<i32>,
    /// Its first error, and the launcher's rank of the process that raised it.
    pub error: Option<String>,
    pub worker: Option<u32>,
    /// Its last lines of output.
    pub tail: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointView {
    pub id: CheckpointId,
    pub entry: String,
    pub step: Option<u64>,
    pub size: ByteSize,
    pub taken_at: Timestamp,
    /// The regions whose stores hold it, the first copy first. Empty if the cluster has one store.
    #[serde(default)]
    pub stores: Vec<String>,
    /// Those of them that are lost.
    #[serde(default)]
    pub lost_stores: Vec<String>,
}
