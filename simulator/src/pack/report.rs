//! The figures of a fill. A percentage is of all that the cluster has of that resource.

use godwit_events::policy::PlacementRule;
use godwit_events::units::GpuAmount;
use serde::Serialize;

use super::trace::{Pod, Trace};
use crate::summary::FORMAT_VERSION;

/// Between the points of a curve, in percent of load.
const STEP: u32 = 5;

/// One rule on one trace. Figures are means over the seeds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub version: u32,
    pub placement: PlacementRule,
    pub load: f64,
    pub nodes: usize,
    pub gpus: u32,
    /// In the file, and those of them that no node could hold even if it were empty.
    pub pods: usize,
    pub pods_that_fit_no_node: usize,
    /// Of the GPUs, after the last pod.
    pub allocated_percent: f64,
    /// The sample standard deviation. One seed has none.
    pub allocated_percent_sd: Option<f64>,
    /// When the pods had asked for as many GPUs as there are. A lower load has none.
    pub allocated_percent_at_100: Option<f64>,
    /// The GPUs with nothing on them. The rest of what is unallocated is holes in shared ones.
    pub idle_gpus_percent: f64,
    pub cpu_allocated_percent: f64,
    pub memory_allocated_percent: f64,
    pub curve: Vec<Point>,
    pub seeds: Vec<Fill>,
}

/// One seed's figures.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fill {
    pub seed: u64,
    pub allocated_percent: f64,
    pub allocated_percent_at_100: Option<f64>,
    pub idle_gpus_percent: f64,
    pub cpu_allocated_percent: f64,
    pub memory_allocated_percent: f64,
    pub pods_offered: u32,
    pub pods_dropped: Dropped,
    /// The percentage allocated at each step of load that a pod passed.
    #[serde(skip)]
    curve: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Dropped {
    pub cpu_only: u32,
    pub fraction: u32,
    pub one_gpu: u32,
    pub multi_gpu: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub load_percent: u32,
    pub allocated_percent: f64,
}

/// The running totals of a fill. GPUs are in thousandths.
pub(super) struct Tally<'a> {
    trace: &'a Trace,
    capacity: u64,
    asked: u64,
    allocated: u64,
    cpus: f64,
    memory: f64,
    offered: u32,
    dropped: Dropped,
    curve: Vec<f64>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            capacity: GpuAmount::whole(trace.gpus()).0,
            asked: 0,
            allocated: 0,
            cpus: 0.0,
            memory: 0.0,
            offered: 0,
            dropped: Dropped::default(),
            curve: Vec::new(),
        }
    }

    pub(super) fn record(&mut self, pod: &Pod, has_started: bool) {
        self.offered += 1;
        self.asked += pod.demand();
        while (self.curve.len() as u64 + 1) * u64::from(STEP) * self.capacity < self.asked * 100 {
            self.curve.push(self.allocated_percent());
        }
        match (has_started, pod.gpus) {
            (true, _) => {
                self.allocated += pod.demand();
                self.cpus += pod.cpus.0 as f64;
                self.memory += pod.memory.0 as f64;
            }
            (false, 0) => self.dropped.cpu_only += 1,
            (false, 1) if pod.milli < GpuAmount::WHOLE => self.dropped.fraction += 1,
            (false, 1) => self.dropped.one_gpu += 1,
            (false, _) => self.dropped.multi_gpu += 1,
        }
    }

    fn allocated_percent(&self) -> f64 {
        percent(self.allocated as f64, self.capacity as f64)
    }

    pub(super) fn finish(mut self, seed: u64, load: f64, gpus_used: u32) -> Fill {
        let allocated_percent = self.allocated_percent();
        let steps = (load * 1000.0).round() as u32 / (10 * STEP);
        self.curve.resize(steps as usize, allocated_percent);
        let (nodes, gpus) = (self.trace.nodes.iter(), self.trace.gpus());
        let cpus = nodes.clone().map(|node| node.cpus.0 as f64).sum();
        let memory = nodes.map(|node| node.memory.0 as f64).sum();
        Fill {
            seed,
            allocated_percent,
            allocated_percent_at_100: at_100(&self.curve),
            idle_gpus_percent: percent((gpus - gpus_used).into(), gpus.into()),
            cpu_allocated_percent: percent(self.cpus, cpus),
            memory_allocated_percent: percent(self.memory, memory),
            pods_offered: self.offered,
            pods_dropped: self.dropped,
            curve: self.curve,
        }
    }
}

impl Report {
    /// There is at least one fill.
    pub(super) fn new(
        trace: &Trace,
        placement: PlacementRule,
        load: f64,
        fills: Vec<Fill>,
    ) -> Self {
        let count = fills.len() as f64;
        let mean = |of: &dyn Fn(&Fill) -> f64| fills.iter().map(of).sum::<f64>() / count;
        let allocated_percent = mean(&|fill| fill.allocated_percent);
        let variance = mean(&|fill| (fill.allocated_percent - allocated_percent).powi(2));
        let curve: Vec<f64> =
            (0..fills[0].curve.len()).map(|step| mean(&|fill| fill.curve[step])).collect();
        let point =
            |(step, allocated_percent)| Point { load_percent: step * STEP, allocated_percent };
        Self {
            version: FORMAT_VERSION,
            placement,
            load,
            nodes: trace.nodes.len(),
            gpus: trace.gpus(),
            pods: trace.pods.len(),
            pods_that_fit_no_node: trace.misfits(),
            allocated_percent,
            allocated_percent_sd: (count > 1.0).then(|| (variance * count / (count - 1.0)).sqrt()),
            allocated_percent_at_100: at_100(&curve),
            idle_gpus_percent: mean(&|fill| fill.idle_gpus_percent),
            cpu_allocated_percent: mean(&|fill| fill.cpu_allocated_percent),
            memory_allocated_percent: mean(&|fill| fill.memory_allocated_percent),
            curve: (1..).zip(curve).map(point).collect(),
            seeds: fills,
        }
    }
}

fn at_100(curve: &[f64]) -> Option<f64> {
    curve.get((100 / STEP - 1) as usize).copied()
}

fn percent(part: f64, whole: f64) -> f64 {
    100.0 * part / whole.max(1.0)
}
