//! A node: what it has, whether it may take work, and what is on it.

use std::collections::BTreeMap;

use godwit_events::api::NodeState;
use godwit_events::codec::Json;
use godwit_events::limits::MAX_NODE_JOBS;
use godwit_events::units::{ByteSize, Span};
use godwit_events::{Gpu, GpuIndex, Incarnation, JobId, NodeInfo, Rank, Seq, Timestamp};
use serde::{Deserialize, Serialize};

use super::Class;
use crate::demand::Resources;

/// A lost node is forgotten after this long, since spot machines rarely come back.
const FORGET_LOST_AFTER: Span = Span::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub incarnation: Incarnation,
    pub info: Json<NodeInfo>,
    pub joined_at: Timestamp,
    /// When it joined, or last came back.
    pub up_since: Timestamp,
    /// When it last came back from being lost.
    pub returned_at: Option<Timestamp>,
    /// Of the last event that changed its assignment set.
    pub stamp: Seq,
    pub lost: Option<Timestamp>,
    pub drain: Option<Cordon>,
    pub notice: Option<Cordon>,
    /// The jobs that could not save have had their last call.
    pub closing: bool,
    pub reclaimed: bool,
    pub cooldown: Option<Timestamp>,
    /// The reason for each quarantined GPU, by UUID.
    pub quarantined: BTreeMap<String, String>,
    /// Of the last release of a GPU.
    pub released_seq: Seq,
    #[serde(skip)]
    pub usage: Usage,
}

/// A drain or a notice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cordon {
    pub since: Timestamp,
    pub deadline: Option<Timestamp>,
}

impl Cordon {
    /// When processes are killed: early enough for the agent to say so while it still can.
    pub(crate) fn kill_at(self) -> Option<Timestamp> {
        let deadline = self.deadline?;
        Some(deadline - (deadline.since(self.since) / 10).min(Span::from_secs(1)))
    }

    /// When jobs that cannot save are sent TERM.
    fn last_call(self) -> Option<Timestamp> {
        let kill_at = self.kill_at()?;
        Some(kill_at - (kill_at.since(self.since) / 10).min(Span::from_secs(2)))
    }
}

/// Derived from the jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// What its assignment set lists. A member that has exited stays until its attempt ends.
    pub members: BTreeMap<JobId, Rank>,
    /// The GPUs of the active members.
    pub busy: GpuSet,
    /// Everything that the active members take.
    pub taken: Resources,
    /// How many GPUs are held here for each job.
    pub holds: BTreeMap<JobId, u32>,
}

/// Some of one node's GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GpuSet(u64);

impl GpuSet {
    pub(crate) fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn among(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = GpuIndex> {
        (0..u64::BITS as GpuIndex).filter(move |index| self.0 >> index & 1 == 1)
    }
}

impl FromIterator<GpuIndex> for GpuSet {
    fn from_iter<I: IntoIterator<Item = GpuIndex>>(indexes: I) -> Self {
        let bit = |index: GpuIndex| 1_u64.checked_shl(index.into()).unwrap_or(0);
        Self(indexes.into_iter().fold(0, |bits, index| bits | bit(index)))
    }
}

impl Node {
    pub(crate) fn state(&self) -> NodeState {
        match self {
            Self { reclaimed: true, .. } => NodeState::Reclaimed,
            Self { lost: Some(_), .. } => NodeState::Lost,
            Self { notice: Some(_), .. } => NodeState::Reclaiming,
            Self { drain: Some(_), .. } if self.usage.members.is_empty() => NodeState::Drained,
            Self { drain: Some(_), .. } => NodeState::Draining,
            Self { cooldown: Some(_), .. } => NodeState::Faulty,
            _ => NodeState::Ready,
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.state() == NodeState::Ready
    }

    pub(crate) fn is_up(&self) -> bool {
        self.lost.is_none() && !self.reclaimed
    }

    pub(crate) fn pool(&self) -> String {
        let info = &self.info;
        info.pool.clone().unwrap_or_else(|| {
            let model = info.gpus.first().map_or("cpu", |gpu| &gpu.model);
            format!("{}/{model}{}", info.region, if info.spot { "/spot" } else { "" })
        })
    }

    pub(crate) fn gpu(&self, index: GpuIndex) -> &Gpu {
        &self.info.gpus[usize::from(index)]
    }

    pub(crate) fn gpu_with(&self, uuid: &str) -> Option<GpuIndex> {
        (0..)
            .zip(&self.info.gpus)
            .find(|(_, gpu)| gpu.uuid.eq_ignore_ascii_case(uuid))
            .map(|(i, _)| i)
    }

    pub(crate) fn quarantine_of(&self, index: GpuIndex) -> Option<&String> {
        self.quarantined.get(&self.info.gpus.get(usize::from(index))?.uuid)
    }

    /// Its GPUs of one model.
    pub(crate) fn cards(&self, model: &str) -> GpuSet {
        (0..).zip(&self.info.gpus).filter(|(_, gpu)| gpu.model == model).map(|(i, _)| i).collect()
    }

    /// One for each model of GPU that it has, or one with no model if it has none.
    pub(crate) fn classes(&self) -> impl Iterator<Item = Class> {
        let mut least_memory = BTreeMap::new();
        for gpu in &self.info.gpus {
            let memory = least_memory.entry(gpu.model.as_str()).or_insert(gpu.memory);
            *memory = gpu.memory.min(*memory);
        }
        if least_memory.is_empty() {
            least_memory.insert("", ByteSize(0));
        }
        least_memory.into_iter().map(|(model, memory)| Class {
            model: model.into(),
            region: self.info.region.clone(),
            spot: self.info.spot,
            memory,
        })
    }

    /// All that it has, counting only `cards` as GPUs.
    pub(crate) fn capacity(&self, cards: GpuSet) -> Resources {
        Resources {
            gpus: cards.len(),
            cpus: self.info.cpus.0,
            memory: self.info.memory.0,
            slots: MAX_NODE_JOBS as u32,
        }
    }

    /// All that no member takes, counting only `cards` as GPUs.
    pub(crate) fn free(&self, cards: GpuSet) -> Resources {
        let gpus = cards.without(self.usage.busy).len();
        Resources { gpus, ..self.capacity(cards) - self.usage.taken }
    }

    /// Its notice or drain, whichever ends its jobs first.
    pub(crate) fn cordon(&self) -> Option<Cordon> {
        let cordons = self.notice.into_iter().chain(self.drain);
        cordons.min_by_key(|cordon| cordon.kill_at().unwrap_or(Timestamp::MAX))
    }

    pub(crate) fn last_call(&self) -> Option<Timestamp> {
        self.cordon().filter(|_| !self.closing && !self.reclaimed)?.last_call()
    }

    pub(crate) fn reclaim_at(&self) -> Option<Timestamp> {
        self.notice.filter(|_| !self.reclaimed)?.deadline
    }

    /// A lost node is kept while an attempt on it may yet come back.
    pub(crate) fn forget_at(&self) -> Option<Timestamp> {
        self.lost.filter(|_| self.usage.members.is_empty()).map(|lost| lost + FORGET_LOST_AFTER)
    }

    /// The next moment at which something is due for this node.
    pub(crate) fn timer(&self) -> Option<Timestamp> {
        let due = [self.last_call(), self.reclaim_at(), self.cooldown, self.forget_at()];
        due.into_iter().flatten().min()
    }
}
