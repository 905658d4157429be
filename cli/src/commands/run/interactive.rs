//! `godwit run -i` or `-t`: a job whose command is a session, so that neither outlives the other.

use std::time::Duration;

use anyhow::{Result, bail};
use godwit_events::agent::exec::Program;
use godwit_events::api::{AttemptView, JobView, Submit};
use godwit_events::units::Span;
use godwit_events::{AttemptId, JobId};
use tokio::time::timeout;

use super::{cancel, conclude};
use crate::cluster::Cluster;
use crate::failure::{FAILED, Unreachable};
use crate::session::{Ending, Leaving, Remote, SessionFlags};
use crate::{output, show, submission};

/// How long an attempt may take to end after its command has.
const SETTLING: Duration = Duration::from_secs(30);

pub(super) async fn attend(
    cluster: &Cluster,
    request: &Submit,
    flags: SessionFlags,
    patience: Span,
) -> Result<u8> {
    let mut leaving = Leaving::listen()?;
    let id = submission::send(cluster, request).await?.id;
    show::remark(format!("submitted job {id}"));
    let ending = tokio::select! {
        signal = leaving.next() => Ok(Ending::by(signal)),
        job = output::until_placed(cluster, id) => match job? {
            job if job.state.is_finished() => return Ok(conclude(&job)),
            _ => {
                let remote = Remote::new(cluster, AttemptId { job: id, number: 1 }, 0);
                remote.run(Program::Own, flags, patience, &mut leaving).await
            }
        },
    };
    tokio::select! {
        // The node frees the GPUs by itself, only later.
        signal = leaving.next() => Ok(128 + signal as u8),
        status = finish(cluster, id, ending) => status,
    }
}

/// Sees to it that the job is over. It must not run again, since nobody would attend it.
async fn finish(cluster: &Cluster, id: JobId, ending: Result<Ending>) -> Result<u8> {
    let ending = match ending {
        Ok(Ending::Left(status)) => return cancel(cluster, id).await.map(|()| status),
        Err(error) if error.is::<Unreachable>() => return Err(error),
        Ok(Ending::Exited(status)) => Ok(status),
        Err(error) => Err(error),
    };
    let job = timeout(SETTLING, after_first_attempt(cluster, id)).await.ok().transpose()?;
    if !job.as_ref().is_some_and(|job| job.state.is_finished()) {
        cancel(cluster, id).await?;
    }
    let Some(job) = job else { return ending };
    match (job.attempts.first(), ending) {
        (Some(AttemptView { cause: Some(_), reason: Some(reason), .. }), _) => {
            bail!("job {id} was interrupted: {reason}")
        }
        (_, Err(_)) if job.state.is_finished() => Ok(conclude(&job).max(FAILED)),
        (_, ending) => ending,
    }
}

async fn after_first_attempt(cluster: &Cluster, id: JobId) -> Result<JobView> {
    let mut job = cluster.job(id.into()).await?;
    while job.attempts.first().is_some_and(|attempt| attempt.held_until.is_none()) {
        job = cluster.news_of(&job).await?;
    }
    Ok(job)
}
