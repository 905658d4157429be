//! A made-up day on a shared cluster, drawn from a seed, for comparing policies with no download.

use std::sync::Arc;

use fastrand::Rng;
use godwit_events::policy::PolicySettings;
use godwit_events::spec::Every;
use godwit_events::units::Span;
use godwit_events::{TenantName, Timestamp};

use crate::deck::Deck;
use crate::engine::{self, Behaviour, Habits, Job, Scenario, Stretch};
use crate::{Error, Pacing, Summary, parallel};

pub const NODES: u32 = 6;
pub const GPUS_PER_NODE: u32 = 8;
/// With the kinds below, this asks for about all of the cluster.
const MEAN_GAP_S: f64 = 160.0;
const STEPS_PER_GPU_SECOND: f64 = 10.0;
const HORIZON: Span = Span::from_secs(30 * 86_400);

struct Kind {
    name: &'static str,
    /// Of all jobs, in percent.
    share: usize,
    /// The least, the usual and the most.
    gpus: [u32; 3],
    /// The median job's running time at the usual size.
    minutes: f64,
    scaling: Scaling,
    restart_s: u64,
    save_s: u64,
}

/// What each further GPU, and each further node, adds to the time of a step, as a fraction.
#[derive(Clone, Copy)]
struct Scaling {
    per_gpu: f64,
    per_node: f64,
}

#[rustfmt::skip]
const KINDS: [Kind; 5] = [
    Kind { name: "evaluate", share: 30, gpus: [1, 1, 1], minutes: 4.0, restart_s: 10, save_s: 1,
           scaling: Scaling { per_gpu: 0.0, per_node: 0.0 } },
    Kind { name: "sweep", share: 30, gpus: [1, 2, 4], minutes: 12.0, restart_s: 15, save_s: 2,
           scaling: Scaling { per_gpu: 0.20, per_node: 0.50 } },
    Kind { name: "finetune", share: 25, gpus: [1, 4, 16], minutes: 20.0, restart_s: 30, save_s: 10,
           scaling: Scaling { per_gpu: 0.04, per_node: 0.25 } },
    Kind { name: "vision", share: 11, gpus: [2, 8, 32], minutes: 35.0, restart_s: 25, save_s: 5,
           scaling: Scaling { per_gpu: 0.02, per_node: 0.10 } },
    Kind { name: "pretrain", share: 4, gpus: [8, 16, 48], minutes: 80.0, restart_s: 60, save_s: 25,
           scaling: Scaling { per_gpu: 0.005, per_node: 0.05 } },
];

pub struct Workload {
    name: String,
    jobs: Vec<Job>,
}

impl Workload {
    pub fn new(seed: u64, jobs: u32) -> Self {
        let (mut random, mut arrival) = (Rng::with_seed(seed), Timestamp(0));
        let mut deck = Deck::new(&KINDS, |kind| kind.share);
        let job = |number| {
            let kind = deck.deal(&mut random);
            let gaps = -random.f64_inclusive().max(f64::EPSILON).ln();
            arrival = arrival + engine::span(MEAN_GAP_S * gaps);
            draw_job(&mut random, kind, number, arrival)
        };
        Self { name: format!("seed-{seed}"), jobs: (1..=jobs).map(job).collect() }
    }

    pub fn run(&self, policies: &[PolicySettings], pacing: Pacing) -> Result<Vec<Summary>, Error> {
        let Self { name, jobs } = self;
        let changes = &engine::steady_cluster(NODES, GPUS_PER_NODE);
        let horizon = jobs.last().map(|job| job.arrival).unwrap_or_default() + HORIZON;
        parallel::map(policies, |policy| {
            let live = Scenario::new(name, jobs, changes, policy, horizon);
            let outcome = engine::simulate(&Scenario { pacing, ..live });
            Ok(Summary::new(policy.name, vec![outcome?.complete()?]))
        })
    }
}

fn draw_job(random: &mut Rng, kind: &Kind, number: u32, arrival: Timestamp) -> Job {
    let usual_layout = engine::packed(kind.gpus[1], GPUS_PER_NODE);
    // From a quarter of the median to four times it, and mostly near it.
    let length = 4_f64.powf(random.f64_inclusive() - random.f64_inclusive());
    let steps = (60.0 * kind.minutes * length * kind.scaling.speed(&usual_layout)).round();
    let (restart, save) = (Span::from_secs(kind.restart_s), Span::from_secs(kind.save_s));
    Job {
        name: format!("{}-{number}", kind.name),
        arrival,
        tenant: TenantName::default(),
        spec: engine::training_spec(kind.name, kind.gpus, Every::Auto),
        behaviour: Arc::new(Steady { steps, scaling: kind.scaling }),
        habits: Habits::obedient(restart, save, steps),
        usual_layout,
    }
}

impl Scaling {
    fn speed(self, layout: &[u32]) -> f64 {
        let (gpus, nodes) = (f64::from(layout.iter().sum::<u32>()), layout.len() as f64);
        let overhead = self.per_gpu * (gpus - 1.0) + self.per_node * (nodes - 1.0);
        STEPS_PER_GPU_SECOND * gpus / (1.0 + overhead)
    }
}

/// A job that is as fast at its end as at its start.
struct Steady {
    steps: f64,
    scaling: Scaling,
}

impl Behaviour for Steady {
    fn steps(&self) -> f64 {
        self.steps
    }

    fn stretch(&self, layout: &[u32], _: f64) -> Stretch {
        Stretch { steps_per_second: self.scaling.speed(layout), last_step: self.steps }
    }
}
