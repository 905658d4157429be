//! Jobs that end as soon as they start, to show that finished work leaves nothing behind.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::time::sleep;

use super::fleet::{Ending, Fleet};
use super::machine::{Footprint, bytes_under};
use super::site::Site;
use super::submitter::Submitter;
use super::{rounded, workload};
use crate::show;

const SAMPLES: u64 = 10;
/// Jobs are submitted so many at a time, whenever fewer than that are unfinished.
const HANDFUL: u64 = 2_000;
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The cluster once so many jobs have finished.
#[derive(Debug, Serialize)]
pub(crate) struct Sample {
    pub(crate) finished: u64,
    /// Since the sample before.
    pub(crate) per_second: f64,
    #[serde(flatten)]
    pub(crate) footprint: Footprint,
    /// History, which is kept for good.
    pub(crate) store_bytes: u64,
}

pub(crate) async fn measure(site: &Site<'_>, nodes: u32, jobs: u64) -> Result<Vec<Sample>> {
    let own = site.own.context("this needs a cluster of its own")?;
    let submitter = Submitter::for_tenants(&site.admin, |number| workload::job(number, "1"));
    let until_fewer_than = async |jobs: u64| {
        while u64::from(site.totals().await?.jobs.unfinished()) >= jobs {
            sleep(LOOK_AGAIN).await;
        }
        anyhow::Ok(())
    };
    let work = async |fleet: &Fleet| {
        fleet.ending.set(Ending::AtOnce);
        fleet.join().await?;
        let (mut samples, mut submitted) = (Vec::new(), 0);
        for finished in (1..=SAMPLES).map(|sample| jobs * sample / SAMPLES) {
            let (began, before) = (Instant::now(), submitted);
            while submitted < finished {
                let some = HANDFUL.min(finished - submitted);
                until_fewer_than(HANDFUL).await?;
                submitter.flood(some, HANDFUL as usize / 4).await?;
                submitted += some;
            }
            until_fewer_than(1).await?;
            let per_second = rounded((finished - before) as f64 / began.elapsed().as_secs_f64());
            let (footprint, store_bytes) = (Footprint::of(own)?, bytes_under(&own.store()));
            show::remark(format_args!("{finished} jobs have finished"));
            samples.push(Sample { finished, per_second, footprint, store_bytes });
        }
        Ok(samples)
    };
    site.with_fleet(nodes, work).await
}
