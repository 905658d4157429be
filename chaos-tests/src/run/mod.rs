//! Runs a scenario on real processes.
//!
//! | module | its job |
//! |---|---|
//! | `site`, `own`, `process` | the cluster under test, and the one that a run starts for itself |
//! | `workload`, `job.sh`, `journal` | the clients, their jobs, and the jobs' own records |
//! | `campaign`, `targets` | which fault comes when, and whom it strikes |
//! | `strike`, `outside` | one fault, through a daemon's hook or from outside, and its proof |
//! | `gather` | the records for the checker |
//!
//! It all happens on one thread, since each child is set to die with the thread that started it.

mod campaign;
mod gather;
mod journal;
mod outside;
mod own;
mod process;
mod site;
mod strike;
mod targets;
mod workload;

use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use godwit_events::Timestamp;
use godwit_events::api::{ClusterStatus, ListNodes};
use godwit_events::units::Span;
use tokio::time::{Instant, timeout_at};

use self::campaign::Campaign;
use self::journal::Journal;
use self::own::OwnCluster;
use self::site::Site;
pub use self::site::Staging;
use self::workload::Workload;
use crate::{Report, Scenario};

const POLL: Duration = Duration::from_millis(100);
/// Submissions that are timed before the first fault.
const CALM_PROBES: usize = 11;

pub enum Venue {
    /// `godwit dev` is started in this empty folder, where the records are left too.
    Own {
        godwit: PathBuf,
        folder: PathBuf,
    },
    Staging(Staging),
}

/// The scenario cannot be run there. No fault was dealt and no job was submitted.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// `say` gets a line for each step. The answer is `None` if `interrupt` completes first.
pub async fn run(
    scenario: &Scenario,
    seed: u64,
    venue: Venue,
    say: &dyn Fn(&str),
    interrupt: impl Future<Output = ()>,
) -> Result<Option<Report>> {
    let mut interrupt = pin!(interrupt);
    let site = tokio::select! {
        site = open(scenario, venue) => site?,
        () = &mut interrupt => return Ok(None),
    };
    let workload = Workload::new(&site, &site.call(&ListNodes {}).await?)?;
    let report = tokio::select! {
        report = conduct(scenario, seed, &site, &workload, say) => report.map(Some),
        () = interrupt => Ok(None),
    };
    if site.own.is_none() {
        workload.withdraw().await;
    }
    report
}

async fn open(scenario: &Scenario, venue: Venue) -> Result<Site> {
    let patience = scenario.settle.as_duration();
    match venue {
        Venue::Own { godwit, folder } => {
            targets::check(scenario, &scenario.cluster.members())?;
            Site::of_own(OwnCluster::start(&godwit, &folder, &scenario.cluster).await?, patience)
                .await
        }
        Venue::Staging(staging) => {
            for (index, fault) in scenario.faults.iter().enumerate() {
                if let Some(why) = fault.needs_own_cluster() {
                    let kind = fault.kind.word();
                    bail!(Refusal(format!(
                        "faults[{index}]: this {kind} cannot be done on a staging cluster: {why}"
                    )));
                }
            }
            let site = Site::of_staging(staging, patience).await?;
            targets::check(scenario, &site.members).map(|()| site)
        }
    }
}

async fn conduct(
    scenario: &Scenario,
    seed: u64,
    site: &Site,
    workload: &Workload<'_>,
    say: &dyn Fn(&str),
) -> Result<Report> {
    let (mut rng, started) = (Rng::with_seed(seed), now());
    let since = site.call(&ClusterStatus {}).await?.seq;
    let mut commits = Vec::new();
    for _ in 0..CALM_PROBES {
        commits.push(Span::from(workload.probe().await?));
    }
    commits.sort_unstable();

    let campaign = Campaign::new(site, workload, say);
    let mut clients = pin!(workload.keep_up(scenario.workload, rng.fork()));
    let faults = async {
        let has_saved = async || workload.has_saved.get();
        let advice = "the workload needs a free GPU, bash 5 on the nodes, and jobs of 4s or more";
        site.until("a job has saved a checkpoint", has_saved).await.context(advice)?;
        campaign.wage(scenario, rng).await
    };
    tokio::select! {
        waged = faults => waged?,
        ended = &mut clients => ended?,
        Err(error) = campaign.keep_watch() => return Err(error),
    }
    say("the faults are over; waiting for the jobs to finish");
    workload.is_closing.set(true);
    let calm = Instant::now();
    tokio::select! {
        // Whatever is still amiss when the time is up is for the checker to name.
        settled = timeout_at(calm + site.patience, settle(site, workload, clients)) => {
            settled.unwrap_or(Ok(()))?;
        }
        Err(error) = campaign.keep_watch() => return Err(error),
    }
    let settled = Span::from(calm.elapsed());

    let (records, audit) = gather::gather(site, workload, since).await?;
    if let Some(own) = &site.own {
        std::fs::write(
            own.records().with_file_name("records.json"),
            serde_json::to_vec(&records)?,
        )?;
    }
    let mut report = Report::judge(scenario, seed, campaign.blows.take(), &records);
    (report.audit, report.deaths) = (audit, campaign.deaths.take());
    (report.commit, report.settled) = (commits[CALM_PROBES / 2], settled);
    report.took = now().since(started);
    Ok(report.concluded())
}

async fn settle(
    site: &Site,
    workload: &Workload<'_>,
    clients: impl Future<Output = Result<()>>,
) -> Result<()> {
    clients.await?;
    // One more, which a cluster that only finishes what it has would not run.
    workload.probe().await?;
    let count = workload.submissions.borrow().len();
    for index in 0..count {
        while !workload.submissions.borrow()[index].is_finished()
            && workload.look(index).await.is_some_and(|state| !state.is_finished())
        {
            tokio::time::sleep(POLL).await;
        }
    }
    // An attempt that was replaced runs until its node hears of that.
    let journals = || site.own.iter().flat_map(|own| Journal::all_in(&own.records()));
    while journals().any(|journal| journal.is_alive()) {
        tokio::time::sleep(POLL * 5).await;
    }
    Ok(())
}

fn now() -> Timestamp {
    SystemTime::now().into()
}
