//! `godwit cancel`, `suspend`, `resume` and `save`. A job that is already as asked, or has finished,
//! gets a remark and no error, so that a script may repeat itself.

use anyhow::Result;
use godwit_events::JobRef;
use godwit_events::api::{
    Cancel, Controlled, JobState, Operation, Resume, Save, Selection, Suspend, SuspendNow,
};
use godwit_events::spec::Selector;

use super::Common;
use crate::show::{self, jobs, text};

/// The most jobs to name one by one.
const LISTED: usize = 10;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub(super) struct Args {
    /// Ids, tasks such as 12_3, or names; an array means all its tasks
    #[arg(value_name = "JOB", group = "which")]
    jobs: Vec<JobRef>,
    /// Also the jobs whose labels match, as in team=vision,exp!=old
    #[arg(long, short = 'l', group = "which")]
    selector: Option<Selector>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(after_help = examples("cancel") + "\n  godwit cancel --key nightly-0131")]
pub(super) struct CancelArgs {
    /// Also the job submitted with this key, even if it is submitted later
    #[arg(long, group = "which")]
    key: Option<String>,
    #[command(flatten)]
    args: Args,
}

#[derive(clap::Args)]
#[command(after_help = examples("suspend"))]
pub(super) struct SuspendArgs {
    /// Kill them at once, with no chance to save
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    args: Args,
}

pub(super) fn examples(verb: &str) -> String {
    format!("Examples:\n  godwit {verb} 12 ft-8b\n  godwit {verb} -l sweep=lr")
}

pub(super) async fn cancel(CancelArgs { key, args }: CancelArgs) -> Result<()> {
    control(args, key, Cancel, "cancelled").await
}

pub(super) async fn suspend(SuspendArgs { now, args }: SuspendArgs) -> Result<()> {
    match now {
        true => control(args, None, SuspendNow, "killed and suspended").await,
        false => control(args, None, Suspend, "suspended").await,
    }
}

pub(super) async fn save(args: Args) -> Result<()> {
    control(args, None, Save, "asked for a save from").await
}

pub(super) async fn resume(args: Args) -> Result<()> {
    control(args, None, Resume, "resumed").await
}

async fn control<O: Operation<Response = Controlled>>(
    args: Args,
    key: Option<String>,
    operation: fn(Selection) -> O,
    done: &str,
) -> Result<()> {
    let by_key = key.is_some();
    let request = operation(Selection { jobs: args.jobs, selector: args.selector, key });
    let answer = args.common.connect().await?.call(&request).await?;
    if args.common.format.json {
        return show::json(&answer);
    }
    for job in answer.unchanged.iter().take(LISTED) {
        let but = match (O::NAME, job.state) {
            (Save::NAME, JobState::Running) => {
                ", but is starting or stopping, or has no checkpoint section"
            }
            _ => "",
        };
        show::remark(format!("nothing to do: job {} {}{but}", job.id, jobs::predicate(job.state)));
    }
    if let Some(rest @ 1..) = answer.unchanged.len().checked_sub(LISTED) {
        show::remark(format!("nothing to do for {rest} more"));
    }
    match answer.changed.as_slice() {
        [] if by_key && answer.unchanged.iter().all(|job| job.state != JobState::Succeeded) => {
            show::remark("no job runs under this key; the next to take it is cancelled");
        }
        [] if !answer.unchanged.is_empty() => {}
        [] => show::remark("no unfinished job matches"),
        [only] => show::print(format!("{done} job {only}\n"))?,
        all => show::print(format!("{done} jobs {}\n", text::few(all, LISTED)))?,
    }
    Ok(())
}
