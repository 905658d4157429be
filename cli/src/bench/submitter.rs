//! Submitting many jobs, each by a request of its own, and timing the answers.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::JobId;
use godwit_events::api::{Cancel, Selection, Submit};
use serde::Serialize;
use serde_json::Value;
use tokio::runtime::Builder;

use super::{Spread, rounded, seconds, workload};
use crate::cluster::Cluster;

const CANCELS_AT_ONCE: usize = 1_000;
/// No node has it, so the jobs that ask for it wait.
const NO_SUCH_MODEL: &str = "godwit-bench";

#[derive(Debug, Serialize)]
pub(crate) struct Submissions {
    pub(crate) jobs: usize,
    pub(crate) duration_s: f64,
    pub(crate) per_second: f64,
    pub(crate) latency_ms: Spread,
}

impl Submissions {
    fn since(began: Instant, latencies: Vec<Duration>) -> Self {
        let (jobs, took) = (latencies.len(), began.elapsed());
        let per_second = rounded(jobs as f64 / took.as_secs_f64());
        Self {
            jobs,
            duration_s: seconds(took),
            per_second,
            latency_ms: Spread::in_millis(latencies),
        }
    }
}

pub(super) struct Submitter {
    /// Jobs are dealt to these in turn.
    tenants: Vec<Cluster>,
    job: fn(u64) -> Value,
    next: Cell<u64>,
}

impl Submitter {
    pub(super) fn for_tenants(admin: &Cluster, job: fn(u64) -> Value) -> Self {
        let tenants = (0..workload::TENANTS).map(|it| admin.acting_as(workload::tenant(it)));
        Self { tenants: tenants.collect(), job, next: 0.into() }
    }

    /// With the tenant that has it.
    pub(super) async fn one(&self) -> Result<(JobId, &Cluster)> {
        let number = self.next.replace(self.next.get() + 1);
        let tenant = &self.tenants[number as usize % self.tenants.len()];
        Ok((tenant.call(&Submit::new((self.job)(number))).await?.id, tenant))
    }

    async fn timed(&self, since: Instant) -> Result<(JobId, Duration)> {
        self.one().await.map(|(id, _)| (id, since.elapsed()))
    }

    /// Each as soon as another is answered.
    pub(super) async fn flood(
        &self,
        jobs: u64,
        in_flight: usize,
    ) -> Result<(Vec<JobId>, Submissions)> {
        let began = Instant::now();
        let calls = stream::iter(0..jobs).map(|_| self.timed(Instant::now()));
        let (ids, latencies) = calls.buffer_unordered(in_flight).try_collect().await?;
        Ok((ids, Submissions::since(began, latencies)))
    }

    /// At a fixed rate, whatever the answers do. Like a real client, it shares neither its thread nor
    /// its connection with the nodes and the readers of large answers.
    pub(super) async fn steadily(&self, per_second: u32, length: Duration) -> Result<Submissions> {
        let (target, job, next) = (self.tenants[0].target().clone(), self.job, self.next.clone());
        let work = async move || {
            let own = Self { next, ..Self::for_tenants(&Cluster::reach(target).await?, job) };
            own.at_rate(per_second, length).await
        };
        let apart = || Builder::new_current_thread().enable_all().build()?.block_on(work());
        let submissions = tokio::task::spawn_blocking(apart).await??;
        self.next.update(|next| next + submissions.jobs as u64);
        Ok(submissions)
    }

    /// Each is timed from when it was due, so a pause counts against every job that it held up.
    async fn at_rate(&self, per_second: u32, length: Duration) -> Result<Submissions> {
        let (began, gap) = (Instant::now(), Duration::from_secs(1) / per_second);
        let (mut calls, mut latencies, mut due) = (FuturesUnordered::new(), Vec::new(), began);
        loop {
            tokio::select! {
                () = tokio::time::sleep_until(due.into()), if due < began + length => {
                    while due <= Instant::now() {
                        calls.push(self.timed(due));
                        due += gap;
                    }
                }
                Some(answered) = calls.next() => latencies.push(answered?.1),
                else => return Ok(Submissions::since(began, latencies)),
            }
        }
    }
}

/// Submits jobs that no node can run. Unless they are to be kept, it then cancels them.
pub(crate) async fn queue_jobs(
    cluster: &Cluster,
    jobs: u64,
    in_flight: usize,
    keep: bool,
) -> Result<Submissions> {
    let job = |number| {
        let mut job = workload::job(number, "1");
        job["gpu_model"] = NO_SUCH_MODEL.into();
        job
    };
    let submitter = Submitter { tenants: vec![cluster.clone()], job, next: 0.into() };
    let (ids, submissions) = submitter.flood(jobs, in_flight).await?;
    for some in ids.chunks(CANCELS_AT_ONCE).filter(|_| !keep) {
        let jobs = some.iter().map(|id| (*id).into()).collect();
        cluster.call(&Cancel(Selection { jobs, ..Selection::default() })).await?;
    }
    Ok(submissions)
}
