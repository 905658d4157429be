//! `godwit sim compare`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use godwit_events::policy::PolicySettings;
use godwit_events::units::Span;
use godwit_simulator::mix::{Comparison, Mix, Row};
use godwit_simulator::synthetic::{self, GPUS_PER_NODE, NODES};
use godwit_simulator::{Pacing, Summary, pollux, report};
use serde::Serialize;

use super::pollux::Batch;
use super::{Contest, checked, describe_policies, pacing, ratio};
use crate::show::table::{Table, cell};
use crate::show::text::count;

const POLLUX_TICK: Pacing = Pacing::Ticks(Span::from_secs(60));
const MIX_JOBS: u32 = 300;
const POLICY_JOBS: u32 = 120;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("public").requires("files")))]
#[command(after_help = "\
With no files it makes two comparisons. On a mix of tenants, Godwit stands beside static partitioning,
round-robin and exclusive first-come-first-served; it runs the first --policy there. On one tenant's
elastic jobs, its policies stand side by side. Gavel's traces give only the first comparison, and
Pollux's workloads only the second.

A job's completion time (JCT) runs from its submission. Its slowdown is that over its time alone at
its submitted size. Waste is GPU-time spent starting, saving or on work that was lost.

Examples:
  godwit sim compare --html report.html
  godwit sim compare --seed 7 --load 1.1 --policy goodput,afs-l
  godwit sim compare --throughputs simulation_throughputs.json traces/msr/seed=0/*.trace
  godwit sim compare --profiles traces workloads/*.csv")]
pub(in crate::commands) struct Args {
    /// Gavel's traces, one for each tenant, or Pollux's workload files
    #[arg(value_name = "FILE", requires = "public")]
    files: Vec<PathBuf>,
    /// Gavel's simulation_throughputs.json
    #[arg(long, value_name = "FILE", group = "public")]
    #[arg(conflicts_with_all = ["tick", "html", "svg", "batch"])]
    throughputs: Option<PathBuf>,
    /// Pollux's traces folder
    #[arg(long, value_name = "DIR", group = "public")]
    profiles: Option<PathBuf>,
    /// Whose batch size Pollux's jobs use
    #[arg(long, value_enum, ignore_case = true, default_value = "fixed", requires = "profiles")]
    batch: Batch,
    /// Draws the built-in workloads
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "public")]
    seed: u64,
    /// How many jobs each built-in workload has [default: 300 for tenants, 120 for policies]
    #[arg(long, value_name = "N", conflicts_with = "public")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    jobs: Option<u32>,
    /// The part of the cluster that the tenants' jobs ask for
    #[arg(long, value_name = "RATIO", default_value = "0.9", value_parser = load)]
    #[arg(conflicts_with = "profiles")]
    load: f64,
    /// Time between the policies' decisions; with 0 they act at once [default: 0; for Pollux, 60s]
    #[arg(long, value_name = "TIME", value_parser = pacing)]
    tick: Option<Pacing>,
    #[command(flatten)]
    contest: Contest,
}

#[derive(Serialize)]
struct Results<'a> {
    sharing: Option<&'a Comparison>,
    policies: &'a [Summary],
}

pub(super) fn execute(args: &Args) -> Result<()> {
    let Args { files, seed, jobs, load, contest, .. } = args;
    let (mix, policies) = match (&args.throughputs, &args.profiles) {
        (Some(throughputs), _) => (Some(checked(Mix::gavel(throughputs, files, *load))?), None),
        (None, Some(profiles)) => (None, Some(on_pollux(args, profiles)?)),
        (None, None) => {
            (Some(Mix::built_in(*seed, jobs.unwrap_or(MIX_JOBS), *load)), Some(on_built_in(args)?))
        }
    };
    let compare = |mix: Mix| checked(mix.compare(&contest.policies(|name| mix.settings(name))?[0]));
    let sharing = mix.map(compare).transpose()?;
    let (sharing, policies) = (sharing.as_ref(), policies.as_ref());

    let results = Results { sharing, policies: policies.map_or(&[], |(_, summaries)| summaries) };
    let printed = contest.format.print(&results, |_| {
        let policies = policies.map(|(about, summaries)| describe_policies(about, summaries));
        Vec::from_iter(sharing.map(describe_sharing).into_iter().chain(policies)).join("\n")
    });
    let write =
        |(about, summaries): &(String, Vec<_>)| contest.write_files(about, summaries, sharing);
    policies.map_or(Ok(()), write).and(printed)
}

/// What the policies ran on, in words, and how each did.
fn on_pollux(args: &Args, profiles: &Path) -> Result<(String, Vec<Summary>)> {
    let workloads = checked(pollux::read(profiles, &args.files, args.batch.into()))?;
    let run = |policy| pollux::run(&workloads, policy, args.tick.unwrap_or(POLLUX_TICK));
    let summaries = checked(args.contest.policies(pollux::settings)?.iter().map(run).collect())?;
    let batch = if matches!(args.batch, Batch::Fixed) { "fixed" } else { "adaptive" };
    let files = count(workloads.len(), "Pollux workload");
    Ok((format!("Simulated: {files}, with {batch} batch sizes."), summaries))
}

fn on_built_in(args: &Args) -> Result<(String, Vec<Summary>)> {
    let (seed, jobs) = (args.seed, args.jobs.unwrap_or(POLICY_JOBS));
    let policies = args.contest.policies(|name| PolicySettings { name, ..Default::default() })?;
    let pacing = args.tick.unwrap_or(Pacing::Events);
    let summaries = checked(synthetic::Workload::new(seed, jobs).run(&policies, pacing))?;
    let jobs = count(jobs, "made-up job");
    let about =
        format!("Simulated: {jobs} (seed {seed}) on {NODES} nodes of {GPUS_PER_NODE} GPUs.");
    Ok((about, summaries))
}

fn describe_sharing(comparison: &Comparison) -> String {
    let beside = |first: &str, others: [String; 9]| -> [String; 10] {
        std::array::from_fn(|place| if place == 0 { first } else { &others[place - 1] }.into())
    };
    let titles = report::MIX_COLUMNS.map(|title| title.to_uppercase().replace(' ', "-"));
    let heading = beside("SCHEDULER", titles);
    let row = |row: &Row| beside(row.scheduler, report::mix_row(row)).map(cell);
    let table = Table::new(heading.each_ref().map(String::as_str));
    let table = table.with(comparison.rows.iter().map(row));
    format!("{}\n\n{table}\n{}\n", report::about_mix(comparison), report::MIX_LEGEND)
}

fn load(text: &str) -> Result<f64, &'static str> {
    let load = ratio(text).filter(|load| (0.1..=4.0).contains(load));
    load.ok_or("write a ratio from 0.1 to 4, such as 0.9 or 90%")
}
