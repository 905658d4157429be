//! Measuring what a cluster can carry.
//!
//! | module | its job |
//! |---|---|
//! | `fleet`, `stand_in` | agents that speak the real protocol, and run nothing |
//! | `workload` | the made-up nodes and jobs |
//! | `submitter` | submits them, and times the answers |
//! | `site`, `machine` | the cluster under test, and what its own machine shows of it |
//! | `scale` | fills a cluster, holds it, reclaims nodes, kills the leader and restarts it |
//! | `turnover` | finishes jobs as fast as it can, and watches memory and disk |
//! | `placement` | times the scheduler alone, with no cluster |

mod fleet;
mod machine;
pub(crate) mod placement;
mod questions;
pub(crate) mod scale;
pub(crate) mod site;
mod stand_in;
pub(crate) mod submitter;
pub(crate) mod turnover;
mod workload;

use std::fmt;
use std::time::Duration;

use serde::Serialize;

/// How long something took, over many tries. In the unit that its field names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) p50: f64,
    pub(crate) p99: f64,
    pub(crate) max: f64,
}

impl Spread {
    fn in_millis(times: Vec<Duration>) -> Self {
        Self::of(times, Duration::from_millis(1))
    }

    fn of(mut times: Vec<Duration>, unit: Duration) -> Self {
        times.sort_unstable();
        let at = |percent: usize| {
            let time = times.get((times.len() * percent).div_ceil(100).saturating_sub(1));
            time.map_or(0.0, |time| rounded(time.div_duration_f64(unit)))
        };
        Self { p50: at(50), p99: at(99), max: at(100) }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "median {:.1}, p99 {:.1}, worst {:.1}", self.p50, self.p99, self.max)
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn seconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_a_time_that_so_many_were_within() {
        let times = (1..=200).rev().map(Duration::from_millis).collect();
        assert_eq!(Spread::in_millis(times), Spread { p50: 100.0, p99: 198.0, max: 200.0 });
        assert_eq!(Spread::in_millis(Vec::new()), Spread::default());
    }
}
