//! One job, for `godwit status`.

use godwit_events::api::{
    AttemptState, AttemptView, CheckpointView, FailureView, JobView, MemberState, MemberView,
    SizeView,
};
use godwit_events::{
    AttemptOutcome, Checkpoint, Interruption, Isolation, JobId, JobOutcome, Portion, Rank,
    StopReason, Timestamp,
};

use super::receipt::receipt;
use super::why::Wait;
use crate::State;
use crate::state::{Attempt, Job};

impl State {
    /// A job, a task or an array.
    pub fn job_view(&self, id: JobId, now: Timestamp) -> Option<JobView> {
        let job = self.jobs.get(&id)?;
        Some(describe_job(self, job, self.wait_of(job, now), now))
    }

    /// A job that saves too slowly for its nodes' notice loses work to every reclaim.
    fn slow_save_warning(&self, job: &Job) -> Option<String> {
        let save = self.save_time(job).filter(|_| job.can_save())?;
        let nodes =
            job.running()?.members.iter().filter_map(|member| self.nodes.get(&member.seat.node));
        let (notice, pool) =
            nodes.filter_map(|node| Some((self.notice_of(node)?, node.pool()))).min()?;
        (save > notice).then(|| {
            format!(
                "its saves take {}, but pool {pool} gives {} of notice, so a reclaim loses the \
                 work since its last checkpoint; save less, or set `placement: {{spot: never}}`",
                save.rounded(),
                notice.rounded()
            )
        })
    }
}

pub(super) fn describe_job(
    state: &State,
    job: &Job,
    wait: Option<Wait>,
    now: Timestamp,
) -> JobView {
    let reason = match (job.finished.as_deref(), job.running()) {
        (Some((_, JobOutcome::Failed { reason } | JobOutcome::Cancelled { reason })), _) => {
            Some(reason.clone())
        }
        (_, Some(attempt)) => {
            let stopping = attempt.stop.as_ref().map(|order| format!("stopping: {}", order.reason));
            stopping.or_else(|| Some(format!("starting: {}", preparations(job, attempt)?)))
        }
        _ => wait.as_ref().map(|wait| wait.summary.clone()),
    };
    let last = job.attempts.last();
    let exit_code =
        match (job.finished.as_deref(), last.and_then(|last| Some((last, last.outcome()?)))) {
            (Some((_, JobOutcome::Succeeded)), _) => Some(0),
            (
                Some((_, JobOutcome::Failed { .. })),
                Some((last, AttemptOutcome::Failed { rank })),
            ) => failure(last, *rank).exit_code,
            _ => None,
        };
    let abandoned =
        (job.abandoned_save.as_ref()).map(|why| format!("its last save could not be kept: {why}"));
    let first_start = job.attempts.iter().find_map(|attempt| attempt.started_at);
    let interruptions = job.outcomes().filter(|end| matches!(end, AttemptOutcome::Interrupted(_)));
    JobView {
        id: job.id,
        name: job.spec.display_name().into(),
        tenant: job.tenant.clone(),
        state: job.state(),
        version: job.version,
        priority: job.spec.priority,
        labels: job.spec.labels.clone(),
        waiting: wait.map(|wait| wait.reason),
        reason,
        exit_code,
        submitted_at: job.submitted_at,
        started_at: job.tasks().map_or(first_start, |tasks| tasks.started_at),
        finished_at: job.finished.as_deref().map(|(at, _)| *at),
        running_s: job.running_time(now).as_duration().as_secs_f64(),
        failures: job.failures(),
        interruptions: interruptions.count() as u32,
        progress: job.attempts.iter().rev().find_map(|attempt| Some(attempt.progress?.1)),
        attempts: job.attempts.iter().map(|attempt| describe_attempt(attempt)).collect(),
        checkpoints: job.checkpoints.iter().map(|kept| describe_checkpoint(state, kept)).collect(),
        receipt: receipt(job, now),
        warnings: abandoned
            .into_iter()
            .chain(state.slow_save_warning(job))
            .chain(fallbacks(job))
            .chain(job.copies.as_ref().and_then(|copies| copies.trouble.clone()))
            .collect(),
        task: job.task(),
        tasks: job.tasks().map(|tasks| tasks.counts),
        spec: job.spec.whole(),
    }
}

/// What an attempt that has yet to start may be busy with, if anything takes time.
pub(super) fn preparations(job: &Job, attempt: &Attempt) -> Option<String> {
    let steps = [
        job.workdir.map(|_| "unpacking its workdir".into()),
        attempt.resume.as_ref().map(|from| format!("restoring checkpoint {}", from.id)),
        job.spec.image.as_ref().map(|_| "starting its container".into()),
        job.spec.setup.as_ref().map(|_| "running its setup".into()),
    ];
    let steps: Vec<String> = steps.into_iter().flatten().collect();
    (attempt.started_at.is_none() && !steps.is_empty()).then(|| steps.join(", then "))
}

