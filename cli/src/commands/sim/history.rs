//! `godwit sim history`.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::Timestamp;
use godwit_events::api::ReadEvents;
use godwit_events::policy::PolicySettings;
use godwit_simulator::history::{Past, Reader, Window};

use super::{Contest, checked};
use crate::cluster::Cluster;
use crate::commands::replay::past_time;
use crate::config::ClusterFlags;
use crate::failure::usage;
use crate::show::{self, text};

#[derive(clap::Args)]
#[command(after_help = "\
Each job does the work that it really did. At a size that it never ran at, its speed is assumed to go
as its GPUs to the power 0.8. To judge the replay, compare the row of the policy that was in force
with the first row.

Examples:
  godwit sim history --since 7d --policy afs-l
  godwit events --raw > past.jsonl; godwit sim history --events past.jsonl --html report.html")]
pub(in crate::commands) struct Args {
    /// Start this long ago, or at a time such as '2030-01-31 14:20'
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Timestamp>,
    /// End this long ago, or at a time
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    until: Option<Timestamp>,
    /// Read what `godwit events --raw` printed, and ask no cluster
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    #[command(flatten)]
    contest: Contest,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let Args { since, until, contest, .. } = &args;
    if since.zip(*until).is_some_and(|(since, until)| since >= until) {
        return Err(usage("--since must be earlier than --until"));
    }
    let window = Window { since: *since, until: *until };
    let past = match &args.events {
        Some(file) => checked(Past::from_file(file, window))?,
        None => fetch(&args.cluster, window).await?,
    };
    let policies = contest.policies(|name| PolicySettings { name, ..past.policy.clone() })?;
    let summaries = checked(past.run(&policies))?;
    for summary in summaries.iter().filter(|summary| summary.workloads[0].unfinished > 0) {
        let (policy, jobs) = (&summary.policy, text::count(summary.workloads[0].unfinished, "job"));
        show::warning(&format!(
            "the figures for {policy} leave out {jobs} that it could not finish"
        ));
    }
    let (jobs, policy) = (text::count(summaries[0].workloads[0].jobs, "job"), past.policy.name);
    contest.show(&format!("Replayed: {jobs} of a cluster whose policy was {policy}."), &summaries)
}

/// From the first event, whatever the window: that is where nodes joined and jobs were described.
async fn fetch(flags: &ClusterFlags, window: Window) -> Result<Past> {
    let cluster = Cluster::connect(flags).await?;
    let (mut reader, mut request) = (Reader::new(window), ReadEvents::default());
    loop {
        let page = cluster.call(&request).await?;
        checked(page.events.into_iter().try_for_each(|event| reader.add(event)))?;
        if page.caught_up {
            return checked(reader.finish());
        }
        request.after = page.next;
    }
}
