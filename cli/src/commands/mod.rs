//! The command line. Each client command is a file with its `Args` and an `execute`.

mod access;
mod bench;
mod chaos;
mod checkpoints;
mod cluster;
mod completions;
mod control;
mod doctor;
mod drill;
mod events;
mod exec;
mod gpu;
mod init;
mod logs;
mod ls;
mod migrate;
mod node;
mod nodes;
mod plan;
mod policy;
mod replay;
mod run;
mod sim;
mod status;
mod submit;
mod tenant;
mod token;
mod top;
mod usage;
mod validate;
mod verify;
mod wait;
mod why;

use std::process::{ExitCode, Termination};

use anyhow::{Context, Result};

use crate::cluster::Cluster;
use crate::config::ClusterFlags;
use crate::show::{self, Format};
use crate::{daemon, dev};

/// A GPU job scheduler for machines that can vanish
#[derive(clap::Parser)]
#[command(
    name = "godwit",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  godwit dev                               a whole cluster on this machine
  godwit run --gpus 2 -- python train.py   in another terminal
  godwit submit job.yaml
  godwit ls

A JOB is an id such as 12, a task of an array such as 12_3, or a name, for its newest job."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a command on the cluster, show its output, and exit with its status
    Run(run::Args),
    /// Submit a job file
    Submit(submit::Args),
    /// Show where and when a job file would start, and whom it would displace
    Plan(plan::Args),
    /// Check job files, Kubeflow manifests and tenant files, without a cluster
    Validate(validate::Args),
    /// Check that a job survives a reclaim: run it, warn it, kill it and resume it
    Drill(drill::Args),
    /// List jobs
    Ls(ls::Args),
    /// Show a job, with its attempts, checkpoints and where its GPU-time went
    Status(status::Args),
    /// Show how hard each running job works its GPUs
    Top(top::Args),
    /// Explain why a job waits
    Why(why::Args),
    /// Print a job's output
    Logs(logs::Args),
    /// Run a command inside a running job
    Exec(exec::Args),
    /// List or download a job's checkpoints
    Checkpoints(checkpoints::Args),
    /// Wait for jobs to finish, and exit with their outcome
    Wait(wait::Args),
    /// Stop jobs for good
    Cancel(control::CancelArgs),
    /// Stop jobs until they are resumed; those that can save do so first
    Suspend(control::SuspendArgs),
    /// Let suspended jobs run again
    #[command(after_help = control::examples("resume"))]
    Resume(control::Args),
    /// Ask running jobs to save a checkpoint, and carry on
    #[command(after_help = control::examples("save"))]
    Save(control::Args),
    /// Move a running job to other nodes, through a checkpoint
    Migrate(migrate::Args),
    /// List nodes
    Nodes(nodes::Args),
    /// Drain, uncordon, preempt or remove a node
    #[command(subcommand)]
    Node(node::Command),
    /// List, quarantine or release GPUs
    #[command(subcommand)]
    Gpu(gpu::Command),
    /// Show or change the coordinators, and back up or restore the cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Audit the live cluster: its state, replicas, checkpoints and history
    Verify(verify::Args),
    /// Declare tenants, or list them with their shares
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// List, show or set the scheduling policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Report GPU-time by tenant, job or model
    Usage(usage::Args),
    /// Print the history of the cluster, or of one job
    Events(events::Args),
    /// Show the cluster as it was at a past event or time
    Replay(replay::Args),
    /// Try policies in a simulation: on made-up jobs, public traces or this cluster's past
    #[command(subcommand)]
    Sim(sim::Command),
    /// Break a cluster on purpose, and check that it keeps its promises
    #[command(subcommand)]
    Chaos(chaos::Command),
    /// Measure what a cluster can carry
    #[command(subcommand)]
    Bench(bench::Command),
    /// Start a whole cluster on this machine
    Dev(dev::DevArgs),
    /// Write the configuration of a production cluster
    Init(init::Args),
    /// Add, revoke or list the credentials of tenants, nodes and admins
    #[command(subcommand)]
    Access(access::Command),
    /// Add, revoke or list the tokens of the HTTP API and the dashboard
    #[command(subcommand)]
    Token(token::Command),
    /// Check this machine and the cluster, and say how to mend what is wrong
    Doctor(doctor::Args),
    /// Run a coordinator
    Coordinator(daemon::CoordinatorArgs),
    /// Run a node's agent
    Agent(daemon::AgentArgs),
    /// Run one of the programs in a job's pod
    #[command(hide = true)]
    Pod(daemon::PodArgs),
    /// Print the JSON Schema of a job file
    #[command(after_help = "Example:\n  godwit schema > job.schema.json")]
    Schema,
    /// Print a shell's completion script
    Completions(completions::Args),
}

