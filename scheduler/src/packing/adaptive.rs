//! The default rule. It gives each node a value, which is the GPU that requests like those seen so
//! far could still use there, and takes the place that loses least of it.
//!
//! Amounts of GPU are in thousandths. `godwit sim pack` measures a change to any constant here.

use std::collections::BTreeMap;

use godwit_events::units::GpuAmount;

use super::mix::{Count, Models, Request};
use super::{Ask, Rule, Shape};

const WHOLE: u32 = GpuAmount::WHOLE;
/// How many requests a hole is expected to be offered.
const OFFERS: f64 = 40.0;
/// A request that would waste this much more of a hole is e times less likely to get it.
const CHOOSINESS: f64 = 15.0;
/// A GPU can be put to use with this part of the CPUs and memory that the mean request has for it.
const CPU_NEED: f64 = 0.5;
const MEMORY_NEED: f64 = 0.65;
const MAX_SCARCITY: f64 = 2.0;
/// What idle cards would gain in value from coming in sets, if every request were for such a set.
const WIDE_BONUS: f64 = 0.1;
/// All else equal, the fuller node is taken.
const TIGHTNESS: f64 = 0.02;
/// Holes are worth little where few jobs can follow. So splitting an idle card costs a whole one
/// when this many GPUs are free, and in proportion less when there are more.
const FEW_GPUS: f64 = 16.0;

/// What follows from the mix alone.
#[derive(Debug)]
pub(super) struct Tables {
    /// For each size of hole, how much of it should come to be used.
    usable: Vec<f64>,
    cpus_per_milli: f64,
    memory_per_milli: f64,
    /// For each unit of weight.
    wide_bonus: f64,
    by_models: BTreeMap<Models, Group>,
}

/// The requests that allow the same models. A share is of all the GPU that was asked for.
#[derive(Debug, Default)]
struct Group {
    share: f64,
    wide: Vec<Wide>,
}

/// A request for several cards.
#[derive(Debug)]
struct Wide {
    cpus: u64,
    memory: u64,
    gpus: u32,
    /// The root of its share, since a rare request may need nodes that are as rare.
    weight: f64,
}

impl Tables {
    pub(super) fn new(requests: &[(Request, Count)]) -> Self {
        let requests = requests.iter().filter(|(request, _)| request.gpus > 0);
        let demand_of = |request: &Request, count: &Count| {
            f64::from(request.gpus * request.milli) * count.jobs as f64
        };
        let demand = requests.clone().map(|(r, count)| demand_of(r, count)).sum::<f64>().max(1.0);
        let (mut cpus, mut memory, mut wide_share) = (0.0, 0.0, 0.0);
        let (mut sizes, mut by_models) = (BTreeMap::new(), BTreeMap::<_, Group>::new());
        for (request, count) in requests {
            cpus += request.cpus as f64 * count.jobs as f64;
            memory += count.memory as f64;
            *sizes.entry(request.milli).or_default() += count.jobs as f64;
            let group = by_models.entry(request.models.clone()).or_default();
            let share = demand_of(request, count) / demand;
            group.share += share;
            if let Request { cpus, gpus: gpus @ 2.., .. } = *request {
                let (memory, weight) = (count.memory / count.jobs, share.sqrt());
                group.wide.push(Wide { cpus, memory, gpus, weight });
                wide_share += share;
            }
        }
        let weights: f64 = by_models.values().flat_map(|g| &g.wide).map(|wide| wide.weight).sum();
        Self {
            usable: usable_by_hole(&sizes),
            cpus_per_milli: CPU_NEED * cpus / demand,
            memory_per_milli: MEMORY_NEED * memory / demand,
            wide_bonus: if weights > 0.0 { WIDE_BONUS * wide_share / weights } else { 0.0 },
            by_models,
        }
    }
}

