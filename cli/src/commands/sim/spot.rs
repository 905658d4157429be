//! `godwit sim spot`.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::policy::PolicySettings;
use godwit_events::units::Span;
use godwit_simulator::spot::{self, Comparison, Terms, Trace};
use godwit_simulator::{Figures, Summary, report};

use super::checked;
use super::pollux::Benchmark;
use crate::show::Format;
use crate::show::table::{Table, cell};

#[derive(clap::Args)]
#[command(after_help = "\
The trace is traces/p3-trace.csv in github.com/uclasystem/bamboo. Each of its machines becomes a node
of 4 GPUs, and it repeats until the jobs are done. The baseline hears no notice, and resumes from a
job's last epoch.

Example:
  godwit sim spot --profiles traces --trace p3-trace.csv --notice 30s workloads/*.csv")]
pub(in crate::commands) struct Args {
    #[command(flatten)]
    benchmark: Benchmark,
    /// Machines coming and going: lines of milliseconds, add or remove, and a name
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// The provider's warning; with 0, a loss is found when the node's lease runs out
    #[arg(long, value_name = "TIME", default_value = "120s")]
    notice: Span,
    /// How long the baseline's jobs pause to resize without saving
    #[arg(long, value_name = "TIME", default_value = "30s")]
    live_resize: Span,
    #[command(flatten)]
    format: Format,
}

pub(super) fn execute(args: &Args) -> Result<()> {
    let Args { benchmark, .. } = args;
    let defaults = PolicySettings { name: benchmark.policy, ..PolicySettings::default() };
    let policy = benchmark.overrides.on(defaults)?;
    let (workloads, trace) = (benchmark.read()?, checked(Trace::read(&args.trace))?);
    let terms = Terms { notice: args.notice, live_resize: args.live_resize };
    let comparison = checked(spot::run(&workloads, &trace, &policy, terms))?;
    args.format.print(&comparison, describe)
}

fn describe(Comparison { godwit, baseline, notice_s, waste_ratio, .. }: &Comparison) -> String {
    let hours = |gpu_s: f64| format!("{:.1}", gpu_s / 3600.0);
    let row = |Summary { policy, figures, .. }: &Summary| {
        let Figures { wasted_gpu_s, gpu_time: spent, .. } = *figures;
        let [mean_jct, ..] = report::row(figures);
        [
            policy.clone(),
            mean_jct,
            hours(spent.useful_gpu_s),
            hours(wasted_gpu_s),
            hours(spent.redone_gpu_s),
            hours(spent.saving_gpu_s),
            hours(spent.restarting_gpu_s),
            hours(spent.stalled_gpu_s),
        ]
        .map(cell)
    };
    let heading =
        ["POLICY", "MEAN-JCT", "USEFUL", "WASTED", "REDONE", "SAVING", "RESTARTING", "STALLED"];
    format!(
        "{}\nThese are GPU-hours for each workload; the last four add up to the waste.\n\
         With {notice_s} s of notice, {} wastes {:.0}% of what the baseline does.\n",
        Table::new(heading).with([godwit, baseline].map(row)),
        godwit.policy,
        100.0 * waste_ratio
    )
}
