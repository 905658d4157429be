//! Placement rules: which of the nodes with room a job of one node should take, and which card.
//!
//! A rule sees only what a node has free. Nodes that are alike in that are scored once, so the
//! cost of a choice grows with the variety of the cluster and not with its size.

mod adaptive;
mod fgd;
mod mix;

use godwit_events::policy::PlacementRule;
use godwit_events::units::GpuAmount;

pub(crate) use mix::Mix;

use crate::State;
use crate::state::Class;

/// All that a node has free.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    cpus: u64,
    memory: u64,
    /// The free thousandths of each card that has any, ascending.
    holes: Vec<u32>,
}

/// What a job takes from one node: `milli` of each of `gpus` cards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    pub cpus: u64,
    pub memory: u64,
    pub gpus: u32,
    pub milli: u32,
}

impl Shape {
    pub(crate) fn new(cpus: u64, memory: u64, holes: impl Iterator<Item = u32>) -> Self {
        let mut holes: Vec<u32> = holes.filter(|hole| *hole > 0).collect();
        holes.sort_unstable();
        Self { cpus, memory, holes }
    }

    pub(crate) fn free_milli(&self) -> u32 {
        self.holes.iter().sum()
    }

    /// The cards with at least this much free.
    fn holding(&self, milli: u32) -> &[u32] {
        &self.holes[self.holes.partition_point(|hole| *hole < milli)..]
    }

    /// The sizes of hole that could take the ask, each once. An ask for no GPU takes one of 0.
    pub(crate) fn ways(&self, ask: &Ask) -> impl Iterator<Item = u32> {
        let holes = match self.holding(ask.milli) {
            _ if self.cpus < ask.cpus || self.memory < ask.memory => &[],
            _ if ask.gpus == 0 => &[0][..],
            holes if holes.len() < ask.gpus as usize => &[],
            holes => holes,
        };
        holes.chunk_by(|a, b| a == b).map(|same| same[0])
    }

    /// What is left once the ask has taken holes of this size.
    fn after(&self, ask: &Ask, hole: u32) -> Self {
        let first = self.holes.len() - self.holding(hole).len();
        let taken = first..first + ask.gpus as usize;
        let left =
            |(at, hole): (usize, &u32)| if taken.contains(&at) { hole - ask.milli } else { *hole };
        Self::new(
            self.cpus - ask.cpus,
            self.memory - ask.memory,
            self.holes.iter().enumerate().map(left),
        )
    }
}

/// Prices the ways of placing an ask on nodes of one class.
pub(crate) trait Rule {
    /// Less is better. Ties go to the node whose name sorts first, then to the smaller hole.
    fn cost(&self, shape: &Shape, ask: &Ask, hole: u32) -> i64;
}

/// The cluster's rule, for nodes of this class.
pub(crate) fn rule<'a>(state: &'a State, class: &'a Class) -> Box<dyn Rule + 'a> {
    match state.policy().placement {
        PlacementRule::Adaptive => Box::new(adaptive::Adaptive::new(state, class)),
        PlacementRule::BestFit => Box::new(BestFit),
        PlacementRule::Fgd => Box::new(fgd::Fgd::new(&state.mix, class)),
    }
}

/// As the FGD paper has it: whole points for what is left, out of 128 CPUs and 8 GPUs.
struct BestFit;

impl Rule for BestFit {
    fn cost(&self, shape: &Shape, ask: &Ask, _: u32) -> i64 {
        let cpus = (shape.cpus - ask.cpus) as f64 / 128_000.0;
        let gpus =
            f64::from(shape.free_milli() - ask.gpus * ask.milli) / GpuAmount::whole(8).0 as f64;
        -(100.0 * (1.0 - 0.5 * cpus - 0.5 * gpus)).floor() as i64
    }
}