/// From the number of jobs that asked for each part of a card. A hole is all wasted unless one of
/// its offers fits, and then wastes what the hole that is left does. An idle card wastes nothing.
fn usable_by_hole(sizes: &BTreeMap<u32, f64>) -> Vec<f64> {
    let jobs: f64 = sizes.values().sum();
    let (mut waste, mut appeal) = (vec![0.0], vec![1.0]);
    for hole in 1..WHOLE {
        let (mut fitting, mut weights, mut wasted) = (0.0, 0.0, 0.0);
        for (milli, count) in sizes.range(1..=hole) {
            let left = (hole - milli) as usize;
            fitting += count / jobs;
            weights += count * appeal[left];
            wasted += count * appeal[left] * waste[left];
        }
        let unfilled = (-OFFERS * fitting).exp();
        let if_filled = if fitting > 0.0 { wasted / weights } else { 0.0 };
        let expected = unfilled * f64::from(hole) + (1.0 - unfilled) * if_filled;
        waste.push(expected);
        appeal.push((-expected / CHOOSINESS).exp());
    }
    waste.push(0.0);
    (0..).zip(waste).map(|(hole, waste)| f64::from(hole) - waste).collect()
}

pub(super) struct Adaptive<'a> {
    tables: &'a Tables,
    /// How much more this model is worth, for the requests that have few others to choose from.
    scarcity: f64,
    /// Those that this model suits.
    wide: Vec<&'a Wide>,
    /// For the first fraction on a card.
    split_cost: f64,
}

/// As much of a shape as its value depends on.
struct Spare {
    cpus: u64,
    memory: u64,
    usable: f64,
    idle_cards: u32,
}

impl<'a> Adaptive<'a> {
    /// `stocks` has the thousandths that the cluster has free of each model.
    pub(super) fn new(tables: &'a Tables, model: &str, stocks: &[(&str, u32)]) -> Self {
        let free_of = |models: &Models| {
            let suited = stocks.iter().filter(|(model, _)| models.accepts(model));
            suited.map(|(_, free)| f64::from(*free)).sum::<f64>().max(1.0)
        };
        let free = free_of(&Models::default());
        let (mut scarcity, mut wide) = (0.0, Vec::new());
        for (models, group) in tables.by_models.iter().filter(|(models, _)| models.accepts(model)) {
            if !models.is_any() {
                scarcity += group.share * free / free_of(models);
            }
            wide.extend(&group.wide);
        }
        let split_cost = f64::from(WHOLE) * FEW_GPUS / (free / f64::from(WHOLE));
        Self { tables, scarcity: scarcity.min(MAX_SCARCITY), wide, split_cost }
    }

    fn value(&self, Spare { cpus, memory, usable, idle_cards }: Spare) -> f64 {
        // A smooth minimum of the usable GPU, and of what the CPUs and the memory would serve.
        let strain = |per_milli: f64, free: u64| (per_milli * usable / free.max(1) as f64).powi(2);
        let Tables { cpus_per_milli, memory_per_milli, wide_bonus, .. } = *self.tables;
        let strain = strain(cpus_per_milli, cpus) + strain(memory_per_milli, memory);
        let served = usable / (1.0 + strain).sqrt();

        let fits = |w: &&&Wide| w.gpus <= idle_cards && w.cpus <= cpus && w.memory <= memory;
        let in_sets = |w: &&Wide| w.weight * f64::from(idle_cards / w.gpus * w.gpus * WHOLE);
        let wide =
            if idle_cards > 1 { self.wide.iter().filter(fits).map(in_sets).sum() } else { 0.0 };
        served * (1.0 + self.scarcity) + wide_bonus * wide
    }
}

impl Rule for Adaptive<'_> {
    fn cost(&self, shape: &Shape, ask: &Ask, hole: u32) -> i64 {
        let usable = |hole: u32| self.tables.usable[hole as usize];
        let before = Spare {
            cpus: shape.cpus,
            memory: shape.memory,
            usable: shape.holes.iter().map(|hole| usable(*hole)).sum(),
            idle_cards: shape.holes.iter().filter(|hole| **hole == WHOLE).count() as u32,
        };
        let after = Spare {
            cpus: before.cpus - ask.cpus,
            memory: before.memory - ask.memory,
            usable: before.usable - f64::from(ask.gpus) * (usable(hole) - usable(hole - ask.milli)),
            idle_cards: before.idle_cards - if hole == WHOLE { ask.gpus } else { 0 },
        };
        let split = if hole == WHOLE && ask.milli < WHOLE { self.split_cost } else { 0.0 };
        let loss = self.value(before) - self.value(after);
        ((loss + split + TIGHTNESS * f64::from(shape.free_milli())) * 1000.0).round() as i64
    }
}
