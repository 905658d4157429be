//! `godwit status`.

use anyhow::Result;
use godwit_events::api::{AttemptView, CheckpointView, JobState, JobView, Receipt, SizeView};
use godwit_events::spec::Run;
use godwit_events::{JobRef, TenantName, Timestamp};

use super::Common;
use crate::show::kubeflow::Object;
use crate::show::table::{Cell, Table, cell, facts, maybe};
use crate::show::text::{self, relative};
use crate::show::{failure, gpus, jobs};

const LONGEST_COMMAND: usize = 200;
const SHOWN_RESIZES: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  godwit status 12
  godwit status ft-8b --json | jq -r .state")]
pub(super) struct Args {
    /// An id, a task such as 12_3, or a name
    job: JobRef,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let job = args.common.connect().await?.job(args.job).await?;
    args.common.format.print(&job, |job| describe(job, text::now()))
}

fn describe(job: &JobView, now: Timestamp) -> String {
    let mut sections = vec![summary(job, now)];
    let warning = |warning: &String| format!("Warning: {}\n", text::printable(warning));
    sections.extend(job.warnings.iter().map(warning));
    if !job.attempts.is_empty() {
        let heading = ["ATTEMPT", "STATE", "GPUS", "NODES", "FROM", "PLACED", "RAN", "REASON"];
        let rows = job.attempts.iter().map(|attempt| attempt_row(attempt, now));
        sections.push(Table::new(heading).with(rows).to_string());
    }
    if !job.checkpoints.is_empty() {
        let heading = ["CHECKPOINT", "STEP", "SIZE", "TAKEN", "STORES", "ENTRY"];
        let rows = job.checkpoints.iter().map(|checkpoint| checkpoint_row(checkpoint, now));
        sections.push(Table::new(heading).with(rows).to_string());
    }
    sections.extend(receipt(&job.receipt));
    if job.state != JobState::Succeeded {
        sections.extend(job.attempts.iter().rev().find_map(failure::in_full));
    }
    if job.tasks.is_some() {
        sections.push(format!("`godwit ls {}` lists its tasks.\n", job.id));
    }
    sections.join("\n")
}

fn summary(job: &JobView, now: Timestamp) -> String {
    let own_id = job.task.as_ref().map(|_| format!(" (id {})", job.id)).unwrap_or_default();
    let labels = job.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let limit = job.spec.time_limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let setbacks = (job.failures + job.interruptions > 0).then(|| {
        let failures = text::count(job.failures, "failure");
        format!("{}, {failures}", text::count(job.interruptions, "interruption"))
    });
    facts([
        ("Job", cell(format!("{}{own_id}", jobs::reference(job)))),
        ("Name", cell(&job.name)),
        ("Tenant", maybe(Some(&job.tenant).filter(|name| **name != TenantName::default()))),
        ("Kubernetes", maybe(Object::of(job))),
        ("State", jobs::state(job.state)),
        ("Reason", maybe(job.reason.as_ref())),
        ("Exit code", maybe(job.exit_code)),
        ("Tasks", maybe(job.tasks.map(jobs::counts))),
        ("Command", cell(command(&job.spec.run))),
        ("Image", maybe(job.spec.image.as_ref())),
        ("GPUs", cell(jobs::gpus(job))),
        ("Sizes", maybe(job.attempts.last().and_then(|attempt| sizes(attempt, now)))),
        ("Share", maybe(job.attempts.last().and_then(gpus::share))),
        ("Priority", maybe(Some(job.priority).filter(|priority| *priority != 0))),
        ("Labels", cell(text::few(labels, usize::MAX))),
        ("Submitted", cell(relative(job.submitted_at, now))),
        ("Finished", maybe(job.finished_at.map(|time| relative(time, now)))),
        ("Ran for", maybe(jobs::running_time(job).map(|time| format!("{time}{limit}")))),
        ("Step", maybe(job.progress.map(jobs::step))),
        ("Setbacks", maybe(setbacks)),
    ])
}

/// The latest sizes of a job that has been resized live.
fn sizes(attempt: &AttemptView, now: Timestamp) -> Option<String> {
    let (first, changes) = attempt.sizes.split_first().filter(|(_, rest)| !rest.is_empty())?;
    let skipped = changes.len().saturating_sub(SHOWN_RESIZES);
    let change = |size: &SizeView| format!(", {} ({})", size.gpus, relative(size.since, now));
    let shown: String = changes[skipped..].iter().map(change).collect();
    Some(format!("{} at first{}{shown}", first.gpus, if skipped > 0 { ", …" } else { "" }))
}

fn command(run: &Run) -> String {
    let quoted = |arg: &String| {
        let plain = !arg.is_empty() && !arg.contains(char::is_whitespace);
        if plain { arg.clone() } else { format!("'{arg}'") }
    };
    let whole = match run {
        Run::Shell(script) => script.trim().into(),
        Run::Args(args) => args.iter().map(quoted).collect::<Vec<_>>().join(" "),
    };
    console::truncate_str(&text::printable(&whole), LONGEST_COMMAND, "…").into()
}

fn attempt_row(attempt: &AttemptView, now: Timestamp) -> [Cell; 8] {
    let ran = attempt.started_at.map(|start| attempt.ended_at.unwrap_or(now).since(start));
    [
        cell(attempt.number),
        cell(jobs::attempt_state(attempt.state)),
        cell(gpus::of_attempt(attempt)),
        cell(jobs::nodes(attempt)),
        maybe(attempt.resumed_from),
        cell(relative(attempt.placed_at, now)),
        maybe(ran.map(|ran| ran.rounded())),
        maybe(attempt.reason.as_ref()),
    ]
}

fn checkpoint_row(checkpoint: &CheckpointView, now: Timestamp) -> [Cell; 6] {
    [
        cell(checkpoint.id),
        maybe(checkpoint.step),
        cell(checkpoint.size),
        cell(relative(checkpoint.taken_at, now)),
        jobs::stores(checkpoint),
        cell(&checkpoint.entry),
    ]
}

/// Shares are of the time for which it held GPUs, so the queue has none.
fn receipt(receipt: &Receipt) -> Option<String> {
    let uses = [
        ("useful", receipt.useful_gpu_s),
        ("redone", receipt.redone_gpu_s),
        ("saving", receipt.saving_gpu_s),
        ("restarting", receipt.restarting_gpu_s),
    ];
    let held: f64 = uses.iter().map(|(_, spent)| spent).sum();
    let row = |(label, spent): (&str, f64)| {
        [cell(label), cell(text::seconds(spent)), cell(format!("{:.1}%", 100.0 * spent / held))]
    };
    let queued = [cell("queued"), cell(text::seconds(receipt.queued_gpu_s)), cell("")];
    let table = Table::new(["RECEIPT", "GPU-TIME", "SHARE"]).with(uses.map(row)).with([queued]);
    (held > 0.0).then(|| table.to_string())
}
