//! Pollux's jobs on machines that vanish, where saves take time and unsaved work is lost.
//!
//! Each run has a baseline beside it that behaves as Voda does: it hears no notice, never asks a
//! job to save, and after a loss or a preemption resumes from the job's last epoch.

mod trace;

use godwit_events::policy::{PolicyName, PolicySettings};
use godwit_events::spec::{CheckpointSpec, Every};
use godwit_events::units::Span;
use serde::Serialize;

use crate::engine::{self, Habits, Job, OnStop, Scenario, seconds};
use crate::pollux::Workload;
use crate::summary::FORMAT_VERSION;
use crate::{Error, Summary, parallel};
pub use trace::Trace;

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// The provider's warning. With none, a loss is found when the node's lease runs out.
    pub notice: Span,
    /// How long the baseline's jobs pause to resize, with no save or load.
    pub live_resize: Span,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub version: u32,
    pub notice_s: f64,
    /// Godwit's wasted GPU-time over the baseline's.
    pub waste_ratio: f64,
    pub godwit: Summary,
    pub baseline: Summary,
}

#[derive(Clone, Copy)]
enum Side {
    Godwit,
    Baseline,
}

pub fn run(
    workloads: &[Workload],
    trace: &Trace,
    policy: &PolicySettings,
    terms: Terms,
) -> Result<Comparison, Error> {
    let summarise = |side, name: &str, policy: &PolicySettings, notice| {
        let outcomes = parallel::map(workloads, |workload| {
            let jobs = workload.jobs.iter().zip(&workload.applications);
            let jobs = &Vec::from_iter(jobs.map(|(job, name)| adapt(job, name, side, terms)));
            let (name, horizon) = (&workload.name, workload.horizon());
            let changes = &trace.changes(notice, horizon)?;
            engine::simulate(&Scenario::new(name, jobs, changes, policy, horizon))?.complete()
        });
        outcomes.map(|outcomes| Summary::new(name, outcomes))
    };
    let godwit = summarise(Side::Godwit, policy.name.as_str(), policy, terms.notice)?;
    let voda = PolicySettings { name: PolicyName::ElasticFifo, ..PolicySettings::default() };
    let baseline = summarise(Side::Baseline, "voda-like", &voda, Span::ZERO)?;
    Ok(Comparison {
        version: FORMAT_VERSION,
        notice_s: seconds(terms.notice),
        waste_ratio: godwit.figures.wasted_gpu_s / baseline.figures.wasted_gpu_s,
        godwit,
        baseline,
    })
}

/// Assumed, since the traces measure none: about what the model and its optimiser's state take
/// at 100 MB/s.
fn save_time(application: &str) -> Span {
    Span::from_secs(match application {
        "cifar10" | "ncf" => 2,
        "imagenet" => 4,
        "yolov3" => 7,
        "deepspeech2" => 8,
        "bert" => 15,
        _ => 10,
    })
}

fn adapt(job: &Job, application: &str, side: Side, terms: Terms) -> Job {
    let save = save_time(application);
    // Loading a model takes as long as saving it.
    let habits = Habits::obedient(job.habits.restart + save, save, job.behaviour.steps());
    let (habits, every) = match side {
        Side::Godwit => (habits, Every::Auto),
        Side::Baseline => {
            let on_stop = OnStop::Regroup(terms.live_resize);
            (Habits { saves_each_stretch: true, on_stop, ..habits }, Every::Never)
        }
    };
    let mut job = Job { habits, ..job.clone() };
    job.spec.checkpoint = Some(CheckpointSpec { every, ..CheckpointSpec::default() });
    job
}
