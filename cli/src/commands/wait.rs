//! `godwit wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_events::JobRef;
use godwit_events::api::{JobState, JobView, ListJobs};
use godwit_events::spec::Selector;
use godwit_events::units::Span;
use indicatif::ProgressBar;
use tokio::time::{Instant, timeout};

use super::Common;
use crate::cluster::{self, Cluster};
use crate::failure::{CANCELLED, FAILED, TIMED_OUT, usage};
use crate::show::{self, jobs, progress, text};

/// The least time allowed for a first answer, so that `--timeout 0` means "look once".
const FIRST_LOOK: Duration = Duration::from_secs(2);
/// Long polls in flight. Other jobs take their turn as these finish, since all must.
const WATCHED_AT_ONCE: usize = 32;

#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if every job succeeded, 1 if any failed, else 3 if any was cancelled; 4 if time ran out
first; 5 if the cluster cannot be reached.

Examples:
  godwit wait 12 13 --timeout 2h
  godwit wait -l sweep=lr && echo all done")]
pub(super) struct Args {
    /// Ids, tasks such as 12_3, or names
    #[arg(value_name = "JOB", required_unless_present = "selector")]
    jobs: Vec<JobRef>,
    /// Also the jobs whose labels match, as in team=vision,exp!=old
    #[arg(long, short = 'l')]
    selector: Option<Selector>,
    /// Give up after this long, such as 60s; the jobs carry on
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<ExitCode> {
    let started = Instant::now();
    let allowed = args.timeout.map_or(Duration::MAX, Span::as_duration);
    let Ok(found) = timeout(allowed.max(FIRST_LOOK), find(&args)).await else {
        let target = args.common.cluster.resolve()?;
        let silence = format!("no leader answered through {} before --timeout", target.servers);
        return Err(cluster::unreachable(&target, &silence));
    };
    let (cluster, mut jobs) = found?;
    let left = allowed.saturating_sub(started.elapsed());
    if let Ok(ending) = timeout(left, until_finished(&cluster, &mut jobs)).await {
        ending?;
    }

    let line = |job| text::printable(&jobs::headline(job)) + "\n";
    show::even_if_unread(args.common.format.print(&jobs, |_| jobs.iter().map(line).collect()))?;
    if !jobs.iter().all(|job| job.state.is_finished()) {
        show::remark(format!("timed out after {}", Span::from(allowed)));
        return Ok(TIMED_OUT.into());
    }
    let worst = [(JobState::Failed, FAILED), (JobState::Cancelled, CANCELLED)]
        .into_iter()
        .find(|(state, _)| jobs.iter().any(|job| job.state == *state));
    Ok(worst.map_or(ExitCode::SUCCESS, |(_, status)| status.into()))
}

/// Looks every job up first, so that a mistyped one is refused at once, and a name keeps its job.
async fn find(args: &Args) -> Result<(Cluster, Vec<JobView>)> {
    let cluster = args.common.connect().await?;
    let named = stream::iter(args.jobs.clone()).map(|job| cluster.job(job));
    let mut jobs: Vec<_> = named.buffered(WATCHED_AT_ONCE).try_collect().await?;
    if let Some(selector) = &args.selector {
        let (states, selector_given) = (JobState::ALL.into(), Some(selector.clone()));
        let query = ListJobs { states, selector: selector_given, ..ListJobs::default() };
        let keep = |job| {
            jobs.push(job);
            Ok(())
        };
        cluster.each_job(query, keep).await?;
        if jobs.is_empty() {
            return Err(usage(format!("no job has labels that match {selector}")));
        }
    }
    jobs.sort_by_key(|job| job.id);
    jobs.dedup_by_key(|job| job.id);
    Ok((cluster, jobs))
}

/// Keeps each of `jobs` up to date until it has finished, with a progress bar.
pub(super) async fn until_finished(cluster: &Cluster, jobs: &mut [JobView]) -> Result<()> {
    let total = jobs.len() as u64;
    let bar = progress::spinner(String::new());
    if total > 1 {
        progress::set_count(&bar, 0, total);
        bar.set_message("jobs finished");
    }
    let watch = async |job: &mut JobView| {
        while !job.state.is_finished() {
            if total == 1 {
                draw_one(&bar, job);
            }
            *job = cluster.news_of(job).await?;
        }
        bar.inc(1);
        Ok(())
    };
    stream::iter(jobs).map(watch).buffer_unordered(WATCHED_AT_ONCE).try_collect().await
}

fn draw_one(bar: &ProgressBar, job: &JobView) {
    bar.set_message(text::printable(&jobs::headline(job)));
    let tasks = job.tasks.map(|t| (t.finished().into(), (t.finished() + t.unfinished()).into()));
    let steps = job.progress.and_then(|progress| Some((progress.step, progress.total?)));
    if let Some((done, total)) = tasks.or(steps) {
        progress::set_count(bar, done, total);
    }
}
