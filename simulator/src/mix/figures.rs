//! How one way of sharing did. Every row's figures come from its jobs' fates by the same code.

use godwit_events::units::GpuAmount;
use godwit_events::{TenantName, Timestamp};
use serde::Serialize;

use super::{Fate, GPUS_PER_NODE, Mix, Task, Team};
use crate::engine::seconds;
use crate::summary::{mean, percentile};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub scheduler: &'static str,
    /// The work that was done in the window and kept, over what the cluster could have done.
    pub useful_utilisation: f64,
    /// A job waits whenever it is unfinished and holds no GPU, also after a preemption.
    pub mean_wait_s: f64,
    /// Jobs of one GPU or less, and of a node or more. Absent if there are none.
    pub small: Option<Waits>,
    pub large: Option<Waits>,
    pub mean_jct_s: f64,
    pub restarts_per_job: f64,
    /// Jain's index of the tenants' `share_received`: 1 if those are all equal.
    pub fairness: f64,
    /// The lowest of them. Serving everybody equally badly is fair, but shows here.
    pub worst_share_received: f64,
    pub tenants: Vec<TenantFigures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Waits {
    pub jobs: usize,
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TenantFigures {
    pub name: TenantName,
    pub guarantee: u32,
    pub mean_wait_s: f64,
    /// Its useful work in the window, over its fair share. Absent if it asked for nothing then.
    pub share_received: Option<f64>,
}

impl Row {
    pub(super) fn new(scheduler: &'static str, mix: &Mix, fates: &[Fate]) -> Self {
        let jobs = || mix.tasks.iter().zip(fates);
        let wait = |(_, fate): (&Task, &Fate)| seconds(fate.waited);
        let useful =
            |(task, fate): (&Task, &Fate)| task.gpu_s() * fate.steps_in_window / task.work.steps;
        let waits = |sizes: std::ops::RangeInclusive<GpuAmount>| {
            Waits::of(jobs().filter(|(task, _)| sizes.contains(&task.size)).map(wait).collect())
        };
        let tenant = |(place, (team, owed)): (usize, (&Team, f64))| {
            let own = || jobs().filter(move |(task, _)| task.team == place);
            TenantFigures {
                name: team.name.clone(),
                guarantee: team.gpus(),
                mean_wait_s: mean(own().map(wait)),
                share_received: (owed > 0.0).then(|| own().map(useful).sum::<f64>() / owed),
            }
        };
        let teams = mix.teams.iter().zip(fair_shares(mix, fates)).enumerate();
        let tenants: Vec<_> = teams.map(tenant).collect();
        let shares = || tenants.iter().filter_map(|tenant| tenant.share_received);
        let squares = mean(shares().map(|share| share * share));
        Self {
            scheduler,
            useful_utilisation: jobs().map(useful).sum::<f64>() / mix.capacity_gpu_s(),
            mean_wait_s: mean(jobs().map(wait)),
            small: waits(GpuAmount(0)..=GpuAmount::whole(1)),
            large: waits(GpuAmount::whole(GPUS_PER_NODE)..=GpuAmount(u64::MAX)),
            mean_jct_s: mean(jobs().map(|(task, fate)| seconds(fate.finish.since(task.arrival)))),
            restarts_per_job: mean(fates.iter().map(|fate| fate.restarts.into())),
            fairness: if squares > 0.0 { mean(shares()).powi(2) / squares } else { 1.0 },
            worst_share_received: shares().reduce(f64::min).unwrap_or(1.0),
            tenants,
        }
    }
}

impl Waits {
    fn of(mut waits: Vec<f64>) -> Option<Self> {
        waits.sort_by(f64::total_cmp);
        (!waits.is_empty()).then(|| Self {
            jobs: waits.len(),
            mean_wait_s: mean(waits.iter().copied()),
            p95_wait_s: percentile(&waits, 0.95),
        })
    }
}

/// The GPU-seconds that each team was owed in the window, given its unfinished jobs at each moment.
fn fair_shares(mix: &Mix, fates: &[Fate]) -> Vec<f64> {
    let changes = mix.tasks.iter().zip(fates).flat_map(|(task, fate)| {
        let milli = task.size.0 as i64;
        [(task.arrival, task.team, milli), (fate.finish, task.team, -milli)]
    });
    let mut changes: Vec<_> = changes.filter(|(at, ..)| *at <= mix.last_arrival()).collect();
    changes.sort_unstable();
    let (mut wanted, mut owed) = (vec![0; mix.teams.len()], vec![0.0; mix.teams.len()]);
    let mut since = Timestamp(0);
    for (at, team, milli) in changes {
        for (place, gpus) in divide(mix, &wanted) {
            owed[place] += gpus * seconds(at.since(since));
        }
        since = at;
        wanted[team] += milli;
    }
    owed
}

/// Divides the cluster in proportion to the guarantees, and what a team does not want among the
/// others likewise.
fn divide(mix: &Mix, wanted_milli: &[i64]) -> impl Iterator<Item = (usize, f64)> {
    let claim = |(place, (team, milli)): (usize, (&Team, &i64))| {
        (place, GpuAmount(*milli as u64).as_f64(), f64::from(team.gpus()))
    };
    let mut claims: Vec<_> = mix.teams.iter().zip(wanted_milli).enumerate().map(claim).collect();
    claims.sort_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)));
    let (mut gpus, mut weights) = (f64::from(mix.gpus()), f64::from(mix.gpus()));
    claims.into_iter().map(move |(place, wanted, weight)| {
        let share = wanted.min(gpus * weight / weights);
        (gpus, weights) = (gpus - share, weights - weight);
        (place, share)
    })
}
