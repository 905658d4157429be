//! `godwit sim pack`.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::policy::PlacementRule;
use godwit_simulator::pack::{self, LOADS, Report, SEEDS, Trace};

use super::{checked, ratio};
use crate::show::table::{Table, cell, maybe};
use crate::show::text::count;
use crate::show::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "\
The files are in the data/csv folder of github.com/hkust-adsl/kubernetes-scheduler-simulator.
Pods arrive in random order and never leave. One that does not start at once is dropped.

Examples:
  godwit sim pack --nodes openb_node_list_gpu_node.csv --pods openb_pod_list_default.csv
  godwit sim pack --nodes nodes.csv --pods pods.csv --placement fgd --load 1.0 --json")]
pub(in crate::commands) struct Args {
    /// Nodes: cpu_milli, memory_mib, gpu and, optionally, model
    #[arg(long, value_name = "CSV")]
    nodes: PathBuf,
    /// Pods: cpu_milli, memory_mib, num_gpu, gpu_milli and, optionally, gpu_spec
    #[arg(long, value_name = "CSV")]
    pods: PathBuf,
    /// The placement rule [default: all three, or adaptive with --json]
    #[arg(long, value_name = "NAME", value_enum, ignore_case = true)]
    placement: Option<Placement>,
    /// What the pods ask for in all, as a multiple of the cluster's GPUs
    #[arg(long, value_name = "RATIO", default_value = "1.3", value_parser = load)]
    #[arg(allow_negative_numbers = true)]
    load: f64,
    /// How many random orders to average over
    #[arg(long, value_name = "N", default_value = "10", value_parser = seeds)]
    #[arg(allow_negative_numbers = true)]
    seeds: u32,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Placement {
    /// Learns the mix of requests, and loses the least room that those could use
    Adaptive,
    /// The node with the least CPU and GPU left
    #[value(aliases = ["bestfit", "best_fit"])]
    BestFit,
    /// Fragmentation gradient descent (Weng et al., ATC 2023)
    Fgd,
}

impl From<Placement> for PlacementRule {
    fn from(placement: Placement) -> Self {
        match placement {
            Placement::Adaptive => Self::Adaptive,
            Placement::BestFit => Self::BestFit,
            Placement::Fgd => Self::Fgd,
        }
    }
}

fn load(text: &str) -> Result<f64, String> {
    ratio(text).filter(|load| LOADS.contains(load)).ok_or_else(|| {
        let (least, most) = LOADS.into_inner();
        format!("write a number from {least} to {most}, such as 1.3, or a percentage, such as 130%")
    })
}

fn seeds(text: &str) -> Result<u32, String> {
    let seeds = text.trim().parse().ok().filter(|seeds| SEEDS.contains(seeds));
    seeds.ok_or_else(|| format!("write how many, from {} to {}", SEEDS.start(), SEEDS.end()))
}

pub(super) fn execute(args: &Args) -> Result<()> {
    let trace = checked(Trace::read(&args.nodes, &args.pods))?;
    let placements = match args.placement {
        Some(placement) => vec![placement],
        None if args.format.json => vec![Placement::Adaptive],
        None => vec![Placement::Adaptive, Placement::Fgd, Placement::BestFit],
    };
    let run = |rule: Placement| checked(pack::run(&trace, rule.into(), args.load, args.seeds));
    let reports = placements.into_iter().map(run).collect::<Result<Vec<_>>>()?;
    let Report { pods, pods_that_fit_no_node: misfits, .. } = reports[0];
    if misfits > 0 {
        let pods = count(pods, "pod");
        show::warning(&format!("{misfits} of {pods} would fit no node, even if it were empty"));
    }
    args.format.print(&reports[0], |_| describe(&reports))
}

fn describe(reports: &[Report]) -> String {
    let percent = |percent: f64| format!("{percent:.2}%");
    let row = |report: &Report| {
        let name = serde_json::json!(report.placement);
        [
            maybe(name.as_str()),
            cell(percent(report.allocated_percent)),
            maybe(report.allocated_percent_sd.map(|sd| format!("{sd:.2}"))),
            maybe(report.allocated_percent_at_100.map(percent)),
            cell(percent(report.idle_gpus_percent)),
            cell(percent(report.cpu_allocated_percent)),
            cell(percent(report.memory_allocated_percent)),
        ]
    };
    let heading = ["PLACEMENT", "ALLOCATED", "SD", "AT-100%-LOAD", "IDLE-GPUS", "CPUS", "MEMORY"];
    let Report { nodes, gpus, pods, load, seeds, .. } = &reports[0];
    format!(
        "{} on {}, offered {}% of that from a list of {}; the mean of {}.\n\n{}",
        count(gpus, "GPU"),
        count(nodes, "node"),
        (load * 1e4).round() / 100.0,
        count(pods, "pod"),
        count(seeds.len(), "seed"),
        Table::new(heading).with(reports.iter().map(row)),
    )
}
