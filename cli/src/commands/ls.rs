//! `godwit ls`.

use anyhow::Result;
use godwit_events::JobRef;
use godwit_events::api::{JobState, JobView, ListJobs};
use godwit_events::spec::Selector;

use super::Common;
use crate::cluster::Cluster;
use crate::show::{self, jobs, text};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  godwit ls                            jobs that have not finished
  godwit ls --state failed,cancelled
  godwit ls --all -l sweep=lr
  godwit ls --all-tenants
  godwit ls 12                         every task of array 12
  godwit ls --json | jq '.[].name'")]
pub(super) struct Args {
    /// Only the tasks of this array, finished ones too
    array: Option<JobRef>,
    /// Finished jobs too
    #[arg(long, short)]
    all: bool,
    /// Every tenant's jobs; for admins
    #[arg(long, short = 'A')]
    all_tenants: bool,
    /// Only these states: pending, running, suspended, succeeded, failed, cancelled
    #[arg(long, value_delimiter = ',', value_parser = state)]
    state: Vec<JobState>,
    /// Only jobs whose labels match, as in team=vision,exp!=old
    #[arg(long, short = 'l')]
    selector: Option<Selector>,
    /// Print only ids
    #[arg(long, short, conflicts_with = "json")]
    quiet: bool,
    /// The most rows in the table. --json and --quiet list every job
    #[arg(long, value_name = "N", default_value_t = 1_000, conflicts_with_all = ["json", "quiet"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let cluster = args.common.connect().await?;
    let every_state = args.state.is_empty() && (args.all || args.array.is_some());
    let states = if every_state { JobState::ALL.into() } else { args.state };
    let only_unfinished = states.is_empty();
    let Args { selector, array: within, all_tenants, .. } = args;
    let query = ListJobs { states, selector, within, all_tenants, ..<_>::default() };
    if args.common.format.json {
        return print_array(&cluster, query).await;
    }
    if args.quiet {
        return cluster.each_job(query, |job| show::print(format!("{}\n", job.id))).await;
    }
    let (mut table, now) = (jobs::table(), text::now());
    let (jobs, has_more) = first_jobs(&cluster, query, args.limit as usize).await?;
    jobs.iter().for_each(|job| table.push(jobs::row(job, all_tenants, now)));
    match table.is_empty() {
        false => show::print(table.to_string())?,
        true if only_unfinished => show::remark("no unfinished jobs; --all shows finished ones"),
        true => show::remark("no jobs"),
    }
    if has_more {
        show::remark(format_args!(
            "these are the first {}; raise --limit, or narrow the list with --state or -l",
            args.limit
        ));
    }
    Ok(())
}

/// And whether there are more.
async fn first_jobs(
    cluster: &Cluster,
    mut query: ListJobs,
    limit: usize,
) -> Result<(Vec<JobView>, bool)> {
    let mut jobs = Vec::new();
    loop {
        query.limit = Some(limit + 1 - jobs.len());
        let page = cluster.call(&query).await?;
        jobs.extend(page.jobs);
        query.after = page.next;
        if jobs.len() > limit || page.next.is_none() {
            let has_more = !jobs.split_off(limit.min(jobs.len())).is_empty();
            return Ok((jobs, has_more));
        }
    }
}

/// One JSON array with a job to a line, written as the pages come.
async fn print_array(cluster: &Cluster, query: ListJobs) -> Result<()> {
    let mut opened = false;
    let print_job = |job| {
        let before = if std::mem::replace(&mut opened, true) { ",\n" } else { "[\n" };
        show::print(format!("{before}{}", serde_json::to_string(&job)?))
    };
    cluster.each_job(query, print_job).await?;
    show::print(if opened { "\n]\n" } else { "[]\n" })
}

fn state(text: &str) -> Result<JobState, String> {
    let wanted = text.trim().to_lowercase().replace("canceled", "cancelled");
    let states = JobState::ALL;
    (states.into_iter().find(|state| state.as_str() == wanted))
        .ok_or_else(|| format!("the states are {}", states.map(JobState::as_str).join(", ")))
}
