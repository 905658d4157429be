//! `godwit sim`: the flags and output that its commands share.

mod compare;
mod history;
mod pack;
mod pollux;
mod spot;

use std::fs;
use std::path::PathBuf;
use std::process::{ExitCode, Termination};

use anyhow::Result;
use godwit_events::policy::{PolicyName, PolicySettings};
use godwit_events::units::Span;
use godwit_simulator::mix::Comparison;
use godwit_simulator::{Figures, Pacing, Summary, report};

use crate::failure::usage;
use crate::job_flags::key_and_value;
use crate::show::Format;
use crate::show::table::{Table, cell};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Set Godwit beside simpler ways to share a cluster, and its policies side by side
    Compare(compare::Args),
    /// Replay this cluster's past under other policies
    History(history::Args),
    /// Fill a cluster with Alibaba's requests, and see how much of it a placement rule allocates
    Pack(pack::Args),
    /// Run one policy on the workloads of the Pollux paper
    Pollux(pollux::Args),
    /// Measure the GPU-time wasted on spot machines, beside a Voda-like baseline
    Spot(spot::Args),
}

pub(super) fn execute(command: Command) -> Result<ExitCode> {
    let ending = match command {
        Command::Compare(args) => compare::execute(&args),
        Command::History(args) => return super::online(history::execute(args)),
        Command::Pack(args) => pack::execute(&args),
        Command::Pollux(args) => pollux::execute(&args),
        Command::Spot(args) => spot::execute(&args),
    };
    ending.map(Termination::report)
}

#[derive(clap::Args)]
struct Overrides {
    /// Change a setting, as `godwit policy set` does; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

impl Overrides {
    fn on(&self, mut settings: PolicySettings) -> Result<PolicySettings> {
        self.set.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        Ok(settings)
    }
}

/// `0.9` or `90%`.
fn ratio(text: &str) -> Option<f64> {
    match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        None => text.trim().parse().ok(),
    }
}

fn pacing(text: &str) -> Result<Pacing, String> {
    match text.parse::<Span>().map_err(|error| error.to_string())? {
        Span(1..1000) => Err("write at least 1s, or 0 for no ticks".into()),
        tick => Ok(tick.into()),
    }
}

/// For the commands that set several policies side by side.
#[derive(clap::Args)]
struct Contest {
    /// A policy to run; may be repeated [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    policy: Vec<PolicyName>,
    #[command(flatten)]
    overrides: Overrides,
    /// Also write a report with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the bar chart of mean completion times
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Contest {
    fn policies(&self, base: impl Fn(PolicyName) -> PolicySettings) -> Result<Vec<PolicySettings>> {
        let names = if self.policy.is_empty() { PolicyName::ALL } else { &self.policy };
        names.iter().map(|name| self.overrides.on(base(*name))).collect()
    }

    fn show(&self, about: &str, summaries: &[Summary]) -> Result<()> {
        let printed = self.format.print(summaries, |_| describe_policies(about, summaries));
        self.write_files(about, summaries, None).and(printed)
    }

    fn write_files(
        &self,
        about: &str,
        summaries: &[Summary],
        tenants: Option<&Comparison>,
    ) -> Result<()> {
        let files = [
            self.html.as_ref().map(|path| (path, report::html(about, summaries, tenants))),
            self.svg.as_ref().map(|path| (path, report::jct_bars(summaries))),
        ];
        for (path, text) in files.into_iter().flatten() {
            let refusal = |why| usage(format!("cannot write {}: {why}", path.display()));
            fs::write(path, text).map_err(refusal)?;
        }
        Ok(())
    }
}

fn describe_policies(about: &str, summaries: &[Summary]) -> String {
    let rows = summaries.iter().map(|summary| (summary.policy.as_str(), &summary.figures));
    format!("{about}\n\n{}", table("POLICY", rows))
}

fn table<'a>(title: &str, rows: impl Iterator<Item = (&'a str, &'a Figures)>) -> String {
    let row = |(name, figures): (&str, _)| {
        let [mean, p99, makespan, restarts, slowdown, wasted] = report::row(figures);
        [name.into(), mean, p99, makespan, restarts, slowdown, wasted].map(cell)
    };
    let heading =
        [title, "MEAN-JCT", "P99-JCT", "MAKESPAN", "RESTARTS/JOB", "WORST-SLOWDOWN", "WASTED"];
    Table::new(heading).with(rows.map(row)).to_string()
}

/// A simulation has nothing to fail on but what it was given.
fn checked<T>(result: Result<T, godwit_simulator::Error>) -> Result<T> {
    result.map_err(usage)
}
