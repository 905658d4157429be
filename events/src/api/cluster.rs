//! Nodes and coordinators.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TaskCounts, operation};
use crate::units::{ByteSize, Cpus, GpuAmount, Span};
use crate::{ClusterId, CoordinatorName, JobId, MigSlice, NodeName, Seq, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListNodes {}
operation!(read ListNodes, "nodes", Vec<NodeView>);

/// The node takes no more work, and jobs that can save are moved. The others may finish, or run
/// for `within` if that is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DrainNode {
    pub node: NodeName,
    pub within: Option<Span>,
}
operation!(admin DrainNode, "node-drain", NodeView);

/// Announces that the machine will be taken away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PreemptNode {
    pub node: NodeName,
    pub within: Span,
}
operation!(admin PreemptNode, "node-preempt", NodeView);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UncordonNode {
    pub node: NodeName,
}
operation!(admin UncordonNode, "node-uncordon", NodeView);

/// Forgets a node whose agent has gone silent. The answer is the node as it last was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveNode {
    pub node: NodeName,
}
operation!(admin RemoveNode, "node-remove", NodeView);

/// The card takes no more work, and the jobs on it are moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QuarantineGpu {
    pub node: NodeName,
    /// Its position in the node's list, or its UUID.
    pub gpu: String,
    pub reason: Option<String>,
}
operation!(admin QuarantineGpu, "gpu-quarantine", NodeView);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseGpu {
    pub node: NodeName,
    /// Its position in the node's list, or its UUID.
    pub gpu: String,
}
operation!(admin ReleaseGpu, "gpu-release", NodeView);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeView {
    pub name: NodeName,
    pub state: NodeState,
    /// When its notice, drain or cool-down runs out.
    pub deadline: Option<Timestamp>,
    pub address: String,
    pub pool: String,
    /// How much warning the last reclaim in its pool gave.
    pub notice: Option<Span>,
    pub region: String,
    pub zone: Option<String>,
    pub rack: Option<String>,
    pub spot: bool,
    pub simulated: bool,
    pub gpus: Vec<GpuView>,
    pub cpus: Cpus,
    pub cpus_used: Cpus,
    pub memory: ByteSize,
    pub memory_used: ByteSize,
    pub jobs: Vec<JobId>,
    pub joined_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Ready,
    /// It could not run a job a moment ago, and takes none for a while.
    Faulty,
    /// Its provider says that it may soon be reclaimed, and it takes no work for a while.
    AtRisk,
    Draining,
    Drained,
    /// It has a notice.
    Reclaiming,
    Reclaimed,
    Lost,
}

impl NodeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Faulty => "faulty",
            Self::AtRisk => "at_risk",
            Self::Draining => "draining",
            Self::Drained => "drained",
            Self::Reclaiming => "reclaiming",
            Self::Reclaimed => "reclaimed",
            Self::Lost => "lost",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GpuView {
    pub uuid: String,
    pub model: String,
    pub memory: ByteSize,
    /// The job that has all of it.
    pub job: Option<JobId>,
    /// The jobs that have parts of it.
    pub portions: Vec<PortionView>,
    /// It is in MIG mode now.
    pub mig: bool,
    /// Why it takes no work.
    pub quarantine: Option<String>,
    /// A pod of another Kubernetes scheduler's has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PortionView {
    pub job: JobId,
    pub gpus: GpuAmount,
    pub mig: Option<MigSlice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterStatus {}
operation!(read ClusterStatus, "cluster-status", ClusterView);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterView {
    pub id: ClusterId,
    pub leader: CoordinatorName,
    /// Where the leader should be.
    pub leader_region: Option<String>,
    /// 1, until a restore raises it.
    pub epoch: u32,
    pub term: u64,
    /// Of the newest committed event.
    pub seq: Seq,
    pub store: String,
    /// By the leader's clock.
    pub now: Timestamp,
    pub coordinators: Vec<CoordinatorView>,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CoordinatorView {
    pub name: CoordinatorName,
    /// Absent if the leader has never heard from it.
    pub region: Option<String>,
    pub leader: bool,
    /// It counts for a quorum. One that was added or wiped does so once it has caught up.
    pub voter: bool,
    /// The leader has heard from it lately.
    pub reachable: bool,
    /// Raft entries that the leader has and it has not.
    pub lag: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub nodes: u32,
    pub nodes_ready: u32,
    /// On nodes that are neither lost nor reclaimed.
    pub gpus: u32,
    /// Whole or in part.
    pub gpus_used: u32,
    pub jobs: TaskCounts,
}
