//! Indexes, which let a decision cost what changed and not the size of the cluster.
//!
//! Every edit of a job or node takes its entries out, changes it, and puts them back. So each
//! entry is a plain function of one record, and no event needs to know which indexes exist.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::api::{JobState, Totals};
use godwit_events::units::ByteSize;
use godwit_events::{JobId, NodeName, Origin, TenantName, Timestamp};
use imbl::{OrdMap, OrdSet};

use super::ledger::Ledger;
use super::specs::Specs;
use super::{CutOff, Job, Node};
use crate::demand::Demand;
use crate::packing::Shape;

/// A place in the queue: priority, then arrival.
pub(crate) type Turn = (Reverse<i32>, JobId);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    /// The jobs that need nothing but room.
    pub queue: OrdMap<Arc<Demand>, OrdSet<Turn>>,
    /// Those of them that need several GPUs, and so could starve at a limit.
    pub wide: OrdSet<(TenantName, Turn)>,
    pub running: OrdSet<JobId>,
    /// The jobs that have a hold.
    pub holders: OrdSet<JobId>,
    /// Those of them whose hold is a reservation.
    pub reservers: OrdSet<JobId>,
    pub cut_off: OrdSet<CutOff>,
    /// Jobs and tasks, but not arrays.
    pub unfinished: OrdSet<JobId>,
    /// Jobs and arrays, but not tasks.
    pub finished: OrdSet<(Timestamp, JobId)>,
    /// A job, then one that waits for it.
    pub dependents: OrdSet<(JobId, JobId)>,
    /// A checkpoint, then a job that keeps it although it is another job's.
    pub borrowed: OrdSet<(Origin, JobId)>,
    /// The jobs whose checkpoints name their stores, and those of them that are having one copied.
    pub in_stores: OrdSet<JobId>,
    pub copying: OrdSet<JobId>,
    pub names: OrdSet<(TenantName, Arc<str>, JobId)>,
    pub timers: OrdSet<(Timestamp, Timer)>,
    /// The nodes that may take work.
    pub classes: OrdMap<Class, ClassIndex>,
    pub totals: Totals,
    pub ledger: Ledger,
    /// By tenant and model: the thousandths left free on the cards that it has to itself in fractions.
    pub slack: OrdMap<(TenantName, String), u32>,
    pub specs: Specs,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Node(NodeName),
    Job(JobId),
}

/// GPUs that no job can tell apart, topology aside. Nodes without GPUs have an empty model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class {
    pub model: String,
    pub region: String,
    pub spot: bool,
    pub containers: bool,
    /// Set for the nodes of a Kubernetes cluster.
    pub cluster: Option<String>,
    pub memory: ByteSize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ClassIndex {
    /// Nodes by how many of these GPUs they have free.
    pub by_free: OrdMap<u32, OrdSet<NodeName>>,
    /// Nodes by how many of these GPUs they have.
    pub by_size: OrdMap<u32, OrdSet<NodeName>>,
    /// Nodes by whether what they have free is spoken for, and then by all that they have free.
    pub by_shape: OrdMap<(bool, Shape), OrdSet<NodeName>>,
    /// The thousandths free on all of these GPUs.
    pub free_milli: u32,
    /// The nodes on which one of these GPUs could be cut into slices, or already is in MIG mode.
    pub with_mig: OrdSet<NodeName>,
    pub in_mig_mode: OrdSet<NodeName>,
    /// Those of the latter on which the smallest slice still fits.
    pub with_room_for_slices: OrdSet<NodeName>,
}

impl ClassIndex {
    /// The cards that are wholly free.
    pub(crate) fn idle(&self) -> u32 {
        cards_in(&self.by_free)
    }

    pub(crate) fn installed(&self) -> u32 {
        cards_in(&self.by_size)
    }
}

fn cards_in(nodes_by_count: &OrdMap<u32, OrdSet<NodeName>>) -> u32 {
    nodes_by_count.iter().map(|(gpus, nodes)| gpus * nodes.len() as u32).sum()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Add,
    Remove,
}

impl Change {
    pub(super) fn count(self, total: &mut u32, amount: u32) {
        *total = match self {
            Self::Add => total.saturating_add(amount),
            Self::Remove => total.saturating_sub(amount),
        };
    }

    pub(super) fn entry<K: Ord, V>(self, map: &mut BTreeMap<K, V>, key: K, value: V) {
        match self {
            Self::Add => map.insert(key, value),
            Self::Remove => map.remove(&key),
        };
    }

