//! What jobs on one card do to one another.

use std::sync::Arc;

/// How a job behaves with a part of a card. The scheduler sees only `busy_percent`, in reports.
#[derive(Clone, Debug)]
pub(crate) struct Manners {
    /// Its place in the others' `keeps`.
    pub sort: usize,
    pub busy_percent: u8,
    /// The part of its speed that it keeps beside one job of each sort. All, where none is given.
    pub keeps: Arc<[f64]>,
}

impl Manners {
    /// The part of its speed that it keeps beside all of these. The time that each adds to a step
    /// is summed, so jobs that halve each other's speed get a third each when there are three.
    pub(super) fn pace<'a>(&self, neighbours: impl Iterator<Item = &'a Self>) -> f64 {
        let kept = neighbours.filter_map(|other| self.keeps.get(other.sort));
        1.0 / (1.0 + kept.map(|kept| 1.0 / kept - 1.0).sum::<f64>())
    }
}
