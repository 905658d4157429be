//! What a node has free, and what a job would take of it.

/// All that a node has free.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub(super) cpus: u64,
    pub(super) memory: u64,
    /// The free thousandths of each card that has any, ascending.
    pub(super) holes: Vec<u32>,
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

    /// The sizes of hole that could take the ask, each once. An ask for no GPU takes one of 0.
    pub(crate) fn ways(&self, ask: &Ask) -> impl Iterator<Item = u32> {
        let holes = if self.cpus < ask.cpus || self.memory < ask.memory {
            &[]
        } else if ask.gpus == 0 {
            &[0][..]
        } else {
            &self.holes[self.holes.partition_point(|hole| *hole < ask.milli)..]
        };
        let sizes = holes.chunk_by(|a, b| a == b);
        sizes.filter(|same| same.len() >= ask.gpus as usize).map(|same| same[0])
    }
}

impl Ask {
    pub(super) fn total_milli(&self) -> u32 {
        self.gpus * self.milli
    }
}
