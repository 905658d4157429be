//! `godwit logs`.

use anyhow::Result;
use godwit_events::{JobRef, Rank};

use super::Common;
use crate::failure::usage;
use crate::output::{self, Layout, Request};
use crate::show::kubeflow::Object;
use crate::show::{self, jobs};

#[derive(clap::Args)]
#[command(after_help = "\
Both of the job's streams go to standard output, attempt after attempt. A gang's lines are merged
by time, each after its rank.

Examples:
  godwit logs -f ft-8b
  godwit logs 12 --attempt 2 --rank 0 | grep loss
  godwit logs 12_3 --json")]
pub(super) struct Args {
    /// An id, a task such as 12_3, or a name
    job: JobRef,
    /// Keep printing until the job has finished
    #[arg(long, short)]
    follow: bool,
    /// Only this node of a gang, counted from 0
    #[arg(long, value_name = "N")]
    rank: Option<Rank>,
    /// Only this attempt, counted from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let cluster = args.common.connect().await?;
    let job = cluster.job(args.job).await?;
    if let Some(object) = Object::of(&job) {
        return Err(usage(object.how_to_read_logs()));
    }
    if let Some(array) = job.spec.array.as_ref().filter(|_| job.tasks.is_some()) {
        let (id, first) = (job.id, array.indexes().next().unwrap_or_default());
        return Err(usage(format!(
            "{id} is an array; name one task, as in `godwit logs {id}_{first}`. \
             `godwit ls {id}` lists them"
        )));
    }
    let layout = if args.common.format.json { Layout::Json } else { Layout::Together };
    let request = Request { follow: args.follow, attempt: args.attempt, rank: args.rank, layout };
    let job = show::while_read(output::print(&cluster, job, &request)).await?;
    if job.attempts.is_empty() {
        show::remark(format!("no output, as {}", jobs::headline(&job)));
    }
    Ok(())
}
