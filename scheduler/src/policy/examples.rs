//! A notation for the policies' worked examples, and what must hold for all of them.

use std::rc::Rc;

use godwit_events::Timestamp;
use godwit_events::policy::PolicyName;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Contender, Curve, Policy, Standing, Supply, named};

const LINEAR: [f64; 8] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
const GOOD: [f64; 8] = [1.0, 1.875, 2.625, 3.25, 3.75, 4.125, 4.375, 4.5];
const POOR: [f64; 8] = [1.0, 1.5, 1.75, 1.875, 1.875, 1.875, 1.875, 1.875];

struct Table {
    speedups: [f64; 8],
    work: f64,
}

impl Curve for Table {
    fn rate(&self, gpus: u32) -> f64 {
        self.speedups[gpus.min(8) as usize - 1]
    }

    fn remaining(&self, gpus: u32) -> f64 {
        self.work / self.rate(gpus)
    }
}

/// Reads `MIN,PREFERRED,MAX` and then any of `linear`, `good`, `poor`, `work=S`, `started=S`,
/// `now=GPUS`, `step=GPUS`, `tenure=S`, `demoted`, `overdue` and `silent`.
fn job(text: &str) -> Contender {
    let words: Vec<&str> = text.split_whitespace().collect();
    let sizes: Vec<u32> = words[0].split(',').map(|size| size.parse().unwrap()).collect();
    let number = |key| words.iter().find_map(|word| word.strip_prefix(key)?.parse::<u32>().ok());
    let curves = [("good", GOOD), ("poor", POOR)];
    let speedups = curves.iter().find(|(name, _)| words.contains(name)).map_or(LINEAR, |c| c.1);
    Contender {
        min: sizes[0],
        preferred: Some(sizes[1]),
        max: sizes[2],
        step: number("step=").unwrap_or(1),
        current: number("now=").unwrap_or(0),
        is_known: !words.contains(&"silent"),
        is_overdue: words.contains(&"overdue"),
        restart: 30.0,
        restart_left: 0.0,
        tenure: number("tenure=").map(f64::from),
        standing: Standing {
            is_demoted: words.contains(&"demoted"),
            since: number("started=").map_or(Timestamp::MAX, |at| Timestamp(at.into())),
        },
        curve: Rc::new(Table { speedups, work: number("work=").unwrap_or(1000).into() }),
    }
}

fn supply(gpus: u32) -> Supply {
    Supply { gpus, installed: gpus, node_size: 8 }
}

/// `jobs` are separated by semicolons, oldest first.
#[track_caller]
pub(super) fn check(policy: &dyn Policy, gpus: u32, jobs: &str, expected: &[u32]) {
    let jobs: Vec<Contender> = jobs.split(';').map(job).collect();
    assert_eq!(policy.sizes(&jobs, supply(gpus)), expected);
}

fn any_job() -> impl Strategy<Value = String> {
    let flags =
        proptest::sample::subsequence(vec!["good", "poor", "demoted", "overdue", "silent"], 0..4);
    (1..=2_u32, 1..=3_u32, 0..=2_u32, 0..=3_u32, any::<bool>(), 0..5000_u32, flags).prop_map(
        |(step, min, preferred, max, runs, work, flags)| {
            let sizes = [min, min + preferred, min + preferred + max].map(|size| size * step);
            let now = if runs { sizes[1] } else { 0 };
            let [min, preferred, max] = sizes;
            format!("{min},{preferred},{max} step={step} now={now} work={work} {}", flags.join(" "))
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn every_policy_keeps_to_the_ranges_and_the_supply(
        gpus in 0..24_u32,
        jobs in proptest::collection::vec(any_job(), 0..14),
    ) {
        let jobs: Vec<Contender> = jobs.iter().map(|text| job(text)).collect();
        for name in PolicyName::ALL {
            let sizes = named(*name).sizes(&jobs, supply(gpus));
            prop_assert_eq!(sizes.len(), jobs.len());
            prop_assert!(sizes.iter().sum::<u32>() <= gpus, "{name}: {sizes:?}");
            for (job, &size) in jobs.iter().zip(&sizes) {
                let is_legal = (job.min..=job.max).contains(&size) && size % job.step == 0;
                prop_assert!(size == 0 || is_legal, "{name}: {sizes:?}");
            }
        }
    }
}
