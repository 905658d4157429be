//! `godwit run`: a job that behaves like a local process. Its streams are ours, its status is ours,
//! and it ends when we are interrupted or our reader goes away.

mod interactive;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use godwit_events::JobId;
use godwit_events::api::{Cancel, JobState, JobView, Selection, Submit};
use godwit_events::spec::Run;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::wait;
use crate::cluster::Cluster;
use crate::config::ClusterFlags;
use crate::failure::{CANCELLED, ClosedPipe, FAILED, usage};
use crate::job_file::Job;
use crate::job_flags::JobFlags;
use crate::output::{self, Layout, Request};
use crate::session::SessionFlags;
use crate::show::{self, jobs};
use crate::submission;

/// How long to stay for a cancelled job's last words: a little over the usual grace before a kill.
const FAREWELL: Duration = Duration::from_secs(12);
/// What a shell reports for a process that INT, or a closed pipe, has ended.
const INTERRUPTED: u8 = 130;
const PIPE_CLOSED: u8 = 141;
/// What a shell reports for a program that does not exist.
const NOT_FOUND: i32 = 127;

#[derive(clap::Args)]
#[command(after_help = "\
The current folder is shipped, less what .gitignore names, and the command starts in the copy.
Ctrl-C cancels the job; a second leaves at once. A cancelled job gives status 3.
With -i or -t the job ends when this client does.

Examples:
  godwit run -- python train.py --lr 1e-4
  godwit run -it --gpus 2 -- bash
  godwit run --nodes 2 --gpus-per-node 8 --checkpoint -- torchrun train.py
  godwit run --gpus 0 --no-workdir -- sh -c 'hostname; df -h'")]
pub(super) struct Args {
    /// The program and its arguments, which no shell reads
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// The folder to ship
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = clap::ValueHint::DirPath)]
    workdir: String,
    /// Ship no folder
    #[arg(long, conflicts_with = "workdir")]
    no_workdir: bool,
    /// Print the job's id and leave it running
    #[arg(long, short, conflicts_with_all = ["interactive", "tty"])]
    detach: bool,
    #[command(flatten)]
    resume: submission::ResumeFlag,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<ExitCode> {
    args.session.check()?;
    let mut file =
        json!({"run": args.command, "workdir": (!args.no_workdir).then_some(args.workdir)});
    if args.session.any() {
        (file["interactive"], file["run_on"]) = (true.into(), "first".into());
    }
    let job = args.job.lay_over(file).and_then(|spec| Job::new(spec, Path::new("")));
    let job = job.map_err(usage)?;
    let cluster = Cluster::connect(&args.cluster).await?;
    let mut request = submission::prepare(&cluster, &job, None).await?;
    request.resume_from = args.resume.resume_from;
    if args.detach {
        show::print(format!("{}\n", submission::send(&cluster, &request).await?.id))?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.session.any() {
        let patience = args.cluster.resolve()?.patience;
        return Ok(interactive::attend(&cluster, &request, args.session, patience).await?.into());
    }
    // From here on a signal could strand a job, so it is noted and no longer ends the process.
    let interrupts = Interrupts::listen()?;
    tokio::select! {
        status = attend(&cluster, &request, &interrupts) => status.map(ExitCode::from),
        () = interrupts.reach(2) => Ok(INTERRUPTED.into()),
    }
}

async fn attend(cluster: &Cluster, request: &Submit, interrupts: &Interrupts) -> Result<u8> {
    let id = submission::send(cluster, request).await?.id;
    let cancel_when_asked = async {
        interrupts.reach(1).await;
        show::remark(format!("cancelling job {id}; interrupt again to leave at once"));
        cancel(cluster, id).await?;
        tokio::time::sleep(FAREWELL).await;
        show::remark(format!("job {id} is still stopping"));
        Ok(CANCELLED)
    };
    let ending = tokio::select! {
        // The signal first, so that it is never lost to a pipeline that the same Ctrl-C has ended.
        biased;
        status = cancel_when_asked => status,
        job = follow(cluster, id) => job.map(|job| conclude(&job)),
    };
    match ending {
        Err(error) if error.is::<ClosedPipe>() => cancel(cluster, id).await.map(|()| PIPE_CLOSED),
        Err(error) => {
            show::remark(format!("job {id} may still be running; try `godwit logs -f {id}`"));
            Err(error)
        }
        status => status,
    }
}

async fn follow(cluster: &Cluster, id: JobId) -> Result<JobView> {
    let job = cluster.job(id.into()).await?;
    if job.tasks.is_some() {
        show::remark(format!(
            "submitted array {id}; `godwit logs {id}_INDEX` shows a task's output"
        ));
        let mut jobs = [job];
        wait::until_finished(cluster, &mut jobs).await?;
        let [job] = jobs;
        return Ok(job);
    }
    show::remark(format!("submitted job {id}"));
    let request = Request { follow: true, attempt: None, rank: None, layout: Layout::Apart };
    output::print(cluster, job, &request).await
}

async fn cancel(cluster: &Cluster, id: JobId) -> Result<()> {
    let selection = Selection { jobs: vec![id.into()], ..Selection::default() };
    cluster.call(&Cancel(selection)).await.map(drop)
}

/// The finished job's own status, with a remark unless it succeeded.
fn conclude(job: &JobView) -> u8 {
    if job.state == JobState::Succeeded {
        return 0;
    }
    show::remark(jobs::headline(job));
    show::failure::first_error(job).into_iter().for_each(show::remark);
    if let Run::Args(args) = &job.spec.run
        && job.exit_code == Some(NOT_FOUND)
        && args.first().is_some_and(|program| program.contains(char::is_whitespace))
    {
        show::remark("no shell reads the command; for a script, write: -- sh -c 'SCRIPT'");
    }
    let own = job.exit_code.and_then(|code| u8::try_from(code).ok()).filter(|code| *code != 0);
    if job.state == JobState::Cancelled { CANCELLED } else { own.unwrap_or(FAILED) }
}

/// How many times INT or TERM has come.
struct Interrupts(watch::Receiver<u32>);

impl Interrupts {
    fn listen() -> Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (count, reader) = watch::channel(0);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                count.send_modify(|count| *count += 1);
            }
        });
        Ok(Self(reader))
    }

    async fn reach(&self, times: u32) {
        // The sender lives as long as the runtime.
        let _ = self.0.clone().wait_for(|count| *count >= times).await;
    }
}
