//! Best fit as the FGD paper has it: the node with the least CPU and GPU left.

use super::{Ask, Rule, Shape};

/// The paper's largest node, against which what is left is measured.
const MOST_CPUS: u64 = 128_000;
const MOST_MILLI: u64 = 8_000;
/// CPUs and GPUs count for half each of a score in whole points out of 100.
const POINTS_EACH: u64 = 50;

pub(super) struct BestFit;

impl Rule for BestFit {
    fn cost(&self, shape: &Shape, ask: &Ask, _: u32) -> i64 {
        let cpus = shape.cpus - ask.cpus;
        let gpus = u64::from(shape.free_milli() - ask.total_milli()) * (MOST_CPUS / MOST_MILLI);
        cpus.saturating_add(gpus).div_ceil(MOST_CPUS / POINTS_EACH) as i64
    }
}
