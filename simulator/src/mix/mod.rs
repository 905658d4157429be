//! Several tenants on one cluster, under Godwit and under three simpler ways to share it.
//!
//! Every row gets the same nodes and the same jobs. Each job has one size, so that no row gains by
//! resizing and a step is worth the same in all of them.

mod baselines;
mod built_in;
mod figures;
mod gavel;
mod task;
mod throughputs;

use godwit_events::policy::{PolicyName, PolicySettings};
use godwit_events::tenants::{Quota, Tenant, Tenants};
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{TenantName, Timestamp};
use serde::Serialize;

use crate::engine::{self, HEARTBEAT, Scenario, seconds};
use crate::summary::FORMAT_VERSION;
use crate::{Error, parallel};
use baselines::Baseline;
pub use figures::{Row, TenantFigures, Waits};
use task::{Cards, Fate, Task};

const GPUS_PER_NODE: u32 = 8;
/// Godwit may take this much longer than running the jobs one after another would.
const HORIZON: Span = Span::from_secs(30 * 86_400);

pub struct Mix {
    name: String,
    teams: Vec<Team>,
    /// In order of arrival.
    tasks: Vec<Task>,
    /// Between Godwit's re-optimisations, unless the user says otherwise.
    interval: Span,
}

/// A tenant, and the nodes that it is guaranteed. The cluster is all of those together.
struct Team {
    name: TenantName,
    nodes: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub version: u32,
    pub mix: String,
    /// The one that Godwit's rows ran.
    pub policy: PolicyName,
    pub jobs: usize,
    /// The jobs that ask for a part of a card.
    pub fractions: usize,
    pub gpus: u32,
    /// From the start of the clock to the last arrival. Utilisation and fairness cover this.
    pub window_s: f64,
    /// The work of all jobs, over what the cluster could do in the window.
    pub load: f64,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy)]
enum Contestant {
    Godwit(Cards),
    Baseline(Baseline),
}

const CONTESTANTS: [(&str, Contestant); 5] = [
    ("godwit", Contestant::Godwit(Cards::Shared)),
    ("godwit-whole-cards", Contestant::Godwit(Cards::Whole)),
    ("static-partitioning", Contestant::Baseline(Baseline::Static)),
    ("round-robin", Contestant::Baseline(Baseline::RoundRobin)),
    ("exclusive-fcfs", Contestant::Baseline(Baseline::Fcfs)),
];

impl Mix {
    pub fn settings(&self, name: PolicyName) -> PolicySettings {
        PolicySettings { name, interval: self.interval, ..PolicySettings::default() }
    }

    pub fn compare(&self, policy: &PolicySettings) -> Result<Comparison, Error> {
        let rows = parallel::map(&CONTESTANTS, |(name, contestant)| {
            let fates = match *contestant {
                Contestant::Godwit(cards) => self.under_godwit(policy, cards)?,
                Contestant::Baseline(baseline) => baseline.run(self),
            };
            Ok(Row::new(name, self, &fates))
        })?;
        let work: f64 = self.tasks.iter().map(Task::gpu_s).sum();
        Ok(Comparison {
            version: FORMAT_VERSION,
            mix: self.name.clone(),
            policy: policy.name,
            jobs: self.tasks.len(),
            fractions: self.tasks.iter().filter(|task| task.is_fraction()).count(),
            gpus: self.gpus(),
            window_s: seconds(Span(self.last_arrival().0)),
            load: work / self.capacity_gpu_s(),
            rows,
        })
    }

    fn under_godwit(&self, policy: &PolicySettings, cards: Cards) -> Result<Vec<Fate>, Error> {
        let job = |task: &Task| task.job(&self.teams[task.team].name, cards);
        let jobs = Vec::from_iter(self.tasks.iter().map(job));
        let changes = engine::steady_cluster(self.gpus() / GPUS_PER_NODE, GPUS_PER_NODE);
        // A job's speed here is that on the fewest nodes, so scattering it would cost nothing.
        let policy = PolicySettings { scatter: false, ..policy.clone() };
        let in_turn = engine::span(self.tasks.iter().map(|task| task.work.seconds()).sum());
        let horizon = self.last_arrival() + in_turn + HORIZON;
        let outcome = engine::simulate(&Scenario {
            tenants: &[(Timestamp(0), self.tenants())],
            heartbeat: policy.interval.max(HEARTBEAT),
            ..Scenario::new(&self.name, &jobs, &changes, &policy, horizon)
        });
        let outcome = outcome?.complete()?;
        let fates = outcome.jobs.iter().zip(&outcome.service).map(|(record, service)| Fate {
            finish: record.finish,
            waited: record.finish.since(record.arrival) - service.held,
            restarts: record.restarts,
            steps_in_window: service.steps_by_last_arrival,
        });
        Ok(fates.collect())
    }

    fn tenants(&self) -> Tenants {
        let terms = |team: &Team| Tenant {
            guarantee: Quota([(Quota::ANY.into(), GpuAmount::whole(team.gpus()))].into()),
            weight: team.nodes.into(),
            share_gpus: true,
            ..Tenant::default()
        };
        let tenants = self.teams.iter().map(|team| (team.name.clone(), terms(team)));
        Tenants { tenants: tenants.collect(), ..Tenants::default() }
    }

    fn gpus(&self) -> u32 {
        self.teams.iter().map(Team::gpus).sum()
    }

    fn last_arrival(&self) -> Timestamp {
        self.tasks.last().map(|task| task.arrival).unwrap_or_default()
    }

    fn capacity_gpu_s(&self) -> f64 {
        f64::from(self.gpus()) * seconds(Span(self.last_arrival().0.max(1)))
    }
}

impl Team {
    fn gpus(&self) -> u32 {
        self.nodes * GPUS_PER_NODE
    }
}
