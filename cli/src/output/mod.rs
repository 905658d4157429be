//! A job's output: each attempt in turn, and within an attempt the ranks merged by time.
//!
//! The only cursor is a byte offset for each rank, kept here. So a request can be repeated to a new
//! leader, and the answer can come from the node or from the store, with no repeat and no loss.

mod lines;
mod merge;
mod printer;

use std::time::Duration;

use anyhow::Result;
use godwit_events::api::{AttemptView, JobState, JobView, Why};
use godwit_events::spec::Resize;
use godwit_events::{AttemptId, JobId, Rank};
pub(crate) use printer::Layout;
use printer::Printer;

use crate::cluster::Cluster;
use crate::failure::usage;
use crate::show::{self, jobs, text};

/// A shorter wait than this is not worth a remark.
const NOTABLE_WAIT: Duration = Duration::from_millis(700);

/// Which output to print, and how.
pub(crate) struct Request {
    /// Go on until the job, or the attempt chosen, has ended.
    pub(crate) follow: bool,
    pub(crate) attempt: Option<u32>,
    pub(crate) rank: Option<Rank>,
    pub(crate) layout: Layout,
}

/// Prints the output of `job`, which is not an array, and returns the job as last seen.
pub(crate) async fn print(cluster: &Cluster, job: JobView, request: &Request) -> Result<JobView> {
    if !request.follow {
        return print_attempts(cluster, job, request).await;
    }
    tokio::select! {
        Err(error) = explain_waits(cluster, job.clone()) => Err(error),
        job = print_attempts(cluster, job, request) => job,
    }
}

/// Waits until the job has had an attempt or has finished, and meanwhile says why it waits.
pub(crate) async fn until_placed(cluster: &Cluster, id: JobId) -> Result<JobView> {
    let mut job = cluster.job(id.into()).await?;
    let explaining = explain_waits(cluster, job.clone());
    let placed = async {
        while job.attempts.is_empty() && !job.state.is_finished() {
            job = cluster.news_of(&job).await?;
        }
        Ok(job)
    };
    tokio::select! {
        Err(error) = explaining => Err(error),
        job = placed => job,
    }
}

async fn print_attempts(cluster: &Cluster, mut job: JobView, request: &Request) -> Result<JobView> {
    let mut printer = Printer::new(request.layout);
    let mut next = request.attempt.unwrap_or(1);
    loop {
        let Some(attempt) = job.attempts.iter().find(|attempt| attempt.number >= next) else {
            if !request.follow || job.state.is_finished() {
                check_choice(&job, request)?;
                return Ok(job);
            }
            job = cluster.news_of(&job).await?;
            continue;
        };
        let before = job.attempts.iter().rfind(|before| before.number < attempt.number);
        if let (Some(before), None) = (before, request.attempt) {
            printer.remark(&handover(before, attempt));
        }
        let ranks = attempt.members.iter().map(|member| member.rank);
        let ranks: Vec<_> = ranks.filter(|rank| request.rank.is_none_or(|r| r == *rank)).collect();
        if ranks.is_empty() {
            check_choice(&job, request)?;
        }
        let id = AttemptId { job: job.id, number: attempt.number };
        let may_grow = request.follow && request.rank.is_none() && job.spec.resize == Resize::Live;
        printer.begin(id.number, ranks.len().max(if may_grow { 2 } else { 1 }));
        // An attempt that is over has an end to wait for, even if its last bytes are still in flight.
        let to_the_end = request.follow || attempt.ended_at.is_some();
        let growing = may_grow.then(|| job.clone());
        merge::print(cluster, id, &ranks, to_the_end, growing, &mut printer).await?;
        if request.attempt.is_some() {
            return Ok(job);
        }
        next = id.number + 1;
    }
}

/// Refuses an attempt or rank that the job never had, so that it does not pass for a silent one.
fn check_choice(job: &JobView, request: &Request) -> Result<()> {
    let name = jobs::reference(job);
    let chosen = |attempt: &&AttemptView| request.attempt.is_none_or(|n| n == attempt.number);
    let widest = job.attempts.iter().filter(chosen).map(|attempt| attempt.members.len()).max();
    match (widest, request.attempt, request.rank) {
        (None, Some(_), _) => {
            let made = job.attempts.last().map_or(0, |attempt| attempt.number);
            Err(usage(format!("--attempt: job {name} has had {}", text::count(made, "attempt"))))
        }
        (Some(widest), _, Some(rank)) if rank as usize >= widest => Err(usage(format!(
            "--rank: job {name} has {}, counted from 0",
            text::count(widest, "rank")
        ))),
        _ => Ok(()),
    }
}

/// `attempt 1 interrupted (node-1 was lost); attempt 2 on node-2, from checkpoint 1.3`.
fn handover(before: &AttemptView, attempt: &AttemptView) -> String {
    let reason = before.reason.as_ref().map(|reason| format!(" ({reason})"));
    let resume = attempt.resumed_from.map(|checkpoint| format!(", from checkpoint {checkpoint}"));
    format!(
        "attempt {} {}{}; attempt {} on {}{}",
        before.number,
        jobs::attempt_state(before.state),
        reason.unwrap_or_default(),
        attempt.number,
        jobs::nodes(attempt),
        resume.unwrap_or_default(),
    )
}

/// Says why the job waits, once for each reason. It ends only with an error.
async fn explain_waits(cluster: &Cluster, mut job: JobView) -> Result<()> {
    let mut said = None;
    while !job.state.is_finished() {
        if !matches!(job.state, JobState::Pending | JobState::Suspended) {
            said = None;
        } else if said != Some(job.waiting) {
            tokio::time::sleep(NOTABLE_WAIT).await;
            let why = cluster.call(&Why { job: job.id.into() }).await?;
            if why.waiting.is_some() && said != Some(why.waiting) {
                show::remark(format!("job {}: {}", jobs::reference(&job), why.lines.join(" ")));
                said = Some(why.waiting);
            }
        }
        job = cluster.news_of(&job).await?;
    }
    Ok(())
}
