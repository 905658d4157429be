//! `godwit submit`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use godwit_events::api::Submitted;

use crate::cluster::Cluster;
use crate::config::ClusterFlags;
use crate::failure::usage;
use crate::job_file::{self, Job};
use crate::job_flags::JobFlags;
use crate::show::{self, Format, text};
use crate::submission;

#[derive(clap::Args)]
#[command(after_help = "\
The job flags replace the file's keys; --env, --secret and --label add to them. A Kubeflow
manifest takes those that do not describe its pods.

Examples:
  godwit submit job.yaml
  godwit submit job.yaml --array 0-63%8 --label sweep=lr
  godwit submit evaluate.yaml --after-ok $(godwit submit -q train.yaml)
  godwit submit pytorchjob.yaml --priority 10 --spot prefer
  godwit submit longer.yaml --resume-from 12@step-4000
  echo 'run: nvidia-smi' | godwit submit - --key nightly-0131")]
pub(super) struct Args {
    /// A job file or a Kubeflow manifest, YAML or JSON; - is standard input
    file: PathBuf,
    /// Makes it safe to submit twice: the same key gives the same job
    #[arg(long)]
    key: Option<String>,
    /// If the key's job has failed or was cancelled, start another under the same key
    #[arg(long, requires = "key")]
    rerun_failed: bool,
    /// Print only the job's id
    #[arg(long, short, conflicts_with = "json")]
    quiet: bool,
    #[command(flatten)]
    resume: submission::ResumeFlag,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let job = read(&args.file, &args.job)?;
    if job.spec.workload().is_some() && args.resume.resume_from.is_some() {
        return Err(usage("--resume-from: a Kubeflow job's pods keep their own checkpoints"));
    }
    let cluster = Cluster::connect(&args.cluster).await?;
    let mut request = submission::prepare(&cluster, &job, args.key).await?;
    request.resume_from = args.resume.resume_from;
    request.rerun_failed = args.rerun_failed;
    let mut submitted = submission::send(&cluster, &request).await?;
    submitted.warnings.extend(job.warnings);
    if args.quiet {
        return show::print(format!("{}\n", submitted.id));
    }
    args.format.print(&submitted, |submitted| describe(submitted, job.spec.display_name()))
}

/// An error blames the flag or the file, whichever is at fault.
pub(super) fn read(file: &Path, flags: &JobFlags) -> Result<Job> {
    let job = Job::read(file, flags).map_err(|error| match &error.field {
        Some(flag) if flag.starts_with("--") && error.line.is_none() => usage(error),
        _ => usage(format!("{}: {error}", job_file::name(file))),
    })?;
    job_file::warn(file, &job.warnings);
    Ok(job)
}

fn describe(&Submitted { id, tasks, existing, .. }: &Submitted, name: &str) -> String {
    let job = match tasks {
        Some(tasks) => format!("array {id} ({name}, {})", text::count(tasks, "task")),
        None => format!("job {id} ({name})"),
    };
    if existing {
        format!("{job} was already submitted with this key\n")
    } else {
        format!("submitted {job}\n")
    }
}
