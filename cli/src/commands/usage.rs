//! `godwit usage`.

use std::collections::BTreeMap;

use anyhow::Result;
use godwit_events::Timestamp;
use godwit_events::api::{ReadUsage, Usage, UsageBy, UsageKey, UsageRow};

use super::Common;
use super::replay::past_time;
use crate::cluster::Cluster;
use crate::failure::usage;
use crate::show::table::{Cell, Table, cell, maybe};
use crate::show::{self, text};

#[derive(clap::Args)]
#[command(after_help = "\
GPU-HOURS is the time for which GPUs were held, busy or not. DISCARDED is the part of that whose
work was lost to an interruption; fair share does not charge it. An admin sees every tenant, unless
--tenant names one. A time with no offset is local.

Examples:
  godwit usage
  godwit usage --since 24h --by job
  godwit usage --since 2030-01-01 --until 2030-02-01 --csv > january.csv")]
pub(super) struct Args {
    /// How long ago, a date or a time
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = past_time)]
    since: Timestamp,
    /// Likewise; a date means its start [default: now]
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    until: Option<Timestamp>,
    /// A row for each tenant, job or model
    #[arg(long, value_name = "WHAT", default_value = "tenant", value_parser = grouping)]
    by: UsageBy,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(Args { since, until, by, csv, common }: Args) -> Result<()> {
    if until.unwrap_or_else(text::now) < since {
        let end = if until.is_some() { "after --until" } else { "in the future" };
        return Err(usage(format!("--since is {end}; give an earlier time")));
    }
    let all_tenants = spans_tenants(&common)?;
    let mut request = ReadUsage { since, until, by, all_tenants, after: None };
    let rows = add_up(&common.connect().await?, &mut request).await?;
    if csv {
        return show::csv::print([csv_heading(by)].into_iter().chain(rows.iter().map(csv_row)));
    }
    if !common.format.json {
        let [since, until] = [since, request.until.unwrap_or(since)].map(to_the_second);
        let verdict = if rows.is_empty() { "no job held a GPU" } else { "usage" };
        show::remark(format!("{verdict} from {since} to {until}"));
    }
    common.format.print(&rows[..], table)
}

/// An admin is shown every tenant, unless it names one.
pub(super) fn spans_tenants(common: &Common) -> Result<bool> {
    Ok(!common.cluster.names_tenant() && common.cluster.resolve()?.admin.is_some())
}

/// The largest first. It leaves the end of the window in `request`.
async fn add_up(cluster: &Cluster, request: &mut ReadUsage) -> Result<Vec<UsageRow>> {
    let mut sums = BTreeMap::<UsageKey, Usage>::new();
    loop {
        let page = cluster.call(request).await?;
        for row in page.rows {
            *sums.entry(row.key).or_default() += row.usage;
        }
        // The leader's clock may be behind this one, and so end the window before its start.
        (request.until, request.after) = (Some(page.until.max(request.since)), page.next);
        if page.next.is_none() {
            let mut rows =
                Vec::from_iter(sums.into_iter().map(|(key, usage)| UsageRow { key, usage }));
            rows.sort_by(|a, b| b.usage.gpu_hours.total_cmp(&a.usage.gpu_hours));
            return Ok(rows);
        }
    }
}

fn table(rows: &[UsageRow]) -> String {
    let Some(first) = rows.first() else { return String::new() };
    let line = |[job, name, tenant, model]: [Cell; 4], usage: Usage| {
        let jobs = maybe(first.key.job.is_none().then_some(usage.jobs));
        let [held, discarded] = [usage.gpu_hours, usage.discarded_gpu_hours].map(hours);
        [job, name, tenant, model, jobs, held, discarded]
    };
    let mut table =
        Table::new(["JOB", "NAME", "TENANT", "MODEL", "JOBS", "GPU-HOURS", "DISCARDED"])
            .with(rows.iter().map(|row| line(labels(&row.key).map(maybe), row.usage)))
            .to_string();
    if rows.len() > 1 {
        let mut total = Usage::default();
        rows.iter().for_each(|row| total += row.usage);
        let Usage { gpu_hours, discarded_gpu_hours, .. } = total;
        table +=
            &format!("\n{gpu_hours:.3} GPU-hours in all, {discarded_gpu_hours:.3} discarded\n");
    }
    table
}

fn hours(hours: f64) -> Cell {
    cell(if hours > 0.0 && hours < 0.0005 { "<0.001".into() } else { format!("{hours:.3}") })
}

fn labels(UsageKey { job, name, tenant, model }: &UsageKey) -> [Option<String>; 4] {
    let tenant = tenant.as_ref().map(ToString::to_string);
    [job.map(|job| job.to_string()), name.clone(), tenant, model.clone()]
}

fn csv_heading(by: UsageBy) -> Vec<String> {
    let labels: &[&str] = match by {
        UsageBy::Tenant => &["tenant"],
        UsageBy::Job => &["job", "name", "tenant"],
        UsageBy::Model => &["model"],
    };
    [labels, &["jobs", "gpu_hours", "discarded_gpu_hours"]]
        .concat()
        .into_iter()
        .map(Into::into)
        .collect()
}

fn csv_row(UsageRow { key, usage }: &UsageRow) -> Vec<String> {
    let hours = [usage.gpu_hours, usage.discarded_gpu_hours].map(|hours| format!("{hours:.6}"));
    labels(key).into_iter().flatten().chain([usage.jobs.to_string()]).chain(hours).collect()
}

fn to_the_second(time: Timestamp) -> String {
    text::local(time).split('.').next().unwrap_or_default().into()
}

fn grouping(text: &str) -> Result<UsageBy, &'static str> {
    match text.trim().to_lowercase().trim_end_matches('s') {
        "tenant" => Ok(UsageBy::Tenant),
        "job" => Ok(UsageBy::Job),
        "model" => Ok(UsageBy::Model),
        _ => Err("write tenant, job or model"),
    }
}
