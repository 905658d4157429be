//! What a seed stands for. It is drawn before the run and from a stream of its own, so a change
//! to the code under test leaves each seed its cluster, jobs and faults.

use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use godwit_coordinator::Network;
use godwit_events::policy::PolicyName;

use crate::faults::{Fault, Kind};
use crate::workload::Job;
use crate::world::network::Weather;

/// A round's jobs begin within the first, and its faults within the second.
const ARRIVALS: Duration = Duration::from_millis(2000);
const ROUND: Duration = Duration::from_millis(3000);
const JOBS: usize = 4;
const FAULTS: std::ops::RangeInclusive<usize> = 3..=7;
/// With few kinds in a run, the same fault strikes again while the cluster recovers from it.
const KINDS: std::ops::RangeInclusive<usize> = 1..=6;

pub(crate) struct Plan {
    pub(crate) shape: Shape,
    pub(crate) jobs: Vec<Job>,
    pub(crate) faults: Vec<Fault>,
    /// How long the weather lasts.
    pub(crate) span: Duration,
    /// The faults do not wait for the cluster to form.
    pub(crate) strikes_at_birth: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(crate) coordinators: usize,
    pub(crate) nodes: usize,
    pub(crate) network: Network,
    pub(crate) max_payload: usize,
    pub(crate) weather: Weather,
    pub(crate) policy: PolicyName,
    pub(crate) forgets_jobs_early: bool,
}

impl Plan {
    /// With no `kinds`, it chooses some.
    pub(crate) fn of(seed: u64, rounds: u32, kinds: &[Kind]) -> Self {
        let rng = &mut Rng::with_seed(!seed);
        let mishaps = pick(rng, &[0.0, 0.002, 0.01, 0.03]);
        let shape = Shape {
            coordinators: pick(rng, &[[3; 12].as_slice(), &[1, 1, 1, 5]].concat()),
            nodes: 3,
            network: pick(rng, &[Network::Lan, Network::Wan]),
            max_payload: pick(rng, &[3 << 10, 1 << 20, 1 << 20]),
            weather: Weather { loss: mishaps / 2.0, repeats: mishaps, stragglers: mishaps },
            policy: pick(rng, PolicyName::ALL),
            forgets_jobs_early: rng.bool(),
        };
        let mut kinds = kinds.to_vec();
        if kinds.is_empty() {
            kinds = (0..rng.usize(KINDS)).map(|_| pick(rng, Kind::value_variants())).collect();
        }
        let (mut jobs, mut faults) = (Vec::new(), Vec::new());
        for start in (0..rounds).map(|round| ROUND * round) {
            for _ in 0..JOBS {
                jobs.push(Job::draw(jobs.len() + 1, start + up_to(rng, ARRIVALS), rng));
            }
            for _ in 0..rng.usize(FAULTS) {
                faults.push(Fault::draw(pick(rng, &kinds), start + up_to(rng, ROUND), rng));
            }
        }
        Self { shape, jobs, faults, span: ROUND * rounds, strikes_at_birth: rng.u8(..8) == 0 }
    }
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())]
}

pub(crate) fn up_to(rng: &mut Rng, longest: Duration) -> Duration {
    Duration::from_millis(rng.u64(..longest.as_millis() as u64))
}
