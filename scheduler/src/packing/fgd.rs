//! Fragmentation gradient descent (Weng et al., ATC 2023): the place that adds least to the GPU
//! that the common requests could not use. The paper is told those in advance; this learns them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::mix::{Count, Models, Request};
use super::{Ask, Rule, Shape};

/// The commonest sorts of request that together make up this share are those that count.
const COVERAGE_PERCENT: u64 = 95;

/// The common requests.
#[derive(Debug, Default)]
pub(super) struct Tables {
    /// Those for GPUs, the largest part of a card first. The others can use none.
    by_models: BTreeMap<Models, Vec<Common>>,
    jobs: u64,
}

#[derive(Debug)]
struct Common {
    cpus: u64,
    milli: u32,
    gpus: u32,
    jobs: u64,
}

impl Tables {
    pub(super) fn new(requests: &[(Request, Count)]) -> Self {
        let all: u64 = requests.iter().map(|(_, count)| count.jobs).sum();
        let mut requests: Vec<_> = requests.iter().collect();
        requests.sort_by_key(|(request, count)| Reverse((count.jobs, request)));
        let mut tables = Self::default();
        for &(Request { cpus, milli, gpus, ref models }, Count { jobs, .. }) in requests {
            if tables.jobs * 100 >= all * COVERAGE_PERCENT {
                break;
            }
            tables.jobs += jobs;
            if gpus > 0 {
                let group = tables.by_models.entry(models.clone()).or_default();
                group.push(Common { cpus, milli, gpus, jobs });
            }
        }
        tables.by_models.values_mut().for_each(|group| group.sort_by_key(|c| Reverse(c.milli)));
        tables
    }
}

pub(super) struct Fgd<'a> {
    /// The groups that could run on this model.
    suited: Vec<&'a [Common]>,
    jobs: u64,
}

impl<'a> Fgd<'a> {
    pub(super) fn new(tables: &'a Tables, model: &str) -> Self {
        let suited = tables.by_models.iter().filter(|(models, _)| models.accepts(model));
        Self { suited: suited.map(|(_, group)| &group[..]).collect(), jobs: tables.jobs.max(1) }
    }

    /// The fall in the node's fragmentation, which is what it has free less what a common request
    /// could use of that. In integers up to the end, since no change at all is a common tie.
    pub(super) fn gain(&self, shape: &Shape, ask: &Ask, hole: u32) -> f64 {
        let (cpus_left, hole_left) = (shape.cpus - ask.cpus, hole - ask.milli);
        let mut lost = 0;
        for group in &self.suited {
            let mut holes = shape.holes.iter().rev().peekable();
            // The cards that have room for the request, and what is free on them.
            let (mut cards, mut free) = (0, 0);
            for request in group.iter().filter(|request| request.cpus <= shape.cpus) {
                while let Some(hole) = holes.next_if(|hole| **hole >= request.milli) {
                    (cards, free) = (cards + 1, free + hole);
                }
                let (cards_lost, free_lost) = match request.milli {
                    milli if milli > hole => (0, 0),
                    milli if milli > hole_left => (ask.gpus, ask.gpus * hole),
                    _ => (0, ask.total_milli()),
                };
                if cards >= request.gpus {
                    let still_fits =
                        request.cpus <= cpus_left && cards - cards_lost >= request.gpus;
                    lost += request.jobs * u64::from(if still_fits { free_lost } else { free });
                }
            }
        }
        f64::from(ask.total_milli()) - lost as f64 / self.jobs as f64
    }
}

impl Rule for Fgd<'_> {
    /// The published results depend on this rounding to whole points.
    fn cost(&self, shape: &Shape, ask: &Ask, hole: u32) -> i64 {
        -((100.0 / (1.0 + (-self.gain(shape, ask, hole) / 1000.0).exp())) as i64)
    }
}
