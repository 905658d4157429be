//! A made-up day of four teams, drawn from a seed.

use std::sync::Arc;

use fastrand::Rng;
use godwit_events::Timestamp;
use godwit_events::policy::PolicySettings;
use godwit_events::units::{GpuAmount, Span};

use super::task::Work;
use super::{Mix, Task, Team};
use crate::deck::Deck;
use crate::engine::{Manners, span};

/// Each with the nodes that it is guaranteed.
const TEAMS: [(&str, u32); 4] = [("language", 2), ("vision", 2), ("speech", 1), ("robotics", 1)];
const STEPS_PER_SECOND: f64 = 10.0;

/// How a job treats a card that it shares.
#[derive(Clone, Copy)]
enum Sort {
    Light,
    Heavy,
}

impl Sort {
    /// Means over the pairs that Gavel (Narayanan et al., OSDI '20) measured on a V100, among the
    /// 5 light and 13 heavy job types that [`super::throughputs`] would let share a card.
    fn manners(self) -> Manners {
        let (busy_percent, keeps) = match self {
            Self::Light => (53, [0.83, 0.84]),
            Self::Heavy => (77, [0.80, 0.69]),
        };
        Manners { sort: self as usize, busy_percent, keeps: keeps.into() }
    }
}

struct Kind {
    name: &'static str,
    /// Of all jobs, in percent.
    share: usize,
    milli: u64,
    /// The median job's running time.
    minutes: f64,
    start_s: u64,
    save_s: Option<u64>,
    sort: Option<Sort>,
}

#[rustfmt::skip]
const KINDS: [Kind; 7] = [
    Kind { name: "debug",    share: 40, milli: 100,    minutes: 5.0,   start_s: 10, save_s: None,     sort: Some(Sort::Light) },
    Kind { name: "notebook", share: 15, milli: 250,    minutes: 40.0,  start_s: 10, save_s: None,     sort: Some(Sort::Light) },
    Kind { name: "sweep",    share: 20, milli: 500,    minutes: 20.0,  start_s: 15, save_s: Some(2),  sort: Some(Sort::Heavy) },
    Kind { name: "evaluate", share: 10, milli: 1_000,  minutes: 30.0,  start_s: 15, save_s: Some(2),  sort: None },
    Kind { name: "finetune", share: 8,  milli: 4_000,  minutes: 40.0,  start_s: 30, save_s: Some(10), sort: None },
    Kind { name: "train",    share: 5,  milli: 8_000,  minutes: 60.0,  start_s: 30, save_s: Some(10), sort: None },
    Kind { name: "pretrain", share: 2,  milli: 16_000, minutes: 120.0, start_s: 60, save_s: Some(25), sort: None },
];

impl Mix {
    /// Jobs arrive over the time in which their work is about `load` times what the cluster can do.
    pub fn built_in(seed: u64, jobs: u32, load: f64) -> Self {
        let mut random = Rng::with_seed(seed);
        let team = |(name, nodes): (&str, _)| Team { name: name.parse().expect("a word"), nodes };
        let mut mix = Self {
            name: format!("seed-{seed}"),
            teams: TEAMS.map(team).into(),
            tasks: draw_tasks(&mut random, jobs),
            interval: PolicySettings::default().interval,
        };
        let work = mix.deal(&mut random);
        let (window_s, teams) = (work / load / f64::from(mix.gpus()), TEAMS.len() as f64);
        for task in &mut mix.tasks {
            // The teams take turns to be away, each for an equal part of the time.
            let turn = random.f64() * (teams - 1.0);
            let turn = if turn < task.team as f64 { turn } else { turn + 1.0 };
            task.arrival = Timestamp(0) + span(window_s * turn / teams);
        }
        mix.tasks.sort_by_key(|task| task.arrival);
        mix
    }

    /// Gives each team work in proportion to its guarantee, which is the best case for static
    /// partitioning, and no job that is larger than that. Returns the work of all.
    fn deal(&mut self, random: &mut Rng) -> f64 {
        let mut dealt = [0.0; TEAMS.len()];
        self.tasks.sort_by(|a, b| b.gpu_s().total_cmp(&a.gpu_s()));
        for task in &mut self.tasks {
            let gpus = |team: usize| self.teams[team].gpus();
            let mut able = Vec::from_iter((0..TEAMS.len()).filter(|t| gpus(*t) >= task.cards()));
            random.shuffle(&mut able);
            let burden = |team: &usize| dealt[*team] / f64::from(gpus(*team));
            let least = able.into_iter().min_by(|a, b| burden(a).total_cmp(&burden(b)));
            task.team = least.expect("the largest team can hold any kind");
            dealt[task.team] += task.gpu_s();
        }
        dealt.iter().sum()
    }
}

fn draw_tasks(random: &mut Rng, jobs: u32) -> Vec<Task> {
    let mut deck = Deck::new(&KINDS, |kind| kind.share);
    let task = |number| {
        let kind = deck.deal(random);
        // From a quarter of the median to four times it, and mostly near it.
        let length = 4_f64.powf(random.f64_inclusive() - random.f64_inclusive());
        Task {
            name: format!("{}-{number}", kind.name),
            kind: kind.name.into(),
            team: 0,
            arrival: Timestamp(0),
            size: GpuAmount(kind.milli),
            start: Span::from_secs(kind.start_s),
            save: kind.save_s.map(Span::from_secs),
            work: Arc::new(Work {
                steps: (60.0 * kind.minutes * length * STEPS_PER_SECOND).round(),
                steps_per_second: STEPS_PER_SECOND,
                manners: kind.sort.map(Sort::manners),
            }),
        }
    };
    (1..=jobs).map(task).collect()
}