fn fallbacks(job: &Job) -> impl Iterator<Item = String> {
    job.attempts.iter().filter_map(|attempt| {
        let (newest, older) = (attempt.passed_over?, attempt.resume.as_ref()?.id);
        Some(format!(
            "attempt {} went back to checkpoint {older}, as {newest} was only in stores that were lost",
            attempt.id.number
        ))
    })
}

fn describe_attempt(attempt: &Attempt) -> AttemptView {
    let stop = attempt.stop.as_ref().map(|order| &order.reason);
    let (state, reason) = match attempt.outcome() {
        Some(AttemptOutcome::Succeeded) => (AttemptState::Succeeded, None),
        Some(AttemptOutcome::Failed { rank }) => {
            (AttemptState::Failed, Some(attempt.describe_failure(*rank)))
        }
        Some(AttemptOutcome::Interrupted(cause)) => {
            (AttemptState::Interrupted, Some(cause.to_string()))
        }
        Some(AttemptOutcome::TimedOut) => (AttemptState::TimedOut, stop.map(ToString::to_string)),
        Some(AttemptOutcome::Cancelled) => (AttemptState::Cancelled, None),
        None if attempt.silenced.is_some() => (AttemptState::Silent, None),
        None if stop.is_some() => (AttemptState::Stopping, stop.map(ToString::to_string)),
        None if attempt.started_at.is_some() => (AttemptState::Running, None),
        None => (AttemptState::Starting, None),
    };
    let cause = match (attempt.outcome(), stop) {
        (Some(AttemptOutcome::Interrupted(cause)), _)
        | (None, Some(StopReason::Interrupted(cause))) => Some(cause),
        _ => None,
    };
    let members = attempt.ranks().map(|(rank, member)| MemberView {
        rank,
        node: member.seat.node.clone(),
        gpus: member.seat.gpus.clone(),
        state: match &member.exit {
            _ if member.dismissal.is_some() && !member.is_active() => MemberState::Left,
            Some(_) => MemberState::Exited,
            None if member.lost => MemberState::Lost,
            None if member.started => MemberState::Running,
            None => MemberState::Starting,
        },
        exit_code: member.exit.as_ref().and_then(|exit| exit.status.shell_code()),
    });
    AttemptView {
        number: attempt.id.number,
        state,
        cause: cause.map(Interruption::code).map(String::from),
        reason,
        gpus: attempt.gpus(),
        gpu_amount: attempt.amount(),
        gpu_model: (attempt.gpus() > 0).then(|| attempt.model.clone()),
        gpu_memory: (attempt.gpus() > 0).then(|| attempt.gpu_memory()),
        mig: match attempt.portion() {
            Some(Portion::Mig(slice)) => Some(slice.clone()),
            _ => None,
        },
        isolation: match attempt.portion() {
            Some(Portion::Fraction { .. }) => attempt.member(0).isolation,
            _ => (attempt.gpus() > 0).then_some(Isolation::Isolated),
        },
        sizes: attempt.sizes.iter().map(|&(since, gpus)| SizeView { since, gpus }).collect(),
        members: members.collect(),
        resumed_from: attempt.resume.as_ref().map(|checkpoint| checkpoint.id),
        placed_at: attempt.placed_at,
        started_at: attempt.started_at,
        ended_at: attempt.ended.as_ref().map(|(at, _)| *at),
        held_until: Some(attempt.until(Timestamp::MAX)).filter(|at| *at < Timestamp::MAX),
        discarded_from: attempt.discarded_from(),
        failure: match attempt.outcome() {
            Some(AttemptOutcome::Failed { rank }) => Some(failure(attempt, *rank)),
            _ => None,
        },
    }
}

fn failure(attempt: &Attempt, rank: Rank) -> FailureView {
    let member = attempt.member(rank);
    let error = member.exit.as_ref().and_then(|exit| exit.error.as_ref());
    FailureView {
        rank,
        node: member.seat.node.clone(),
        exit_code: member.exit.as_ref().and_then(|exit| exit.status.shell_code()),
        error: error.map(|error| error.message.clone()),
        worker: error.and_then(|error| error.worker),
        tail: member.exit.as_ref().map(|exit| exit.tail.clone()).unwrap_or_default(),
    }
}

fn describe_checkpoint(state: &State, checkpoint: &Checkpoint) -> CheckpointView {
    CheckpointView {
        id: checkpoint.id,
        entry: checkpoint.entry.clone(),
        step: checkpoint.step,
        size: checkpoint.size(),
        taken_at: checkpoint.taken_at,
        stores: checkpoint.stores.clone(),
        lost_stores: checkpoint
            .stores
            .iter()
            .filter(|it| !state.is_store_up(it))
            .cloned()
            .collect(),
    }
}