    fn set<T: Ord + Clone>(self, set: &mut OrdSet<T>, item: T) {
        match self {
            Self::Add => set.insert(item),
            Self::Remove => set.remove(&item),
        };
    }

    /// Leaves no empty group behind, so that equal states have equal indexes.
    fn group<K: Ord + Clone, T: Ord + Clone>(
        self,
        map: &mut OrdMap<K, OrdSet<T>>,
        key: K,
        item: T,
    ) {
        let group = map.entry(key.clone()).or_default();
        self.set(group, item);
        if group.is_empty() {
            map.remove(&key);
        }
    }
}

impl Index {
    /// The entries that last as long as the job does.
    pub(super) fn name(&mut self, change: Change, job: &Job) {
        if job.task().is_none() {
            let name = job.spec.shared_name();
            change.set(&mut self.names, (job.tenant.clone(), name, job.id));
        }
    }

    pub(super) fn job(&mut self, change: Change, job: &Job) {
        let state = job.state();
        if job.tasks().is_none() {
            change.count(self.totals.jobs.of(state), 1);
            if !state.is_finished() {
                change.set(&mut self.unfinished, job.id);
            }
            if state == JobState::Running {
                change.set(&mut self.running, job.id);
            }
        }
        if let (Some((at, _)), None) = (job.finished.as_deref(), job.task()) {
            change.set(&mut self.finished, (*at, job.id));
        }
        if job.is_queued() {
            change.group(&mut self.queue, Arc::clone(job.demand()), job.turn());
            if job.demand().gpus.min > 1 {
                change.set(&mut self.wide, (job.tenant.clone(), job.turn()));
            }
        }
        if let Some(origin) = job.checkpoints.first().and_then(|kept| kept.origin) {
            change.set(&mut self.borrowed, (origin, job.id));
        }
        if let Some(seq) = job.cut_off {
            change.set(&mut self.cut_off, CutOff { job: job.id, seq });
        }
        if job.checkpoints.last().is_some_and(|kept| !kept.stores.is_empty()) {
            change.set(&mut self.in_stores, job.id);
        }
        if job.copy_under_way().is_some() {
            change.set(&mut self.copying, job.id);
        }
        if job.hold.is_some() {
            change.set(&mut self.holders, job.id);
        }
        if job.reservation().is_some() {
            change.set(&mut self.reservers, job.id);
        }
        for dependency in job.dependencies() {
            change.set(&mut self.dependents, (dependency.job, job.id));
        }
        if let Some(at) = job.timer() {
            change.set(&mut self.timers, (at, Timer::Job(job.id)));
        }
    }

    pub(super) fn node(&mut self, change: Change, name: &NodeName, node: &Node) {
        change.count(&mut self.totals.nodes, 1);
        if node.is_up() {
            change.count(&mut self.totals.gpus, node.info.gpus.len() as u32);
            change.count(&mut self.totals.gpus_used, node.in_use().len());
        }
        if let Some(at) = node.timer() {
            change.set(&mut self.timers, (at, Timer::Node(name.clone())));
        }
        for (tenant, gpu) in node.sole_lodgers() {
            let key = (tenant.clone(), node.gpu(gpu).model.clone());
            let slack = self.slack.entry(key.clone()).or_default();
            change.count(slack, node.hole(gpu));
            if *slack == 0 {
                self.slack.remove(&key);
            }
        }
        if !node.is_ready() {
            return;
        }
        change.count(&mut self.totals.nodes_ready, 1);
        for class in node.classes() {
            let cards = node.cards(&class.model);
            let nodes = self.classes.entry(class.clone()).or_default();
            change.group(&mut nodes.by_free, node.free(cards).gpus, name.clone());
            change.group(&mut nodes.by_size, cards.len(), name.clone());
            let shape = node.shape(cards);
            change.count(&mut nodes.free_milli, shape.free_milli());
            change.group(&mut nodes.by_shape, (node.is_spoken_for(cards), shape), name.clone());
            let healthy = node.healthy(&class.model);
            if healthy.iter().any(|gpu| node.gpu(gpu).mig.is_some()) {
                change.set(&mut nodes.with_mig, name.clone());
            }
            if healthy.iter().any(|gpu| node.is_in_mig_mode(gpu)) {
                change.set(&mut nodes.in_mig_mode, name.clone());
            }
            if healthy.iter().any(|gpu| node.has_room_for_a_slice(gpu)) {
                change.set(&mut nodes.with_room_for_slices, name.clone());
            }
            if nodes.by_size.is_empty() {
                self.classes.remove(&class);
            }
        }
    }
}
