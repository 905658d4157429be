//! The scheduler alone: how long one placement takes, and one re-optimisation.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use godwit_events::spec::JobSpec;
use godwit_events::units::Span;
use godwit_events::{ClusterId, Timestamp};
use godwit_scheduler::{Draft, Input, Settings, State, Submission, replan};
use serde::Serialize;
use serde_json::Value;

use super::{Spread, workload};

/// What `gpus` is for each sort of job that is timed.
const SORTS: [&str; 4] = ["0.25", "1", "8", "32"];
pub(crate) const LEAST_NODES: u32 = 100;
const TRIES: u32 = 1_000;
const REPLANS: usize = 5;
/// Jobs in each batch while the cluster is being filled.
const BATCH: usize = 64;
/// By now every job has had its minimum run, and may be moved.
const LATER: Span = Span::from_secs(600);

#[derive(Debug, Serialize)]
pub(crate) struct Findings {
    pub(crate) nodes: u32,
    /// With half the GPUs taken, by the job's `gpus`. It includes recording the placement.
    pub(crate) placement_us: BTreeMap<&'static str, Spread>,
    /// With all taken.
    pub(crate) jobs_running: u32,
    pub(crate) jobs_waiting: u32,
    pub(crate) replan_ms: Spread,
}

struct Model {
    state: State,
    settings: Settings,
    submitted: u64,
}

pub(crate) fn measure(nodes: u32, waiting: u64) -> Result<Findings> {
    let mut model = Model { state: State::default(), settings: Settings::default(), submitted: 0 };
    let joins = (0..nodes).map(workload::node).map(|(node, join)| Input::Join { node, join });
    model.decide([Input::FormCluster(ClusterId::default())].into_iter().chain(joins))?;
    model.fill_until(|state| state.totals().gpus_used >= state.totals().gpus / 2)?;

    let mut placement_us = BTreeMap::new();
    for gpus in SORTS {
        let (half_full, mut times) = (model.state.clone(), Vec::new());
        // Few enough for all to have room.
        for _ in 0..TRIES.min(nodes / 16) {
            let job = model.submission(|number| workload::job(number, gpus))?;
            times.push(model.decide([job])?);
        }
        ensure!(model.state.totals().jobs.pending == 0, "a job of {gpus} GPUs found no room");
        placement_us.insert(gpus, Spread::of(times, Duration::from_micros(1)));
        model.state = half_full;
    }

    model.fill_until(|state| u64::from(state.totals().jobs.pending) >= waiting)?;
    let time = |_| {
        let began = Instant::now();
        replan(&model.state, model.state.time() + LATER);
        began.elapsed()
    };
    let (replan_ms, jobs) =
        (Spread::in_millis((0..REPLANS).map(time).collect()), model.state.totals().jobs);
    Ok(Findings {
        nodes,
        placement_us,
        jobs_running: jobs.running,
        jobs_waiting: jobs.pending,
        replan_ms,
    })
}

impl Model {
    fn submission(&mut self, job: impl Fn(u64) -> Value) -> Result<Input> {
        self.submitted += 1;
        let spec = JobSpec::from_value(job(self.submitted))?;
        let submission = Submission::new(workload::tenant(self.submitted as usize), spec);
        Ok(Input::SubmitWith(submission.into()))
    }

    fn fill_until(&mut self, is_enough: impl Fn(&State) -> bool) -> Result<()> {
        while !is_enough(&self.state) {
            let jobs = (0..BATCH).map(|_| self.submission(workload::mixed_job));
            let jobs: Vec<_> = jobs.collect::<Result<_>>()?;
            self.decide(jobs)?;
        }
        Ok(())
    }

    /// Returns how long the plan took. The old state lives on meanwhile, as on a leader.
    fn decide(&mut self, inputs: impl IntoIterator<Item = Input>) -> Result<Duration> {
        let mut draft = Draft::new(self.state.clone(), &self.settings, Timestamp(1));
        inputs.into_iter().try_for_each(|input| draft.decide(input).map(drop))?;
        let began = Instant::now();
        draft.plan();
        let took = began.elapsed();
        self.state = draft.finish(1).state;
        Ok(took)
    }
}
