//! Fragmentation gradient descent (Weng et al., ATC 2023): the place that adds least to the GPU
//! that the common requests could not use. The paper is told those in advance; this learns them.

use std::cmp::Reverse;

use super::mix::{Mix, Request};
use super::{Ask, Rule, Shape};
use crate::state::Class;

/// The commonest sorts of request that together make up this share are those that count.
const COVERAGE: f64 = 0.95;

pub(super) struct Fgd<'a> {
    /// Each with its weight, and whether it could run on this model.
    common: Vec<(&'a Request, f64, bool)>,
}

impl<'a> Fgd<'a> {
    pub(super) fn new(mix: &'a Mix, class: &Class) -> Self {
        let mut requests: Vec<_> = mix.seen.requests.iter().collect();
        requests.sort_by_key(|(request, count)| Reverse((count.jobs, request)));
        let all: u64 = requests.iter().map(|(_, count)| count.jobs).sum();
        let mut covered = 0;
        requests.retain(|(_, count)| {
            let is_needed = (covered as f64) < COVERAGE * all as f64;
            covered += if is_needed { count.jobs } else { 0 };
            is_needed
        });
        let weighed = requests.into_iter().map(|(request, count)| {
            (request, count.jobs as f64 / covered as f64, request.accepts(&class.model))
        });
        Self { common: weighed.collect() }
    }

    fn fragmentation(&self, shape: &Shape) -> f64 {
        let all = shape.free_milli();
        let fragment = |&(request, weight, suits): &(&Request, f64, bool)| {
            let holes = shape.holding(request.milli);
            let can_run = suits
                && request.cpus <= shape.cpus
                && (1..=holes.len()).contains(&(request.gpus as usize));
            weight * f64::from(if can_run { all - holes.iter().sum::<u32>() } else { all })
        };
        self.common.iter().map(fragment).sum()
    }
}

impl Rule for Fgd<'_> {
    /// The published results depend on this rounding to whole points.
    fn cost(&self, shape: &Shape, ask: &Ask, hole: u32) -> i64 {
        let gain = self.fragmentation(shape) - self.fragmentation(&shape.after(ask, hole));
        -(100.0 / (1.0 + (-gain / 1000.0).exp())) as i64
    }
}
