//! `godwit sim pollux`.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::policy::PolicyName;
use godwit_simulator::pollux::{self, Workload};
use godwit_simulator::{Pacing, Summary};

use super::{Overrides, checked, pacing, table};
use crate::show::Format;

#[derive(clap::Args)]
#[command(after_help = "\
The files are in the simulator folder of github.com/petuum/adaptdl, on the branch osdi21-artifact.
A job's completion time (JCT) runs from its submission. Its slowdown is that over its time alone at
its submitted size.

Examples:
  godwit sim pollux --profiles traces --batch adaptive workloads/*.csv
  godwit sim pollux --profiles traces --policy tiresias workloads/workload-6.csv --json")]
pub(in crate::commands) struct Args {
    #[command(flatten)]
    benchmark: Benchmark,
    /// Time between the scheduler's decisions; with 0 it acts at once, as a live cluster does
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = pacing)]
    tick: Pacing,
    #[command(flatten)]
    format: Format,
}

/// One policy on some of Pollux's workloads.
#[derive(clap::Args)]
pub(super) struct Benchmark {
    /// Workload files
    #[arg(required = true, value_name = "WORKLOAD.csv")]
    workloads: Vec<PathBuf>,
    /// Pollux's traces folder, with the measurements of each application
    #[arg(long, value_name = "DIR")]
    profiles: PathBuf,
    /// One of those that `godwit policy ls` shows
    #[arg(long, value_name = "NAME", default_value = "goodput")]
    pub(super) policy: PolicyName,
    /// Whose batch size jobs use
    #[arg(long, value_enum, ignore_case = true, default_value = "fixed")]
    batch: Batch,
    #[command(flatten)]
    pub(super) overrides: Overrides,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Batch {
    /// The workload file's
    Fixed,
    /// The best for the job's GPUs and epoch
    Adaptive,
}

impl From<Batch> for pollux::Batch {
    fn from(batch: Batch) -> Self {
        match batch {
            Batch::Fixed => Self::Fixed,
            Batch::Adaptive => Self::Adaptive,
        }
    }
}

impl Benchmark {
    pub(super) fn read(&self) -> Result<Vec<Workload>> {
        checked(pollux::read(&self.profiles, &self.workloads, self.batch.into()))
    }
}

pub(super) fn execute(Args { benchmark, tick, format }: &Args) -> Result<()> {
    let policy = benchmark.overrides.on(pollux::settings(benchmark.policy))?;
    format.print(&checked(pollux::run(&benchmark.read()?, &policy, *tick))?, describe)
}

fn describe(summary: &Summary) -> String {
    let each = summary.workloads.iter().map(|one| (one.name.as_str(), &one.figures));
    let all = (summary.workloads.len() > 1).then_some(("all", &summary.figures));
    let Summary { policy, figures, .. } = summary;
    let table = table("WORKLOAD", each.chain(all));
    format!("{table}\nThe mean completion time under {policy} is {:.0} s.\n", figures.mean_jct_s)
}
