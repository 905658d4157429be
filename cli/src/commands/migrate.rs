//! `godwit migrate`.

use anyhow::{Result, bail};
use godwit_events::api::{JobState, Migrate, Migration};
use godwit_events::{JobRef, NodeName};

use super::Common;
use crate::cluster::Cluster;
use crate::show::{self, jobs, progress};

#[derive(clap::Args)]
#[command(after_help = "\
The destination is held while the job saves. If there is no room, the job is left running.

Examples:
  godwit migrate 12
  godwit migrate ft-8b --to node-3,node-4 --wait")]
pub(super) struct Args {
    /// An id, a task such as 12_3, or a name
    job: JobRef,
    /// The nodes to choose among [default: any that it is not on]
    #[arg(long, value_name = "NODE,..", value_delimiter = ',')]
    to: Vec<NodeName>,
    /// Move a job that cannot save, which then starts over
    #[arg(long)]
    force: bool,
    /// Stay until it runs again
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(Args { job, to, force, wait, common }: Args) -> Result<()> {
    let cluster = common.connect().await?;
    // Naming the attempt keeps a retry from moving the job a second time.
    let job = cluster.job(job).await?;
    let attempt = job.attempts.last().filter(|_| job.state == JobState::Running).map(|a| a.number);
    let migration = cluster.call(&Migrate { job: job.id.into(), attempt, to, force }).await?;
    let describe = |Migration { id, to, .. }: &_| {
        format!("moving job {id} to {}\n", jobs::shares_for(&job.spec, to))
    };
    show::even_if_unread(common.format.print(&migration, describe))?;
    if wait {
        show::remark(arrival(&cluster, &migration).await?);
    }
    Ok(())
}

/// Waits for the move to end, and says how it did.
async fn arrival(cluster: &Cluster, &Migration { id, attempt, .. }: &Migration) -> Result<String> {
    let _spinner = progress::spinner(format!("job {id} is moving"));
    let mut job = cluster.job(id.into()).await?;
    loop {
        let mut later = job.attempts.iter().filter(|later| later.number > attempt);
        if let Some(next) = later.find(|later| later.started_at.is_some()) {
            let resume = next.resumed_from.map(|checkpoint| format!("checkpoint {checkpoint}"));
            let resume = resume.unwrap_or_else(|| "the start".into());
            return Ok(format!("job {id} runs on {}, from {resume}", jobs::nodes(next)));
        }
        match job.state {
            JobState::Pending | JobState::Running => job = cluster.news_of(&job).await?,
            JobState::Succeeded => return Ok(format!("job {id} succeeded before it could move")),
            _ => bail!("it did not move: {}", jobs::headline(&job)),
        }
    }
}
