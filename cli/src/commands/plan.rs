//! `godwit plan`: a submission that is only imagined.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::Timestamp;
use godwit_events::api::{Displaced, Forecast, Plan};
use godwit_events::spec::JobSpec;

use super::{Common, submit};
use crate::job_flags::JobFlags;
use crate::show::table::{Cell, Table, cell, maybe};
use crate::show::{jobs, text};

#[derive(clap::Args)]
#[command(after_help = "\
Nothing is submitted or uploaded. For an array, the answer is about its first task.

Examples:
  godwit plan job.yaml
  godwit plan job.yaml --gpus 16 --priority 10
  godwit plan job.yaml --json | jq .starts_now")]
pub(super) struct Args {
    /// A job file, YAML or JSON; - is standard input
    file: PathBuf,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let job = submit::read(&args.file, &args.job)?;
    let request = Plan { spec: serde_json::to_value(&job.spec)? };
    let forecast = args.common.connect().await?.call(&request).await?;
    args.common.format.print(&forecast, |forecast| describe(forecast, &job.spec, text::now()))
}

fn describe(forecast: &Forecast, spec: &JobSpec, now: Timestamp) -> String {
    let place = jobs::shares_for(spec, &forecast.shares);
    if forecast.starts_now {
        return format!("It would start now, with {place}.\n");
    }
    let when = forecast.expected_at.map(|at| format!(" within {}", at.since(now).rounded()));
    if !forecast.displaces.is_empty() {
        let rows = forecast.displaces.iter().map(displaced_row);
        let table = Table::new(["ID", "NAME", "WOULD BE", "GPU-TIME LOST"]).with(rows);
        let (when, others) =
            (when.unwrap_or_default(), text::count(forecast.displaces.len(), "job"));
        return format!("It would start{when}, with {place}, by displacing {others}.\n\n{table}");
    }
    let verdict = match when {
        Some(when) if !place.is_empty() => {
            format!("It would wait, and start{when} with {place}.\n")
        }
        _ => "It would wait.\n".into(),
    };
    let reasons = forecast.why.iter().flat_map(|why| &why.lines);
    verdict + &reasons.map(|line| text::printable(line) + "\n").collect::<String>()
}

fn displaced_row(job: &Displaced) -> [Cell; 4] {
    let fate = match (job.gpus_before, job.gpus_after) {
        // It may have had only a part of its one card.
        (1, 0) => "preempted".into(),
        (before, 0) => format!("preempted from {}", text::count(before, "GPU")),
        (before, after) if before == after => "moved".into(),
        (before, after) => format!("resized from {before} to {}", text::count(after, "GPU")),
    };
    [cell(job.id), maybe(job.name.as_ref()), cell(fate), cell(text::seconds(job.cost_gpu_s))]
}
