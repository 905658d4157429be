//! `godwit drill`: puts a job through a reclaim, to see that it comes back.
//!
//! | module | its job |
//! |---|---|
//! | `course` | the steps: warn the job, resume it, kill it and resume it again |
//! | `trial` | the copy of the job that takes them |
//! | `story` | what the cluster's events say became of it |
//! | `saving`, `resuming` | judge each half |
//! | `report` | the findings, as words or JSON |

mod course;
mod report;
mod resuming;
mod saving;
mod story;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use godwit_events::units::Span;

use self::report::{Finding, Report, Verdict};
use self::trial::{Terms, Trial};
use crate::cluster::Cluster;
use crate::config::ClusterFlags;
use crate::daemon::StopSignals;
use crate::failure::{CANCELLED, FAILED, TIMED_OUT, usage};
use crate::job_flags::JobFlags;
use crate::show::{self, Format};

const LONGEST_WAIT: Span = Span::from_secs(24 * 3600);

#[derive(clap::Args)]
#[command(after_help = "\
A copy of the job runs at its smallest size, on GPUs that are free, and is cancelled at the end.
Exits 0 if no fault was found, 1 if one was, and 4 if the drill could not be carried out.

Examples:
  godwit drill job.yaml
  godwit drill job.yaml --gpus 1 --notice 30s")]
pub(super) struct Args {
    /// A job file, YAML or JSON; - is standard input
    file: PathBuf,
    /// The notice that its save must fit in [default: the shortest that the spot nodes have had]
    #[arg(long, value_name = "TIME")]
    notice: Option<Span>,
    /// How long to let it run if its progress does not show that it is at work
    #[arg(long, value_name = "TIME", default_value = "2m")]
    warm_up: Span,
    /// How long to wait for free GPUs, for a start, for a first step after resuming, and for a save to be stored
    #[arg(long, value_name = "TIME", default_value = "15m")]
    timeout: Span,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<ExitCode> {
    for (flag, time) in [("--warm-up", args.warm_up), ("--timeout", args.timeout)] {
        if time == Span::ZERO || time > LONGEST_WAIT {
            return Err(usage(format!("{flag}: write more than 0s and at most {LONGEST_WAIT}")));
        }
    }
    let job = super::submit::read(&args.file, &args.job)?;
    if job.spec.workload().is_some() {
        return Err(usage("a drill needs a job file, as a Kubeflow job keeps its own checkpoints"));
    }
    let mut report = Report::default();
    if let Some(checkpoint) = job.spec.checkpoint.clone() {
        let Args { notice, warm_up, timeout, .. } = args;
        let cluster = Cluster::connect(&args.cluster).await?;
        let terms = Terms { checkpoint, notice, warm_up, timeout };
        let mut trial = Trial::prepare(cluster, job, terms).await?;
        // From here on a signal could strand a job, so it no longer ends the process.
        let mut signals = StopSignals::listen()?;
        let ran = tokio::select! {
            ran = course::run(&mut trial, &mut report) => Some(ran),
            _ = signals.next() => None,
        };
        if ran.is_none() {
            show::remark("cancelling the drill; interrupt again to leave at once");
        }
        tokio::select! {
            () = trial.clear_up() => {}
            _ = signals.next() => {}
        }
        if ran.transpose()?.is_none() {
            return Ok(CANCELLED.into());
        }
    } else {
        report.add(Finding::fault(
            "no_checkpoint_section",
            "the job has no checkpoint section, so it is never asked to save before a reclaim",
            "add `checkpoint: true`; then have it save when $GODWIT_CONTROL_DIR/stop appears, and \
             load $GODWIT_RESUME_FROM when it starts",
        ));
    }
    show::even_if_unread(args.format.print(&report, Report::describe))?;
    Ok(match report.verdict {
        Verdict::Passed | Verdict::Unsure => ExitCode::SUCCESS,
        Verdict::Incomplete => TIMED_OUT.into(),
        Verdict::Failed => FAILED.into(),
    })
}
