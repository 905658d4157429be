//! `godwit bench`: measures what a cluster can carry.

mod describe;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::value_parser;
use godwit_events::limits::MAX_UNFINISHED_JOBS;
use godwit_events::units::Span;

use super::Common;
use crate::bench::scale::{self, Size};
use crate::bench::site::Site;
use crate::bench::{placement, submitter, turnover};
use crate::daemon::StopSignals;
use crate::dev::Scratch;
use crate::failure::{CANCELLED, usage};
use crate::show::{self, Format};

const MAX_NODES: i64 = 100_000;
/// The rest of the cluster's limit is left for the jobs that run.
const MAX_JOBS: u64 = MAX_UNFINISHED_JOBS as u64 * 3 / 4;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Fill a cluster with stand-in nodes and jobs, hold it under load, and then break it
    Scale(ScaleArgs),
    /// Finish jobs as fast as a cluster can, and watch its memory and disk
    Turnover(TurnoverArgs),
    /// Time submissions to the cluster that other commands use
    Submit(SubmitArgs),
    /// Time the scheduler alone: one placement, and one re-optimisation
    Placement(PlacementArgs),
}

#[derive(clap::Args)]
struct Shape {
    /// Stand-in nodes, of 8 GPUs each
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_NODES))]
    nodes: u32,
    /// Jobs, each with its own arguments
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_JOBS))]
    jobs: u64,
}

#[derive(clap::Args)]
struct Place {
    /// Keep the cluster's files and logs in this new folder [default: a temporary one]
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "\
It starts three coordinators of its own on this machine, unless --bridge is given. The nodes speak the
real protocol, and run nothing. --jobs is how many wait once every GPU is taken.

Examples:
  godwit bench scale
  godwit bench scale --nodes 10000 --jobs 1000000 --hold 5m
  godwit bench scale --config admin.toml --bridge bridges/bench.toml")]
pub(super) struct ScaleArgs {
    #[command(flatten)]
    shape: Shape,
    /// How long to hold the cluster at that size
    #[arg(long, value_name = "TIME", default_value = "30s")]
    hold: Span,
    /// Jobs that end, and that are submitted, in each second of it [default: one for 20 nodes]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    turnover: Option<u32>,
    /// Nodes that then get a notice at once [default: a tenth]
    #[arg(long, value_name = "N")]
    reclaim: Option<u32>,
    /// Load the cluster that other commands use, with the nodes under this bridge's login. It must be
    /// empty, and is left full
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    bridge: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  godwit bench turnover --jobs 1000000")]
pub(super) struct TurnoverArgs {
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[command(after_help = "\
The jobs ask for a GPU model that no node has, so none runs. If it is interrupted, those that were
submitted stay in the queue.

Examples:
  godwit bench submit --jobs 100000
  godwit bench submit --jobs 1000 --in-flight 1")]
pub(super) struct SubmitArgs {
    /// Jobs, each with its own arguments
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_JOBS))]
    jobs: u64,
    /// How many may await their answers at once
    #[arg(long, value_name = "N", default_value_t = 1_000)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    in_flight: u16,
    /// Leave the jobs in the queue, instead of cancelling them
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  godwit bench placement --nodes 10000 --jobs 1000000")]
pub(super) struct PlacementArgs {
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn execute(command: Command) -> Result<ExitCode> {
    crate::allocator::expect_a_large_state();
    match command {
        Command::Scale(args) => return measure_scale(args).await,
        Command::Turnover(TurnoverArgs { shape: Shape { nodes, jobs }, place, format }) => {
            let measure = async |site: &Site<'_>| {
                format.print(&turnover::measure(site, nodes, jobs).await?[..], describe::turnover)
            };
            return place.with_cluster(measure).await;
        }
        Command::Submit(SubmitArgs { jobs, in_flight, keep, common }) => {
            let cluster = common.connect().await?;
            let found = submitter::queue_jobs(&cluster, jobs, in_flight.into(), keep).await?;
            common.format.print(&found, |found| describe::submissions(found) + "\n")?;
        }
        Command::Placement(PlacementArgs { shape: Shape { nodes, jobs }, format }) => {
            if nodes < placement::LEAST_NODES {
                return Err(usage(format!("--nodes: use {} or more", placement::LEAST_NODES)));
            }
            format.print(&placement::measure(nodes, jobs)?, describe::placement)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn measure_scale(args: ScaleArgs) -> Result<ExitCode> {
    let (Shape { nodes, jobs }, hold) = (args.shape, args.hold.as_duration());
    let turnover = args.turnover.unwrap_or(nodes.div_ceil(20));
    let size = Size { nodes, jobs, hold, turnover, reclaim: args.reclaim.unwrap_or(nodes / 10) };
    if size.reclaim > nodes {
        return Err(usage(format!("--reclaim: there are only {nodes} nodes; use that or fewer")));
    }
    let measure = async |site: &Site<'_>| {
        args.common.format.print(&scale::measure(site, size).await?, describe::scale)
    };
    match &args.bridge {
        Some(bridge) => {
            measure(&Site::staging(args.common.connect().await?, bridge).await?).await?
        }
        None if args.common.cluster.names_cluster() => {
            return Err(usage("--bridge: give it too, or leave out the flags that name a cluster"));
        }
        None => return args.place.with_cluster(measure).await,
    }
    Ok(ExitCode::SUCCESS)
}

impl Place {
    async fn with_cluster(
        self,
        work: impl AsyncFnOnce(&Site<'_>) -> Result<()>,
    ) -> Result<ExitCode> {
        let temporary = tempfile::Builder::new().prefix("godwit-bench-").tempdir()?;
        let dir = self.dir.as_deref().unwrap_or(temporary.path());
        if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(usage(format!("--dir: {} is not empty; give a new folder", dir.display())));
        }
        let mut signals = StopSignals::listen()?;
        let work = async |scratch: &Scratch| {
            show::remark(format_args!("started a cluster in {}", dir.display()));
            let site = Site::own(scratch).await?;
            tokio::select! {
                done = work(&site) => done.map(|()| ExitCode::SUCCESS),
                _ = signals.next() => Ok(CANCELLED.into()),
            }
        };
        Scratch::with(dir, work).await
    }
}
