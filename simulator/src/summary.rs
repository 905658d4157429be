//! The figures by which policies are compared.

use godwit_events::Timestamp;
use serde::Serialize;

use crate::engine::{JobRecord, Outcome, seconds};

/// Of the JSON that summaries serialize to.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// One policy on one or more workloads.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub version: u32,
    /// The policy's name, or what else the row stands for.
    pub policy: String,
    /// Each is the mean of the workloads' figures, but for the worst slowdown, which is the worst.
    #[serde(flatten)]
    pub figures: Figures,
    pub workloads: Vec<WorkloadFigures>,
    #[serde(skip)]
    pub(crate) outcomes: Vec<Outcome>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkloadFigures {
    pub name: String,
    /// Those that finished, and that the figures cover.
    pub jobs: usize,
    /// Only a replay of history may leave any.
    pub unfinished: usize,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A job's completion time (JCT) runs from its submission to its last step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figures {
    pub mean_jct_s: f64,
    pub p99_jct_s: f64,
    /// From the start of the clock to the last completion.
    pub makespan_s: f64,
    /// Starts after a job's first.
    pub restarts_per_job: f64,
    /// The highest ratio of a job's JCT to its time alone at its submitted size.
    pub worst_slowdown: f64,
    /// All of `gpu_time` that was not useful.
    pub wasted_gpu_s: f64,
    #[serde(flatten)]
    pub gpu_time: GpuTime,
}

/// Where the GPU-seconds that jobs held went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct GpuTime {
    pub useful_gpu_s: f64,
    /// Work that was lost with its attempt.
    pub redone_gpu_s: f64,
    pub saving_gpu_s: f64,
    /// First starts too.
    pub restarting_gpu_s: f64,
    /// Held by the rest of a gang, from the loss of a node until the scheduler noticed.
    pub stalled_gpu_s: f64,
}

impl Summary {
    pub(crate) fn new(policy: impl ToString, outcomes: Vec<Outcome>) -> Self {
        let workload = |outcome: &Outcome| WorkloadFigures {
            name: outcome.name.clone(),
            jobs: outcome.jobs.len(),
            unfinished: outcome.stranded.len(),
            figures: Figures::of(&outcome.jobs),
        };
        let workloads: Vec<_> = outcomes.iter().map(workload).collect();
        let all = || workloads.iter().map(|workload| workload.figures);
        let gpu_time = GpuTime::total(all().map(|one| one.gpu_time), workloads.len());
        let figures = Figures {
            mean_jct_s: mean(all().map(|one| one.mean_jct_s)),
            p99_jct_s: mean(all().map(|one| one.p99_jct_s)),
            makespan_s: mean(all().map(|one| one.makespan_s)),
            restarts_per_job: mean(all().map(|one| one.restarts_per_job)),
            worst_slowdown: all().map(|one| one.worst_slowdown).fold(0.0, f64::max),
            wasted_gpu_s: gpu_time.wasted(),
            gpu_time,
        };
        Self { version: FORMAT_VERSION, policy: policy.to_string(), figures, workloads, outcomes }
    }
}

impl Figures {
    fn of(jobs: &[JobRecord]) -> Self {
        let times = sorted_completions(jobs);
        let last = jobs.iter().map(|job| job.finish).max().unwrap_or_default();
        let slowdowns = jobs.iter().map(|job| job.completion_s() / job.seconds_alone);
        let gpu_time = GpuTime::total(jobs.iter().map(|job| job.spent), 1);
        Self {
            mean_jct_s: mean(times.iter().copied()),
            p99_jct_s: percentile(&times, 0.99),
            makespan_s: seconds(last.since(Timestamp(0))),
            restarts_per_job: mean(jobs.iter().map(|job| job.restarts.into())),
            worst_slowdown: slowdowns.fold(0.0, f64::max),
            wasted_gpu_s: gpu_time.wasted(),
            gpu_time,
        }
    }
}

impl GpuTime {
    fn wasted(&self) -> f64 {
        self.redone_gpu_s + self.saving_gpu_s + self.restarting_gpu_s + self.stalled_gpu_s
    }

    /// The sum of the parts, shared among this many workloads.
    fn total(parts: impl Iterator<Item = Self> + Clone, workloads: usize) -> Self {
        let sum = |field: fn(Self) -> f64| {
            parts.clone().map(field).fold(0.0, |sum, part| sum + part) / workloads.max(1) as f64
        };
        Self {
            useful_gpu_s: sum(|part| part.useful_gpu_s),
            redone_gpu_s: sum(|part| part.redone_gpu_s),
            saving_gpu_s: sum(|part| part.saving_gpu_s),
            restarting_gpu_s: sum(|part| part.restarting_gpu_s),
            stalled_gpu_s: sum(|part| part.stalled_gpu_s),
        }
    }
}

pub(crate) fn sorted_completions<'a>(jobs: impl IntoIterator<Item = &'a JobRecord>) -> Vec<f64> {
    let mut times: Vec<f64> = jobs.into_iter().map(JobRecord::completion_s).collect();
    times.sort_by(f64::total_cmp);
    times
}

/// Of no values, zero.
pub(crate) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// Interpolates between the two nearest ranks.
pub(crate) fn percentile(sorted: &[f64], fraction: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else { return 0.0 };
    let rank = fraction * last as f64;
    let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    low + rank.fract() * (high - low)
}
