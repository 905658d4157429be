//! What users and monitors ask of a cluster while it is under load, and how long the answers take.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use godwit_events::JobId;
use godwit_events::api::{ClusterStatus, ListJobs, ReadOverview, SearchJobs, Why};
use tokio::time::sleep;

use super::Spread;
use super::machine::{SNAPSHOT_INDEX, Scrape};
use super::site::Site;
use crate::cluster::Cluster;

/// Between one question and the next.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Questions {
    times: BTreeMap<&'static str, Vec<Duration>>,
    snapshots: BTreeSet<u64>,
}

impl Questions {
    /// `job` waits at the back of `tenant`'s queue.
    pub(super) async fn keep_asking(
        &mut self,
        site: &Site<'_>,
        tenant: &Cluster,
        job: JobId,
    ) -> Result<Infallible> {
        let everyones = ReadOverview { all_tenants: true, ..ReadOverview::default() };
        loop {
            self.time("status", tenant.job(job.into())).await?;
            self.time("why", tenant.call(&Why { job: job.into() })).await?;
            self.time("ls", tenant.call(&ListJobs::default())).await?;
            self.time("dashboard_jobs", tenant.call(&SearchJobs::default())).await?;
            self.time("dashboard_map", site.admin.call(&everyones)).await?;
            if let Some(own) = site.own {
                let leader = site.admin.call(&ClusterStatus {}).await?.leader;
                let scrape = self.time("metrics", Scrape::of(own, &leader)).await?;
                self.snapshots.extend(scrape.value(SNAPSHOT_INDEX));
            }
        }
    }

    async fn time<T>(
        &mut self,
        name: &'static str,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let began = Instant::now();
        let answer = ask.await?;
        self.times.entry(name).or_default().push(began.elapsed());
        sleep(PAUSE).await;
        Ok(answer)
    }

    /// The leader took at least so many while it was being asked.
    pub(super) fn snapshots(&self) -> Option<usize> {
        self.snapshots.len().checked_sub(1)
    }

    pub(super) fn in_millis(self) -> BTreeMap<&'static str, Spread> {
        self.times.into_iter().map(|(name, times)| (name, Spread::in_millis(times))).collect()
    }
}