// The flags that end most commands' own.
#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Common {
    async fn connect(&self) -> Result<Cluster> {
        Cluster::connect(&self.cluster).await
    }
}

/// `None` for a mistake or a request for help, which the whole parser words.
fn read_alone<A: clap::Args>() -> Option<A> {
    let parser = A::augment_args(clap::Command::new("godwit"));
    A::from_arg_matches(&parser.try_get_matches_from(std::env::args_os().skip(1)).ok()?).ok()
}

impl Cli {
    /// Building every command's parser takes longer than a submission does. So the commands that
    /// scripts run in loops build only their own.
    pub(crate) fn read() -> Self {
        let command = match std::env::args_os().nth(1).as_ref().and_then(|word| word.to_str()) {
            Some("submit") => read_alone().map(Command::Submit),
            Some("run") => read_alone().map(Command::Run),
            Some("status") => read_alone().map(Command::Status),
            Some("wait") => read_alone().map(Command::Wait),
            _ => None,
        };
        command.map_or_else(clap::Parser::parse, |command| Self { command })
    }

    pub(crate) fn execute(self) -> Result<ExitCode> {
        match self.command {
            Command::Run(args) => online(run::execute(args)),
            Command::Submit(args) => online(submit::execute(args)),
            Command::Plan(args) => online(plan::execute(args)),
            Command::Validate(args) => validate::execute(&args),
            Command::Ls(args) => online(ls::execute(args)),
            Command::Status(args) => online(status::execute(args)),
            Command::Why(args) => online(why::execute(args)),
            Command::Logs(args) => online(logs::execute(args)),
            Command::Wait(args) => online(wait::execute(args)),
            Command::Cancel(args) => online(control::cancel(args)),
            Command::Suspend(args) => online(control::suspend(args)),
            Command::Resume(args) => online(control::resume(args)),
            Command::Save(args) => online(control::save(args)),
            Command::Migrate(args) => online(migrate::execute(args)),
            Command::Nodes(args) => online(nodes::execute(args)),
            Command::Node(command) => online(node::execute(command)),
            Command::Cluster(command) => online(cluster::execute(command)),
            Command::Verify(args) => online(verify::execute(args)),
            Command::Policy(command) => online(policy::execute(command)),
            Command::Events(args) => online(events::execute(args)),
            Command::Replay(args) => online(replay::execute(args)),
            Command::Sim(command) => sim::execute(command),
            Command::Chaos(command) => online(chaos::execute(command)),
            Command::Bench(command) => online(bench::execute(command)),
            Command::Dev(args) => dev::run(args).map(Termination::report),
            Command::Coordinator(args) => daemon::coordinator(args).map(Termination::report),
            Command::Agent(args) => daemon::agent(args).map(Termination::report),
            Command::Pod(args) => daemon::pod(args).map(Termination::report),
            Command::Top(args) => online(top::execute(args)),
            Command::Usage(args) => online(usage::execute(args)),
            Command::Gpu(command) => online(gpu::execute(command)),
            Command::Tenant(command) => online(tenant::execute(command)),
            Command::Token(command) => online(token::execute(command)),
            Command::Init(args) => init::execute(args).map(Termination::report),
            Command::Access(command) => access::execute(command).map(Termination::report),
            Command::Exec(args) => online(exec::execute(args)),
            Command::Checkpoints(args) => online(checkpoints::execute(args)),
            Command::Drill(args) => online(drill::execute(args)),
            Command::Doctor(args) => online(doctor::execute(args)),
            Command::Schema => show::json(&godwit_events::spec::schema()).map(Termination::report),
            Command::Completions(args) => completions::execute(&args).map(Termination::report),
        }
    }
}

/// Runs a client command on this one thread, since starting more would take longer than most
/// commands do.
fn online<T: Termination>(command: impl Future<Output = Result<T>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the event loop")?;
    let ending = runtime.block_on(command);
    // A write to a reader that has stalled must not keep the process alive.
    runtime.shutdown_background();
    ending.map(Termination::report)
}
