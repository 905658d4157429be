//! `godwit events`.

use anyhow::Result;
use godwit_events::JobRef;
use godwit_events::api::{ReadEvents, ReadFeed};
use godwit_events::feed::Cursor;
use godwit_events::limits::MAX_POLL;
use godwit_events::units::Span;

use super::Common;
use crate::cluster::Cluster;
use crate::show;

#[derive(clap::Args)]
#[command(after_help = "\
Each line starts with the event's number, which --after and `godwit replay --at` take. \"job 12 #2\"
is the second attempt of job 12. With --json, each line is a CloudEvent, just as the feed has it, and
--after takes its id.

Examples:
  godwit events ft-8b
  godwit events -f --after 1200
  godwit events --json | jq 'select(.type == \"godwit.v1.node.lost\")'")]
pub(super) struct Args {
    /// Only the events of this job, or of this array and its tasks
    job: Option<JobRef>,
    /// Keep printing; for one job, until it has finished
    #[arg(long, short)]
    follow: bool,
    /// Start after the event with this id or number, or `now`
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    /// Print the log's own records as JSON, for `godwit sim history`. Their form may change
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let cluster = args.common.connect().await?;
    show::while_read(print_pages(&cluster, args)).await
}

async fn print_pages(cluster: &Cluster, args: Args) -> Result<()> {
    let mut request = ReadFeed { job: args.job.clone(), after: args.after, ..ReadFeed::default() };
    if let Some(after) = args.after.filter(|_| !args.common.format.json) {
        // The log is read by bare numbers, so the feed is asked whether the cursor is good.
        let page = cluster.call(&ReadFeed { limit: Some(1), ..request.clone() }).await?;
        request.after = Some(if after == Cursor::Now { page.next } else { after });
    }
    loop {
        // The job's state is read before the page, so that the page holds whatever ended it.
        let mut follow = args.follow;
        if let Some(named) = request.job.as_mut().filter(|_| follow) {
            let job = cluster.job(named.clone()).await?;
            (*named, follow) = (job.id.into(), !job.state.is_finished());
        }
        request.wait = if follow { MAX_POLL } else { Span::ZERO };
        let (next, caught_up) = print_page(cluster, &request, &args).await?;
        if caught_up && !follow {
            return Ok(());
        }
        request.after = Some(next);
    }
}

/// Gives where the next page starts, and whether this one reached the newest event.
async fn print_page(cluster: &Cluster, request: &ReadFeed, args: &Args) -> Result<(Cursor, bool)> {
    if args.common.format.json {
        let page = cluster.call(request).await?;
        show::print(json_lines(&page.events)?)?;
        return Ok((page.next, page.caught_up));
    }
    let after = match request.after {
        Some(Cursor::Event { seq, .. } | Cursor::Seq(seq)) => seq,
        Some(Cursor::Now) | None => 0,
    };
    let (job, wait) = (request.job.clone(), request.wait);
    let page = cluster.call(&ReadEvents { job, after, limit: None, wait }).await?;
    show::print(match args.raw {
        true => json_lines(&page.events)?,
        false => page.events.iter().map(show::events::line).collect(),
    })?;
    Ok((Cursor::Seq(page.next), page.caught_up))
}

fn json_lines(events: &[impl serde::Serialize]) -> serde_json::Result<String> {
    events.iter().map(|event| Ok(serde_json::to_string(event)? + "\n")).collect()
}
