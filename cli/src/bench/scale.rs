//! A cluster at a given size: filled, held under load, hit by a mass reclaim, and then broken.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use godwit_events::api::ClusterStatus;
use serde::Serialize;
use tokio::time::sleep;

use super::fleet::{Ending, Fleet};
use super::machine::{Footprint, SNAPSHOT_INDEX, Scrape};
use super::questions::Questions;
use super::site::Site;
use super::submitter::{Submissions, Submitter};
use super::{Spread, seconds, workload};
use crate::dev::Scratch;
use crate::show;

const IN_FLIGHT: usize = 1_000;
/// A cluster is filled with so many at a time, until some have to wait.
const FILL_STEP: u64 = 1_000;
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOAD_PATIENCE: Duration = Duration::from_secs(120);
/// For a snapshot that is under way to give back its buffer.
const SETTLE: Duration = Duration::from_secs(8);
const LOST_NODES: &str = r#"godwit_node_events_total{event="lost"}"#;

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Size {
    pub(crate) nodes: u32,
    pub(crate) jobs: u64,
    #[serde(skip)]
    pub(crate) hold: Duration,
    /// Jobs that end, and jobs that are submitted, in each second of the hold.
    pub(crate) turnover: u32,
    pub(crate) reclaim: u32,
}

/// What is absent needs a cluster on this machine.
#[derive(Debug, Serialize)]
pub(crate) struct Findings {
    #[serde(flatten)]
    pub(crate) size: Size,
    pub(crate) join_s: f64,
    /// Of the jobs that wait, once every GPU is taken.
    pub(crate) fill: Submissions,
    pub(crate) bytes_per_queued_job: Option<u64>,
    pub(crate) hold: Hold,
    pub(crate) reclaimed_jobs: usize,
    pub(crate) told_to_save_ms: Spread,
    pub(crate) failover_s: Option<f64>,
    /// Of all three coordinators at once, and of the one that completes a majority.
    pub(crate) restart_s: Option<f64>,
    pub(crate) restart_one_s: Option<f64>,
    /// From the first join until after the failover.
    pub(crate) nodes_lost: u64,
    /// Before the leader was killed.
    pub(crate) elections: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Hold {
    pub(crate) submissions: Submissions,
    pub(crate) jobs_running: u32,
    pub(crate) jobs_waiting: u32,
    pub(crate) jobs_finished: u64,
    pub(crate) answers_ms: BTreeMap<&'static str, Spread>,
    pub(crate) snapshots: Option<usize>,
    pub(crate) feed_lag_events: Option<u64>,
    pub(crate) footprint: Option<Footprint>,
}

struct Run<'a> {
    site: &'a Site<'a>,
    fleet: &'a Fleet,
    submitter: Submitter,
    size: Size,
    nodes_lost: Cell<u64>,
}

pub(crate) async fn measure(site: &Site<'_>, size: Size) -> Result<Findings> {
    let submitter = Submitter::for_tenants(&site.admin, workload::mixed_job);
    let work = async |fleet: &Fleet| {
        Run { site, fleet, submitter, size, nodes_lost: 0.into() }.take_all_steps().await
    };
    site.with_fleet(size.nodes, work).await
}

