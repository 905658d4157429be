//! `godwit top`.

use std::time::Duration;

use anyhow::Result;
use console::{Style, Term};
use godwit_events::api::{JobLoad, ReadTop};
use godwit_events::units::GpuAmount;

use super::Common;
use super::usage::spans_tenants;
use crate::cluster::Cluster;
use crate::show::table::{Cell, Table, cell, maybe};
use crate::show::{self, jobs, text};

const REFRESH: Duration = Duration::from_secs(2);
/// Moves the cursor home and erases the screen.
const CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
#[command(after_help = "\
BUSY is the part of the time in which the job had a kernel running, and MEAN is that over the last
few minutes. MEMORY is what it uses on its fullest GPU, out of what it may. ? means not measured.
A job is called idle or oversized only after 5 minutes, and those come first. An admin sees every
tenant, unless --tenant names one.

Examples:
  godwit top
  godwit top --watch
  godwit top --json | jq '.[] | select(.finding.kind == \"idle\") | .id'")]
pub(super) struct Args {
    /// Refresh every 2 seconds; with --json, print an array to a line
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(Args { watch, common }: Args) -> Result<()> {
    let (cluster, all_tenants) = (common.connect().await?, spans_tenants(&common)?);
    if !watch {
        return common.format.print(&look(&cluster, all_tenants).await?[..], describe);
    }
    show::while_read(async {
        loop {
            let loads = look(&cluster, all_tenants).await?;
            show::print(match common.format.json {
                true => serde_json::to_string(&loads)? + "\n",
                false => frame(&describe(&loads)),
            })?;
            tokio::time::sleep(REFRESH).await;
        }
    })
    .await
}

/// Those with most to spare first, and then by id.
async fn look(cluster: &Cluster, all_tenants: bool) -> Result<Vec<JobLoad>> {
    let (mut request, mut loads) = (ReadTop { all_tenants, after: None }, Vec::new());
    loop {
        let page = cluster.call(&request).await?;
        loads.extend(page.jobs);
        request.after = page.next;
        if page.next.is_none() {
            loads.sort_by_key(|job| std::cmp::Reverse(spare(job)));
            return Ok(loads);
        }
    }
}

fn spare(job: &JobLoad) -> u64 {
    job.finding.as_ref().map_or(0, |finding| finding.spare_gpus.0)
}

/// On a terminal it replaces the last one, and is cut to fit.
fn frame(snapshot: &str) -> String {
    let Some((rows, _)) = Term::stdout().size_checked() else { return format!("{snapshot}\n") };
    let lines = snapshot.split_inclusive('\n').take(usize::from(rows).saturating_sub(1));
    [CLEAR].into_iter().chain(lines).collect()
}

fn describe(loads: &[JobLoad]) -> String {
    if loads.is_empty() {
        return "No job holds a GPU.\n".into();
    }
    let held = GpuAmount(loads.iter().map(|job| job.gpus.0).sum());
    let mut summary =
        format!("{} on {}", text::count(loads.len(), "job"), text::count(held, "GPU"));
    match GpuAmount(loads.iter().map(spare).sum()) {
        GpuAmount(0) => {}
        spare => summary += &format!(", of which {spare} could be freed"),
    }
    if loads.iter().any(|job| job.simulated) {
        summary += ". Figures from simulated GPUs are simulated too";
    }
    // One tenant tells the reader nothing.
    let with_tenant = loads.iter().any(|job| job.tenant != loads[0].tenant);
    let heading =
        ["ID", "NAME", "TENANT", "GPUS", "SHARE", "BUSY", "MEAN", "MEMORY", "PEAK", "FINDING"];
    let table = Table::new(heading).with(loads.iter().map(|job| row(job, with_tenant)));
    format!("{summary}.\n\n{table}")
}

fn row(job: &JobLoad, with_tenant: bool) -> [Cell; 10] {
    let measured = |value: Option<String>| value.unwrap_or_else(|| "?".into());
    let percent = |value: Option<u8>| cell(measured(value.map(|percent| format!("{percent}%"))));
    let [used, peak] =
        [job.memory_used, job.peak_memory_used].map(|size| measured(size.map(|s| s.to_string())));
    let is_part = job.mig.is_some() || job.gpus < GpuAmount::whole(1);
    [
        cell(jobs::reference_to(job.id, job.task)),
        cell(&job.name),
        maybe(with_tenant.then_some(&job.tenant)),
        job.mig.as_ref().map_or_else(|| cell(job.gpus), cell),
        maybe(job.isolation.filter(|_| is_part)),
        percent(job.busy_percent),
        percent(job.mean_busy_percent),
        cell(format!("{used}/{}", job.gpu_memory)),
        cell(peak),
        maybe(job.finding.as_ref().map(|finding| &finding.message)).styled(Style::new().yellow()),
    ]
}
