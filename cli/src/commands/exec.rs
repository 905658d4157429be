//! `godwit exec`.

use std::process::ExitCode;

use anyhow::Result;
use godwit_events::agent::exec::Program;
use godwit_events::api::MemberState;
use godwit_events::{AttemptId, JobRef, Rank};

use crate::cluster::Cluster;
use crate::config::ClusterFlags;
use crate::failure::usage;
use crate::session::{Ending, Leaving, Remote, SessionFlags};
use crate::show::kubeflow::Object;
use crate::show::{self, jobs, text};

#[derive(clap::Args)]
#[command(after_help = "\
The command runs as the job does: as its user, in its folder or container, with its variables, GPUs
and limits. It ends with the job or with this client, and its status is this one's.

Examples:
  godwit exec ft-8b -- nvidia-smi
  godwit exec -it --rank 1 ft-8b -- bash
  godwit exec 12 -- tar -c results | tar -x")]
pub(super) struct Args {
    /// An id, a task such as 12_3, or a name
    job: JobRef,
    /// The program and its arguments, which no shell reads
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// Which node of a gang, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    rank: Rank,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<ExitCode> {
    args.session.check()?;
    let patience = args.cluster.resolve()?.patience;
    let cluster = Cluster::connect(&args.cluster).await?;
    let job = cluster.job(args.job).await?;
    let name = jobs::reference(&job);
    if let Some(object) = Object::of(&job) {
        return Err(usage(object.how_to_exec()));
    }
    if job.tasks.is_some() {
        let id = job.id;
        return Err(usage(format!("{id} is an array; name one of the tasks in `godwit ls {id}`")));
    }
    let Some(attempt) = job.attempts.last().filter(|attempt| attempt.ended_at.is_none()) else {
        return Err(usage(format!("exec needs a running job, and {}", jobs::headline(&job))));
    };
    if args.rank as usize >= attempt.members.len() {
        let last = attempt.members.len() - 1;
        return Err(usage(format!("--rank: the last rank of job {name} is {last}")));
    }
    if attempt.members[args.rank as usize].state == MemberState::Starting {
        let why = job.reason.as_deref().unwrap_or("starting");
        show::remark(format!("waiting for job {name}, which is {}", text::printable(why)));
    }
    let attempt = AttemptId { job: job.id, number: attempt.number };
    let (remote, program) =
        (Remote::new(&cluster, attempt, args.rank), Program::Args(args.command));
    let (Ending::Exited(status) | Ending::Left(status)) =
        remote.run(program, args.session, patience, &mut Leaving::listen()?).await?;
    Ok(status.into())
}
