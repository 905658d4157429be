//! `godwit sim compare`.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::policy::PolicySettings;
use godwit_events::units::Span;
use godwit_simulator::synthetic::{self, GPUS_PER_NODE, NODES};
use godwit_simulator::{Pacing, Summary, pollux};

use super::pollux::Batch;
use super::{Contest, checked, pacing};
use crate::show::text::count;

const POLLUX_TICK: Pacing = Pacing::Ticks(Span::from_secs(60));

#[derive(clap::Args)]
#[command(after_help = "\
A job's completion time (JCT) runs from its submission. Its slowdown is that over its time alone at
its submitted size. Waste is GPU-time spent starting, saving or on work that was lost.

Examples:
  godwit sim compare --html report.html
  godwit sim compare --seed 7 --policy goodput,afs-l
  godwit sim compare --profiles traces workloads/*.csv")]
pub(in crate::commands) struct Args {
    /// Pollux's workload files, in place of the built-in workload
    #[arg(value_name = "WORKLOAD.csv", requires = "profiles")]
    workloads: Vec<PathBuf>,
    /// Pollux's traces folder
    #[arg(long, value_name = "DIR", requires = "workloads")]
    profiles: Option<PathBuf>,
    /// Whose batch size Pollux's jobs use
    #[arg(long, value_enum, ignore_case = true, default_value = "fixed", requires = "profiles")]
    batch: Batch,
    /// Draws the built-in workload
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "profiles")]
    seed: u64,
    /// How many jobs the built-in workload has
    #[arg(long, value_name = "N", default_value_t = 120, conflicts_with = "profiles")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    jobs: u32,
    /// Time between the scheduler's decisions; with 0 it acts at once [default: 0; for Pollux, 60s]
    #[arg(long, value_name = "SPAN", value_parser = pacing)]
    tick: Option<Pacing>,
    #[command(flatten)]
    contest: Contest,
}

pub(super) fn execute(args: &Args) -> Result<()> {
    let (about, summaries) = match &args.profiles {
        Some(profiles) => {
            let workloads = checked(pollux::read(profiles, &args.workloads, args.batch.into()))?;
            let run = |policy| pollux::run(&workloads, policy, args.tick.unwrap_or(POLLUX_TICK));
            let policies = args.contest.policies(pollux::settings)?;
            let summaries: Vec<Summary> = checked(policies.iter().map(run).collect())?;
            let batch = if matches!(args.batch, Batch::Fixed) { "fixed" } else { "adaptive" };
            let files = count(workloads.len(), "Pollux workload");
            (format!("Simulated: {files}, with {batch} batch sizes."), summaries)
        }
        None => {
            let Args { seed, jobs, .. } = *args;
            let policies = args
                .contest
                .policies(|name| PolicySettings { name, ..PolicySettings::default() })?;
            let pacing = args.tick.unwrap_or(Pacing::Events);
            let summaries = checked(synthetic::Workload::new(seed, jobs).run(&policies, pacing))?;
            let jobs = count(jobs, "made-up job");
            let about = format!(
                "Simulated: {jobs} (seed {seed}) on {NODES} nodes of {GPUS_PER_NODE} GPUs."
            );
            (about, summaries)
        }
    };
    args.contest.show(&about, &summaries)
}