impl Run<'_> {
    async fn take_all_steps(&self) -> Result<Findings> {
        let (size, first_term) = (self.size, self.term().await?);
        show::remark(format_args!("joining {} stand-in nodes", size.nodes));
        let began = Instant::now();
        self.fleet.join().await?;
        let join_s = seconds(began.elapsed());

        let ((fill, bytes_per_queued_job), hold) = tokio::select! {
            Err(failure) = self.watch_nodes(0) => return Err(failure),
            both = async { anyhow::Ok((self.fill().await?, self.hold().await?)) } => both?,
        };
        show::remark(format_args!("reclaiming {} nodes", size.reclaim));
        let told = self.fleet.reclaim(size.reclaim as usize).await?;
        self.count_lost().await?;
        let elections = self.term().await? - first_term;
        let (mut failover_s, mut restart_s, mut restart_one_s) = (None, None, None);
        if let Some(own) = self.site.own {
            failover_s = Some(seconds(self.fail_over(own).await?));
            self.count_lost().await?;
            restart_s = Some(seconds(self.restart(own).await?));
            restart_one_s = Some(seconds(self.restart_one(own).await?));
        }
        Ok(Findings {
            size,
            join_s,
            fill,
            bytes_per_queued_job,
            hold,
            reclaimed_jobs: told.len(),
            told_to_save_ms: Spread::in_millis(told),
            failover_s,
            restart_s,
            restart_one_s,
            nodes_lost: self.nodes_lost.get(),
            elections,
        })
    }

    async fn term(&self) -> Result<u64> {
        Ok(self.site.admin.call(&ClusterStatus {}).await?.term)
    }

    async fn scrape_leader(&self) -> Result<Option<Scrape>> {
        let Some(own) = self.site.own else { return Ok(None) };
        let leader = self.site.admin.call(&ClusterStatus {}).await?.leader;
        Scrape::of(own, &leader).await.map(Some)
    }

    fn footprint(&self) -> Result<Option<Footprint>> {
        self.site.own.map(Footprint::of).transpose()
    }

    /// An operator's cluster shows no counter here, so one that is lost only briefly may be missed.
    async fn watch_nodes(&self, reclaimed: u32) -> Result<Infallible> {
        loop {
            let ready = self.site.totals().await?.nodes_ready;
            self.note_lost(self.size.nodes.saturating_sub(ready + reclaimed).into());
            sleep(LOOK_EVERY).await;
        }
    }

    /// By the leader's own count, which misses none that came back.
    async fn count_lost(&self) -> Result<()> {
        let counted = self.scrape_leader().await?.and_then(|it| it.value(LOST_NODES));
        self.note_lost(counted.unwrap_or(0));
        Ok(())
    }

    fn note_lost(&self, nodes: u64) {
        self.nodes_lost.set(self.nodes_lost.get().max(nodes));
    }

    async fn fill(&self) -> Result<(Submissions, Option<u64>)> {
        show::remark("filling their GPUs");
        while self.site.totals().await?.jobs.pending == 0 {
            self.submitter.flood(FILL_STEP.min(self.size.nodes.into()), IN_FLIGHT).await?;
        }
        show::remark(format_args!("queueing {} jobs", self.size.jobs));
        let before = self.footprint()?;
        let (_, fill) = self.submitter.flood(self.size.jobs, IN_FLIGHT).await?;
        let Some(before) = before else { return Ok((fill, None)) };
        let (mut least, began) = (u64::MAX, Instant::now());
        while least == u64::MAX
            || began.elapsed() < SETTLE.min(Duration::from_secs_f64(fill.duration_s))
        {
            sleep(LOOK_EVERY).await;
            least = least.min(self.footprint()?.unwrap_or(before).memory_bytes);
        }
        Ok((fill, Some(least.saturating_sub(before.memory_bytes) / self.size.jobs)))
    }

    async fn hold(&self) -> Result<Hold> {
        let Size { hold, turnover, .. } = self.size;
        show::remark(format_args!("holding for {hold:?}, with {turnover} jobs ending each second"));
        let (last, tenant) = self.submitter.one().await?;
        let before = self.site.totals().await?.jobs;
        self.fleet.ending.set(Ending::PerSecond(turnover));
        let mut questions = Questions::default();
        let submissions = tokio::select! {
            Err(failure) = questions.keep_asking(self.site, tenant, last) => return Err(failure),
            submissions = self.submitter.steadily(turnover, hold) => submissions?,
        };
        let (after, scrape) = (self.site.totals().await?.jobs, self.scrape_leader().await?);
        let entered = u64::from(before.unfinished()) + submissions.jobs as u64;
        Ok(Hold {
            submissions,
            jobs_running: after.running,
            jobs_waiting: after.pending,
            jobs_finished: entered.saturating_sub(after.unfinished().into()),
            snapshots: questions.snapshots(),
            answers_ms: questions.in_millis(),
            feed_lag_events: scrape.and_then(|it| it.value("godwit_feed_lag_events")),
            footprint: self.footprint()?,
        })
    }

    /// From a kill to the next accepted job. It then goes on for longer than a node may be silent.
    async fn fail_over(&self, own: &Scratch) -> Result<Duration> {
        show::remark("killing the leader");
        let leader = self.site.admin.call(&ClusterStatus {}).await?.leader;
        let began = Instant::now();
        own.kill(leader.as_str());
        self.submitter.one().await?;
        let took = began.elapsed();
        let length = own.node_timeout().mul_f32(1.25);
        tokio::select! {
            Err(failure) = self.watch_nodes(self.size.reclaim) => Err(failure),
            held = self.submitter.steadily(self.size.turnover, length) => held.map(|_| took),
        }
    }

    /// From starting every coordinator, all having been killed, to the next accepted job.
    async fn restart(&self, own: &Scratch) -> Result<Duration> {
        show::remark("killing every coordinator, and starting them again");
        self.fleet.ending.set(Ending::Never);
        self.time_restart(own, async || Ok(Vec::from_iter(own.all_names()))).await
    }

    /// The same for the second of two, once the first has loaded its state. It then has the machine
    /// nearly to itself, as each coordinator does in production.
    async fn restart_one(&self, own: &Scratch) -> Result<Duration> {
        show::remark("killing every coordinator, and starting two in turn");
        let names = Vec::from_iter(own.all_names());
        let start_first = async || {
            own.start_coordinators(&names[..1])?;
            let (first, began) = (names[0].parse()?, Instant::now());
            while !Scrape::of(own, &first).await.is_ok_and(|it| it.value(SNAPSHOT_INDEX).is_some())
            {
                ensure!(began.elapsed() < LOAD_PATIENCE, "{first} did not start; see its log");
                sleep(LOOK_EVERY).await;
            }
            Ok(names[1..2].to_vec())
        };
        self.time_restart(own, start_first).await
    }

    /// `prepare` runs once all are dead, and names those whose start is timed.
    async fn time_restart(
        &self,
        own: &Scratch,
        prepare: impl AsyncFnOnce() -> Result<Vec<String>>,
    ) -> Result<Duration> {
        let (last, tenant) = self.submitter.one().await?;
        own.kill_coordinators().await;
        let (names, began) = (prepare().await?, Instant::now());
        own.start_coordinators(&names)?;
        let (next, _) = self.submitter.one().await?;
        let took = began.elapsed();
        tenant.job(last.into()).await?;
        ensure!(next > last, "job {next} came after job {last}, so the restart has lost jobs");
        Ok(took)
    }
}
