//! The default rule. It gives each node a value, which is the GPU that requests like those seen so
//! far could still use there, and takes the place that loses least of it.

use godwit_events::units::GpuAmount;

use super::mix::{Count, Request};
use super::{Ask, Rule, Shape};
use crate::State;
use crate::state::Class;

const WHOLE: u32 = GpuAmount::WHOLE;
/// How many requests a hole is expected to be offered.
const OFFERS: f64 = 40.0;
/// In thousandths. A request that would waste this much more of a hole is e times less likely to get it.
const CHOOSINESS: f64 = 15.0;
/// A node's GPU counts as stranded once it has less than this part of the usual CPU or memory for it.
const CPU_NEED: f64 = 0.9;
const MEMORY_NEED: f64 = 0.7;
const MAX_SCARCITY: f64 = 2.0;
const WIDE_BONUS: f64 = 0.05;
/// All else equal, the fuller node is taken.
const TIGHTNESS: f64 = 0.02;

/// What follows from the mix alone.
#[derive(Debug)]
pub(super) struct Tables {
    /// For each size of hole, how much of it should come to be used.
    usable: Vec<f64>,
    cpus_per_milli: f64,
    memory_per_milli: f64,
    /// The thousandths that all requests add up to.
    demand: f64,
}

impl Tables {
    fn new(requests: &[(Request, Count)]) -> Self {
        let requests = requests.iter().filter(|(request, _)| request.gpus > 0);
        let total =
            |of: fn(&Request, &Count) -> f64| requests.clone().map(|(r, c)| of(r, c)).sum::<f64>();
        let (jobs, demand) = (total(|_, count| count.jobs as f64), total(demand_of).max(1.0));
        let mut waste = vec![0.0_f64; WHOLE as usize + 1];
        for hole in 1..WHOLE {
            let (mut fitting, mut weights, mut wasted) = (0.0, 0.0, 0.0);
            for (request, count) in requests.clone().filter(|(request, _)| request.milli <= hole) {
                let then = waste[(hole - request.milli) as usize];
                let weight = count.jobs as f64 * (-then / CHOOSINESS).exp();
                (fitting, weights, wasted) =
                    (fitting + count.jobs as f64, weights + weight, wasted + weight * then);
            }
            let unfilled = (-OFFERS * fitting / jobs.max(1.0)).exp();
            let if_filled = if fitting > 0.0 { wasted / weights } else { 0.0 };
            waste[hole as usize] = unfilled * f64::from(hole) + (1.0 - unfilled) * if_filled;
        }
        Self {
            usable: (0..).zip(waste).map(|(hole, waste)| f64::from(hole) - waste).collect(),
            cpus_per_milli: CPU_NEED
                * total(|request, count| request.cpus as f64 * count.jobs as f64)
                / demand,
            memory_per_milli: MEMORY_NEED * total(|_, count| count.memory as f64) / demand,
            demand,
        }
    }
}

fn demand_of(request: &Request, count: &Count) -> f64 {
    f64::from(request.gpus) * f64::from(request.milli) * count.jobs as f64
}

pub(super) struct Adaptive<'a> {
    tables: &'a Tables,
    /// How much more this model is worth for being the only choice of some requests.
    scarcity: f64,
    /// The requests for several cards that this model suits: CPUs, memory, cards and share of demand.
    wide: Vec<(u64, u64, u32, f64)>,
}

impl<'a> Adaptive<'a> {
    pub(super) fn new(state: &'a State, class: &Class) -> Self {
        let seen = &state.mix.seen;
        let tables = seen.tables.get_or_init(|| Tables::new(&seen.requests));
        let free = |request: Option<&Request>| {
            let classes = state.index.classes.iter();
            let suited =
                classes.filter(|(class, _)| request.is_none_or(|r| r.accepts(&class.model)));
            suited.map(|(_, nodes)| f64::from(nodes.free_milli)).sum::<f64>().max(1.0)
        };
        let (mut scarcity, mut wide) = (0.0, Vec::new());
        for (request, count) in seen.requests.iter().filter(|(r, _)| r.accepts(&class.model)) {
            let share = demand_of(request, count) / tables.demand;
            if !request.models.is_empty() {
                scarcity += share * free(None) / free(Some(request));
            }
            if request.gpus > 1 {
                wide.push((request.cpus, count.memory / count.jobs, request.gpus, share));
            }
        }
        Self { tables, scarcity: scarcity.min(MAX_SCARCITY), wide }
    }

    fn value(&self, shape: &Shape) -> f64 {
        let Tables { usable, cpus_per_milli, memory_per_milli, .. } = self.tables;
        let usable: f64 = shape.holes.iter().map(|hole| usable[*hole as usize]).sum();
        let strain = |per_milli: f64, free: u64| (per_milli * usable / free.max(1) as f64).powi(4);
        let strain = strain(*cpus_per_milli, shape.cpus) + strain(*memory_per_milli, shape.memory);
        let idle = shape.holding(WHOLE).len() as u32;
        let fitting = self
            .wide
            .iter()
            .filter(|(cpus, memory, ..)| *cpus <= shape.cpus && *memory <= shape.memory);
        let wide: f64 =
            fitting.map(|(.., gpus, share)| share * f64::from(idle / gpus * gpus * WHOLE)).sum();
        usable / (1.0 + strain).sqrt().sqrt() * (1.0 + self.scarcity) + WIDE_BONUS * wide
    }
}

impl Rule for Adaptive<'_> {
    fn cost(&self, shape: &Shape, ask: &Ask, hole: u32) -> i64 {
        let loss = self.value(shape) - self.value(&shape.after(ask, hole));
        ((loss + TIGHTNESS * f64::from(shape.free_milli())) * 1000.0).round() as i64
    }
}
