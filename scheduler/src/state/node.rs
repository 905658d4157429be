//! A node: what it has, whether it may take work, and what is on it.

use std::collections::BTreeMap;

use godwit_events::api::NodeState;
use godwit_events::codec::Json;
use godwit_events::limits::MAX_NODE_JOBS;
use godwit_events::units::{ByteSize, Span};
use godwit_events::{Incarnation, JobId, NodeInfo, Rank, Seq, Timestamp};
use serde::{Deserialize, Serialize};

use super::cards::{Lodger, Lodging};
use super::{Class, GpuSet};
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
    /// The notice came from its agent, which may therefore withdraw it.
    pub notice_is_own: bool,
    /// The jobs that could not save have had their last call.
    pub closing: bool,
    pub reclaimed: bool,
    pub cooldown: Option<Timestamp>,
    /// The cool-down is for its provider's advice.
    pub is_at_risk: bool,
    /// Advice is repeated in every report, and heeded once.
    pub was_at_risk: bool,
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
    /// The GPUs that active members have whole.
    pub busy: GpuSet,
    pub lodgers: BTreeMap<Lodging, Lodger>,
    /// Everything that the active members take.
    pub taken: Resources,
    /// How many GPUs are held here for each job.
    pub holds: BTreeMap<JobId, u32>,
    /// How many of those are whole GPUs for jobs that are on their way here.
    pub promised: u32,
}

impl Node {
    pub(crate) fn state(&self) -> NodeState {
        match self {
            Self { reclaimed: true, .. } => NodeState::Reclaimed,
            Self { lost: Some(_), .. } => NodeState::Lost,
            Self { notice: Some(_), .. } => NodeState::Reclaiming,
            Self { drain: Some(_), .. } if self.usage.members.is_empty() => NodeState::Drained,
            Self { drain: Some(_), .. } => NodeState::Draining,
            Self { cooldown: Some(_), is_at_risk: true, .. } => NodeState::AtRisk,
            Self { cooldown: Some(_), .. } => NodeState::Faulty,
            _ => NodeState::Ready,
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.state() == NodeState::Ready
    }

    /// Its agent gave the notice, and so may withdraw it.
    pub(crate) fn has_own_notice(&self) -> bool {
        self.notice.is_some() && self.notice_is_own
    }

    pub(crate) fn is_up(&self) -> bool {
        self.lost.is_none() && !self.reclaimed
    }

    pub(crate) fn is_spoken_for(&self, cards: GpuSet) -> bool {
        self.usage.promised > 0 && self.usage.promised >= self.idle(cards).len()
    }

    pub(crate) fn pool(&self) -> String {
        let info = &self.info;
        info.pool.clone().unwrap_or_else(|| {
            let model = info.gpus.first().map_or("cpu", |gpu| &gpu.model);
            format!("{}/{model}{}", info.region, if info.spot { "/spot" } else { "" })
        })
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
            containers: self.info.containers,
            cluster: self.info.kubernetes.as_ref().map(|node| node.cluster.clone()),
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
        let gpus = self.idle(cards).len();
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
