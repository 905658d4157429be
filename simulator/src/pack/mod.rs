//! The static fill of the FGD paper (Weng et al., ATC 2023), on the live scheduler.
//!
//! Pods in random order are offered to an empty cluster until they ask for a given multiple of its
//! GPUs. There is no clock and nothing leaves. A pod that does not start at once is dropped, so
//! what stays unallocated is what the placement rule has stranded.

mod fill;
mod report;
mod trace;

use std::ops::RangeInclusive;

use godwit_events::policy::PlacementRule;

use crate::{Error, parallel};
pub use report::{Dropped, Fill, Point, Report};
pub use trace::Trace;

/// What pods may ask for in all, as a multiple of the cluster's GPUs.
pub const LOADS: RangeInclusive<f64> = 0.01..=10.0;
pub const SEEDS: RangeInclusive<u32> = 1..=1000;
/// The paper's. Its generator is another, so only means can be compared.
const FIRST_SEED: u64 = 42;

/// Fills the cluster once for each seed.
pub fn run(
    trace: &Trace,
    placement: PlacementRule,
    load: f64,
    seeds: u32,
) -> Result<Report, Error> {
    if !LOADS.contains(&load) || !SEEDS.contains(&seeds) {
        return Err(Error::Input(format!("load must be in {LOADS:?}, and seeds in {SEEDS:?}")));
    }
    let seeds: Vec<u64> = (FIRST_SEED..).take(seeds as usize).collect();
    let fills = parallel::map(&seeds, |seed| fill::fill(trace, placement, load, *seed))?;
    Ok(Report::new(trace, placement, load, fills))
}
