//! Jobs in words and in tables.

use console::Style;
use godwit_events::agent::Task;
use godwit_events::api::{
    AttemptState, AttemptView, CheckpointView, JobState, JobView, MemberState, TaskCounts,
};
use godwit_events::spec::{GpuPart, JobSpec};
use godwit_events::units::Span;
use godwit_events::{JobId, JobRef, NodeName, Progress, Share, Timestamp};

use super::gpus::{of_attempt, part_asked};
use super::table::{Cell, Table, cell, maybe};
use super::text::{count, few, relative, seconds};

pub(crate) fn table() -> Table<10> {
    Table::new([
        "ID",
        "NAME",
        "TENANT",
        "STATE",
        "GPUS",
        "NODES",
        "STEP",
        "RAN",
        "SUBMITTED",
        "REASON",
    ])
}

pub(crate) fn row(job: &JobView, with_tenant: bool, now: Timestamp) -> [Cell; 10] {
    [
        cell(reference(job)),
        cell(&job.name),
        maybe(with_tenant.then_some(&job.tenant)),
        state(job.state),
        cell(gpus(job)),
        maybe(placed(job).map(short_nodes)),
        maybe(job.progress.map(step)),
        maybe(running_time(job)),
        cell(relative(job.submitted_at, now)),
        maybe(job.reason.as_ref()),
    ]
}

/// How a user would name the job: `12`, or `12_3` for a task.
pub(crate) fn reference(job: &JobView) -> JobRef {
    reference_to(job.id, job.task)
}

pub(crate) fn reference_to(id: JobId, task: Option<Task>) -> JobRef {
    match task {
        Some(task) => JobRef::Task { array: task.array, index: task.index },
        None => id.into(),
    }
}

/// `job 12 (train.py) failed: exited with status 7`.
pub(crate) fn headline(job: &JobView) -> String {
    let noun = if job.tasks.is_some() { "array" } else { "job" };
    let verdict = match job.reason.clone().or_else(|| job.tasks.map(counts)) {
        Some(reason) => with_reason(predicate(job.state), &reason),
        None => predicate(job.state).into(),
    };
    format!("{noun} {} ({}) {verdict}", reference(job), job.name)
}

/// `failed: REASON`, but `was cancelled on request` where the reason repeats the verdict.
pub(crate) fn with_reason(verdict: &str, reason: &str) -> String {
    match verdict.rsplit(' ').next().and_then(|word| reason.strip_prefix(word)) {
        Some(rest) => format!("{verdict}{rest}"),
        None => format!("{verdict}: {reason}"),
    }
}

/// What follows a job's name to say its state.
pub(crate) fn predicate(state: JobState) -> &'static str {
    match state {
        JobState::Pending => "is pending",
        JobState::Running => "is running",
        JobState::Suspended => "is suspended",
        JobState::Succeeded => "succeeded",
        JobState::Failed => "failed",
        JobState::Cancelled => "was cancelled",
    }
}

pub(crate) fn state(state: JobState) -> Cell {
    cell(state.as_str()).styled(match state {
        JobState::Pending | JobState::Suspended => Style::new().yellow(),
        JobState::Running => Style::new().cyan(),
        JobState::Succeeded => Style::new().green(),
        JobState::Failed => Style::new().red(),
        JobState::Cancelled => Style::new().dim(),
    })
}

pub(crate) fn attempt_state(state: AttemptState) -> &'static str {
    match state {
        AttemptState::Starting => "starting",
        AttemptState::Running => "running",
        AttemptState::Stopping => "stopping",
        AttemptState::Silent => "silent",
        AttemptState::Succeeded => "succeeded",
        AttemptState::Failed => "failed",
        AttemptState::Interrupted => "interrupted",
        AttemptState::TimedOut => "timed out",
        AttemptState::Cancelled => "cancelled",
    }
}

/// `2 pending, 8 running`.
pub(crate) fn counts(mut counts: TaskCounts) -> String {
    let each = JobState::ALL.into_iter().filter_map(|state| {
        let number = *counts.of(state);
        (number > 0).then(|| format!("{number} {}", state.as_str()))
    });
    Some(few(each, usize::MAX)).filter(|text| !text.is_empty()).unwrap_or_else(|| "none".into())
}

/// `4`, `2..8`, `0.25` or `3g.40gb`, and `4 (2..8)` for an elastic job that runs.
pub(crate) fn gpus(job: &JobView) -> String {
    if let Some(asked) = part_asked(&job.spec) {
        return placed(job).map_or(asked, of_attempt);
    }
    let range = job.spec.gpu_range();
    match placed(job) {
        _ if range.min == range.max => range.min.to_string(),
        Some(attempt) => format!("{} ({}..{})", attempt.gpus, range.min, range.max),
        None => format!("{}..{}", range.min, range.max),
    }
}

fn placed(job: &JobView) -> Option<&AttemptView> {
    job.attempts.last().filter(|_| job.state == JobState::Running)
}

/// `8 GPUs on node-1, 4 GPUs on node-2`.
pub(crate) fn shares(shares: &[Share]) -> String {
    few(shares.iter().map(|share| format!("{} on {}", count(share.gpus, "GPU"), share.node)), 4)
}

/// As [`shares`], but `0.25 of a GPU on node-1` for a job that asks for part of one.
pub(crate) fn shares_for(spec: &JobSpec, all: &[Share]) -> String {
    match (all, spec.gpu_part(), part_asked(spec)) {
        ([only], Some(GpuPart::Mig(profile)), _) => format!("a {profile} slice on {}", only.node),
        ([only], _, Some(part)) => format!("{part} of a GPU on {}", only.node),
        _ => shares(all),
    }
}

pub(crate) fn nodes(attempt: &AttemptView) -> String {
    few(nodes_in_use(attempt), 4)
}

/// A live job keeps the members that have left it on its list.
fn nodes_in_use(attempt: &AttemptView) -> Vec<&NodeName> {
    let present = attempt.members.iter().filter(|member| member.state != MemberState::Left);
    present.map(|member| &member.node).collect()
}

/// `node-1`, or `node-1+3` for a gang of four.
fn short_nodes(attempt: &AttemptView) -> String {
    match nodes_in_use(attempt).as_slice() {
        [] => String::new(),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first}+{}", rest.len()),
    }
}

pub(crate) fn step(Progress { step, total }: Progress) -> String {
    total.map_or_else(|| step.to_string(), |total| format!("{step}/{total}"))
}

pub(crate) fn running_time(job: &JobView) -> Option<Span> {
    job.started_at.map(|_| seconds(job.running_s))
}

/// Where its copies are. Empty in a cluster with one store.
pub(crate) fn stores(checkpoint: &CheckpointView) -> Cell {
    let show = |store: &String| match checkpoint.lost_stores.contains(store) {
        true => format!("{store} (lost)"),
        false => store.clone(),
    };
    cell(checkpoint.stores.iter().map(show).collect::<Vec<_>>().join(", "))
}
