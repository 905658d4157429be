//! How an attempt is placed, stopped and ended. These types are stored; see [`crate::Event`].

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CheckpointId, GpuIndex, JobId, NodeName, Portion, Rank, Timestamp};

/// Where one member of an attempt runs. CPUs and memory are those of the job's spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub node: NodeName,
    pub gpus: Vec<GpuIndex>,
    /// Set if it has only a part of its one GPU.
    pub portion: Option<Portion>,
}

/// What a job wrote to its `progress` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub step: u64,
    pub total: Option<u64>,
}

/// An order to end an attempt. A later order may bring the deadline forward, never back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopOrder {
    pub reason: StopReason,
    pub manner: StopManner,
    /// When whatever is left is killed, by the leader's clock.
    pub deadline: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopManner {
    /// Create the `stop` file, and send the job's checkpoint signal to its ranks.
    Save,
    /// Send TERM to every process.
    Terminate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Cancelled,
    TimeLimit,
    MemberFailed {
        rank: Rank,
    },
    /// With `run_on: first`, the member that ran the command has exited.
    LauncherExited,
    Interrupted(Interruption),
    /// It showed no sign of work for its `stall_timeout`.
    Stalled {
        rank: Rank,
    },
}

impl StopReason {
    /// One word for programs, as written to the `stop` file.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::TimeLimit => "time_limit",
            Self::MemberFailed { .. } => "member_failed",
            Self::LauncherExited => "launcher_exited",
            Self::Stalled { .. } => "stalled",
            Self::Interrupted(cause) => cause.code(),
        }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("cancelled"),
            Self::TimeLimit => f.write_str("reached its time limit"),
            Self::MemberFailed { rank } => write!(f, "rank {rank} failed"),
            Self::LauncherExited => f.write_str("its launcher exited"),
            Self::Stalled { .. } => f.write_str("stalled for longer than its stall_timeout"),
            Self::Interrupted(cause) => cause.fmt(f),
        }
    }
}

/// Why an attempt ended through no fault of the job. None of these spends a retry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    Notice {
        node: NodeName,
    },
    Drain {
        node: NodeName,
    },
    NodeLost {
        node: NodeName,
    },
    /// The node could not run the member, or stopped it by shutting down.
    NodeFault {
        node: NodeName,
        detail: String,
    },
    Suspended,
    CheckpointDamaged {
        checkpoint: CheckpointId,
    },
    /// Its GPUs went to another job.
    Preempted {
        by: Option<JobId>,
    },
    Resized {
        from: u32,
        to: u32,
    },
    Migrated,
    /// One of its GPUs was quarantined.
    GpuFault {
        node: NodeName,
        gpu: GpuIndex,
        detail: String,
    },
    /// A job on the same card took more memory than it was given.
    NeighbourOverran {
        job: JobId,
    },
    /// The cluster went back to a backup, and could not tell what had become of the attempt.
    Restored,
    /// The stores that held it were lost while it was being restored.
    CheckpointUnreachable {
        checkpoint: CheckpointId,
    },
}

impl Interruption {
    /// One word for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Notice { .. } => "notice",
            Self::Drain { .. } => "drain",
            Self::NodeLost { .. } => "node_lost",
            Self::NodeFault { .. } => "node_fault",
            Self::Suspended => "suspended",
            Self::CheckpointDamaged { .. } => "checkpoint_damaged",
            Self::Preempted { .. } => "preempted",
            Self::Resized { .. } => "resized",
            Self::Migrated => "migrated",
            Self::Restored => "restored",
            Self::GpuFault { .. } => "gpu_fault",
            Self::NeighbourOverran { .. } => "neighbour_overran",
            Self::CheckpointUnreachable { .. } => "checkpoint_unreachable",
        }
    }
}

impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Notice { node } => write!(f, "{node} got a reclaim notice"),
            Self::Drain { node } => write!(f, "{node} was drained"),
            Self::NodeLost { node } => write!(f, "{node} was lost"),
            Self::NodeFault { node, detail } => write!(f, "{node}: {detail}"),
            Self::Suspended => f.write_str("suspended"),
            Self::CheckpointDamaged { checkpoint } => {
                write!(f, "checkpoint {checkpoint} is damaged")
            }
            Self::Preempted { by: Some(job) } => write!(f, "preempted for job {job}"),
            Self::Preempted { by: None } => f.write_str("preempted"),
            Self::Resized { from, to } => write!(f, "resized from {from} to {to} GPUs"),
            Self::Restored => f.write_str("the cluster was restored"),
            Self::CheckpointUnreachable { checkpoint } => {
                write!(f, "the stores that hold checkpoint {checkpoint} were lost")
            }
            Self::Migrated => f.write_str("moved to other GPUs"),
            Self::GpuFault { node, gpu, detail } => {
                write!(f, "GPU {gpu} of {node} was quarantined: {detail}")
            }
            Self::NeighbourOverran { job } => write!(f, "job {job} overran its share of their GPU"),
        }
    }
}

/// How one member ended. By the time an agent reports this, all its processes are gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub status: ExitStatus,
    /// A stop order reached the processes before they exited, so 0 does not mean "done".
    pub stopped: bool,
    /// The job wrote the `finished` file.
    pub finished: bool,
    /// The last lines of output, if the status is not 0.
    pub tail: String,
    /// The first error that its processes told of, if the status is not 0 and one was found.
    pub error: Option<FirstError>,
}

/// An end of which nothing else is known.
impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self { status, stopped: false, finished: false, tail: String::new(), error: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstError {
    /// One line, such as `ValueError: loss is NaN`.
    pub message: String,
    /// The process that raised it, by its launcher's numbering over the whole gang.
    pub worker: Option<u32>,
    /// It only says that a peer went away, so the cause lies with another process.
    pub is_echo: bool,
}

/// How a member has been still for its job's `stall_timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stall {
    /// It reports no progress at all, and has neither printed nor saved. Many ranks never do, so
    /// this stops the gang only when it holds for every member that runs a command.
    Quiet,
    /// It has reported progress before, and its step has stopped rising.
    NoProgress,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitStatus {
    Code(i32),
    Signal(i32),
    /// The command never ran: it was stopped first, or this member had none to run.
    NotRun,
    /// The job's own fault: no such program, say.
    CannotStart(String),
    /// The node's fault: a full disk, a shutdown, a supervisor that was killed.
    NodeFault(String),
    /// The checkpoint to resume from is missing or fails its checksum.
    CheckpointDamaged(String),
    /// The job's own fault: it was stopped for using more of something than it was given.
    Overran(String),
    /// It failed while this other job was over its share of the same card.
    NeighbourOverran(JobId),
    /// Its pods were left running, for the job's next attempt to take over.
    CarriedOn,
}

impl ExitStatus {
    /// The status that a shell would report.
    pub fn shell_code(&self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(*code),
            Self::Signal(signal) => Some(signal.saturating_add(128)),
            Self::CannotStart(_) => Some(127),
            Self::Overran(_) => Some(137),
            Self::NotRun
            | Self::CarriedOn
            | Self::NodeFault(_)
            | Self::CheckpointDamaged(_)
            | Self::NeighbourOverran(_) => None,
        }
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::NotRun => f.write_str("did not run"),
            Self::CarriedOn => f.write_str("carried on"),
            Self::CannotStart(why) => write!(f, "could not start: {why}"),
            Self::NodeFault(why) => write!(f, "was ended by its node: {why}"),
            Self::CheckpointDamaged(why) => write!(f, "could not restore its checkpoint: {why}"),
            Self::Overran(why) => write!(f, "was stopped because {why}"),
            Self::NeighbourOverran(job) => {
                write!(f, "failed while job {job} overran its share of their GPU")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    Succeeded,
    /// The job's own failure, first seen at this rank. It spends a retry.
    Failed {
        rank: Rank,
    },
    Interrupted(Interruption),
    TimedOut,
    Cancelled,
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Succeeded => f.write_str("succeeded"),
            Self::Failed { rank } => write!(f, "failed at rank {rank}"),
            Self::Interrupted(cause) => write!(f, "interrupted: {cause}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}
