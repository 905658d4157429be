//! `godwit events`.

use anyhow::Result;
use godwit_events::api::{EventView, ReadEvents};
use godwit_events::limits::MAX_POLL;
use godwit_events::units::Span;
use godwit_events::{JobRef, Seq};

use super::Common;
use crate::cluster::Cluster;
use crate::show;

#[derive(clap::Args)]
#[command(after_help = "\
Each line starts with the event's number, which --after and `godwit replay --at` take. \"job 12 #2\"
is the second attempt of job 12. With --json, each line is one object.

Examples:
  godwit events ft-8b
  godwit events -f --after 1200
  godwit events --json | jq 'select(.type == \"node_lost\")'")]
pub(super) struct Args {
    /// Only the events of this job, or of this array and its tasks
    job: Option<JobRef>,
    /// Keep printing; for one job, until it has finished
    #[arg(long, short)]
    follow: bool,
    /// Start after the event with this number
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: Seq,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let cluster = args.common.connect().await?;
    show::while_read(print_pages(&cluster, args)).await
}

async fn print_pages(cluster: &Cluster, args: Args) -> Result<()> {
    let mut request = ReadEvents { job: args.job, after: args.after, ..ReadEvents::default() };
    loop {
        // The job's state is read before the page, so that the page holds whatever ended it.
        let mut follow = args.follow;
        if let Some(named) = request.job.as_mut().filter(|_| follow) {
            let job = cluster.job(named.clone()).await?;
            (*named, follow) = (job.id.into(), !job.state.is_finished());
        }
        request.wait = if follow { MAX_POLL } else { Span::ZERO };
        let page = cluster.call(&request).await?;
        let line = |event: &EventView| match args.common.format.json {
            true => serde_json::to_string(event).map(|object| object + "\n"),
            false => Ok(show::events::line(event)),
        };
        show::print(page.events.iter().map(line).collect::<Result<String, _>>()?)?;
        if page.caught_up && !follow {
            return Ok(());
        }
        request.after = page.next;
    }
}
