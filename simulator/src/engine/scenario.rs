//! What goes into a simulation: jobs with their true behaviour, and nodes that come and go.

use std::sync::Arc;

use godwit_events::policy::PolicySettings;
use godwit_events::spec::{CheckpointSpec, Every, Gpus, JobSpec, Run};
use godwit_events::tenants::Tenants;
use godwit_events::units::{ByteSize, Cpus, Span};
use godwit_events::{Gpu, Locality, NodeInfo, NodeName, TenantName, Timestamp};

use super::{HEARTBEAT, Manners};

/// When the scheduler may act.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    /// As in a live cluster: it plans after every input, and re-optimises at its interval.
    Events,
    /// Only at multiples of this span. Arrivals and freed GPUs wait for the next.
    Ticks(Span),
}

impl From<Span> for Pacing {
    /// A tick of zero is no tick.
    fn from(tick: Span) -> Self {
        if tick == Span::ZERO { Self::Events } else { Self::Ticks(tick) }
    }
}

/// The clock starts at zero.
pub(crate) struct Scenario<'a> {
    pub name: &'a str,
    /// In order of arrival.
    pub jobs: &'a [Job],
    /// In order of time.
    pub changes: &'a [NodeChange],
    /// The terms from each of these times on, in order.
    pub tenants: &'a [(Timestamp, Tenants)],
    pub policy: &'a PolicySettings,
    pub pacing: Pacing,
    /// How often jobs report when there are no ticks.
    pub heartbeat: Span,
    /// Jobs that are unfinished by then are given up.
    pub horizon: Timestamp,
}

impl<'a> Scenario<'a> {
    /// At a live cluster's pace, with no tenant declared.
    pub(crate) fn new(
        name: &'a str,
        jobs: &'a [Job],
        changes: &'a [NodeChange],
        policy: &'a PolicySettings,
        horizon: Timestamp,
    ) -> Self {
        let (pacing, heartbeat) = (Pacing::Events, HEARTBEAT);
        Self { name, jobs, changes, tenants: &[], policy, pacing, heartbeat, horizon }
    }
}

#[derive(Clone)]
pub(crate) struct Job {
    pub name: String,
    pub arrival: Timestamp,
    pub tenant: TenantName,
    /// All that the scheduler is told, besides the job's reports.
    pub spec: JobSpec,
    pub behaviour: Arc<dyn Behaviour>,
    pub habits: Habits,
    /// The GPUs on each node when it runs alone at its submitted size.
    pub usual_layout: Vec<u32>,
}

/// How fast a job truly is. No policy can see this.
pub(crate) trait Behaviour: Send + Sync {
    /// The steps that it takes to finish.
    fn steps(&self) -> f64;

    /// Its speed from `step` on, with this many GPUs on each of its nodes.
    fn stretch(&self, layout: &[u32], step: f64) -> Stretch;

    /// Without these it neither slows nor is slowed on a shared card, and tells of no load.
    fn manners(&self) -> Option<&Manners> {
        None
    }
}

/// Work at one speed, such as the rest of an epoch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch {
    pub steps_per_second: f64,
    pub last_step: f64,
}

/// How a job starts, saves and reports. No policy can see this either.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Habits {
    /// From each placement to the first step.
    pub restart: Span,
    /// How long a save stalls it, upload included.
    pub save: Span,
    /// It saves unasked at the end of each stretch.
    pub saves_each_stretch: bool,
    pub on_stop: OnStop,
    pub reporting: Reporting,
    /// The length of each stretch is rounded to a multiple of this.
    pub grain: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnStop {
    Save,
    /// It never saves on request, but keeps its state in memory through a resize or a move, and
    /// goes on after this pause.
    Regroup(Span),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reporting {
    Nothing,
    Steps { total: Option<u64> },
}

impl Habits {
    /// A job that saves when it is asked to, and reports its step out of `steps`.
    pub(crate) fn obedient(restart: Span, save: Span, steps: f64) -> Self {
        Self {
            restart,
            save,
            saves_each_stretch: false,
            on_stop: OnStop::Save,
            reporting: Reporting::Steps { total: Some(steps as u64) },
            grain: Span(1),
        }
    }
}

impl Job {
    /// Its completion time on an empty cluster at its submitted size, one start included.
    pub(crate) fn seconds_alone(&self) -> f64 {
        let (mut step, mut total) = (0.0, seconds(self.habits.restart));
        while step < self.behaviour.steps() {
            let stretch = self.behaviour.stretch(&self.usual_layout, step);
            total += (stretch.last_step - step) / stretch.steps_per_second;
            step = stretch.last_step;
        }
        total
    }
}

/// The spec of a made-up job that can save. Its command is never run.
pub(crate) fn training_spec(kind: &str, [min, preferred, max]: [u32; 3], every: Every) -> JobSpec {
    JobSpec {
        kind: Some(kind.into()),
        gpus: Some(Gpus { min, max, model: None, milli: None }),
        gpus_preferred: (min < max).then_some(preferred),
        checkpoint: Some(CheckpointSpec { every, ..CheckpointSpec::default() }),
        ..JobSpec::new(Run::Shell("train".into()))
    }
}

/// The GPUs on each node when they take as few nodes as they can.
pub(crate) fn packed(gpus: u32, per_node: u32) -> Vec<u32> {
    (0..gpus.div_ceil(per_node)).map(|node| per_node.min(gpus - node * per_node)).collect()
}

pub(crate) fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}

pub(crate) fn span(seconds: f64) -> Span {
    Span((seconds * 1000.0).round() as u64)
}

#[derive(Clone, Debug)]
pub(crate) struct NodeChange {
    pub at: Timestamp,
    pub node: NodeName,
    pub change: Change,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// A fresh machine. It replaces any that had the name.
    Join(Arc<NodeInfo>),
    /// The machine is gone, and the scheduler is not told.
    Vanish,
    /// Its lease has run out.
    Silent,
    Notice(Span),
    Drain(Option<Span>),
    Uncordon,
    /// Each has a GPU's UUID.
    Quarantine(String),
    Release(String),
}

/// Made-up nodes are numbered so that their names sort as their numbers do.
pub(crate) fn numbered_node(number: usize) -> NodeName {
    format!("node-{number:07}").parse().expect("digits are fit for a name")
}

pub(crate) fn uniform_node(gpus: u32, spot: bool) -> Arc<NodeInfo> {
    let gpu = |index| Gpu {
        uuid: format!("GPU-{index}"),
        model: "simulated".into(),
        memory: ByteSize(16 << 30),
        locality: Locality::default(),
        mig: None,
    };
    Arc::new(NodeInfo {
        address: "simulated".into(),
        region: "simulated".into(),
        spot,
        cpus: Cpus::default(),
        gpus: (0..gpus).map(gpu).collect(),
        simulated: true,
        version: env!("CARGO_PKG_VERSION").into(),
        ..NodeInfo::default()
    })
}

/// Nodes that are there from the start, and stay.
pub(crate) fn steady_cluster(nodes: u32, gpus_per_node: u32) -> Vec<NodeChange> {
    let info = uniform_node(gpus_per_node, false);
    let join = |number| NodeChange {
        at: Timestamp(0),
        node: numbered_node(number),
        change: Change::Join(Arc::clone(&info)),
    };
    (0..nodes as usize).map(join).collect()
}
