//! `godwit checkpoints`.

use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result, bail};
use godwit_artifacts::{CheckpointSource, StoreError};
use godwit_events::api::{CheckpointRef, CheckpointView, ListCheckpoints, ReadCheckpoint};
use godwit_events::{Checkpoint, JobId, Origin, Rank};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::sync::watch;

use super::Common;
use crate::cluster::Cluster;
use crate::daemon::StopSignals;
use crate::failure::usage;
use crate::show::table::{Table, cell, maybe};
use crate::show::{self, jobs, progress, text};

#[derive(clap::Args)]
#[command(after_help = "\
A download is checked against its checksums, and appears only when it is whole.

Examples:
  godwit checkpoints 12
  godwit checkpoints 12 --download model            the newest, as the new folder model
  godwit checkpoints 12@step-4000 --download older")]
pub(super) struct Args {
    /// A job's id or name, and after an @ one checkpoint's id or entry
    #[arg(value_name = "JOB[@CHECKPOINT]")]
    job: CheckpointRef,
    /// Copy the checkpoint, by default the newest, into this new folder
    #[arg(long, value_name = "DIR")]
    download: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    view: CheckpointView,
    /// Set on the one that the job was submitted to resume from.
    origin: Option<Origin>,
}

impl Listed {
    fn of(checkpoint: &Checkpoint, lost: &[String]) -> Self {
        let Checkpoint { id, entry, step, taken_at, origin, stores, .. } = checkpoint.clone();
        let size = checkpoint.size();
        let lost_stores = stores.iter().filter(|store| lost.contains(store)).cloned().collect();
        Self {
            view: CheckpointView { id, entry, step, size, taken_at, stores, lost_stores },
            origin,
        }
    }
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let (cluster, format) = (args.common.connect().await?, args.common.format);
    let kept = cluster.call(&ListCheckpoints { job: args.job.job }).await?;
    let describe = |checkpoint: &Checkpoint| Listed::of(checkpoint, &kept.lost_stores);
    let named = args.job.checkpoint.as_deref();
    if let Some(dest) = &args.download {
        let checkpoint = kept.find(named).map_err(usage)?;
        download(&cluster, kept.job, checkpoint, dest).await?;
        return format.print(&describe(checkpoint), |Listed { view, .. }| {
            let line = format!("saved {} ({}) as {}", view.entry, view.size, dest.display());
            text::printable(&line) + "\n"
        });
    }
    let listed: Vec<Listed> = match named {
        Some(_) => vec![describe(kept.find(named).map_err(usage)?)],
        None => kept.checkpoints.iter().map(describe).collect(),
    };
    if listed.is_empty() && !format.json {
        show::remark(format!("job {} has no checkpoint", kept.job));
        return Ok(());
    }
    format.print(listed.as_slice(), table)
}

fn table(listed: &[Listed]) -> String {
    let now = text::now();
    let rows = listed.iter().map(|Listed { view, origin }| {
        [
            cell(view.id),
            maybe(view.step),
            cell(view.size),
            cell(text::relative(view.taken_at, now)),
            maybe(origin.map(|origin| format!("{}@{}", origin.job, origin.id))),
            jobs::stores(view),
            cell(&view.entry),
        ]
    });
    Table::new(["CHECKPOINT", "STEP", "SIZE", "TAKEN", "FROM", "STORES", "ENTRY"])
        .with(rows)
        .to_string()
}

async fn download(cluster: &Cluster, job: JobId, kept: &Checkpoint, dest: &Path) -> Result<()> {
    let bar = progress::spinner(text::printable(&kept.entry));
    progress::set_total_bytes(&bar, kept.size().0);
    let origin = kept.origin.unwrap_or(Origin { job, id: kept.id });
    let source =
        Relayed { cluster, origin, epoch: kept.epoch, bar, stop: watch::Sender::new(false) };
    let mut signals = StopSignals::listen()?;
    let mut downloading = pin!(godwit_artifacts::download(&source, kept, dest));
    let downloaded = tokio::select! {
        downloaded = &mut downloading => downloaded,
        // A download that fails removes its half-built folder.
        _ = signals.next() => {
            source.stop.send_replace(true);
            downloading.await
        }
    };
    let downloaded = downloaded.map_err(|error| match error.downcast() {
        Ok(StoreError::Refused(why)) => usage(why),
        Ok(other) => other.into(),
        Err(error) => error,
    });
    downloaded.with_context(|| format!("cannot download checkpoint {} of job {job}", kept.id))
}

/// A checkpoint's objects, by way of the leader.
struct Relayed<'a> {
    cluster: &'a Cluster,
    origin: Origin,
    epoch: u32,
    bar: ProgressBar,
    stop: watch::Sender<bool>,
}

impl CheckpointSource for Relayed<'_> {
    type Error = anyhow::Error;

    async fn read(
        &self,
        rank: Rank,
        piece: Option<u64>,
        _: String,
        into: &mut Vec<u8>,
    ) -> Result<()> {
        let Origin { job, id } = self.origin;
        let whole = ReadCheckpoint { job, epoch: self.epoch, id, rank, piece, offset: 0 };
        let ask = |request| async move {
            let chunk = self.cluster.call::<ReadCheckpoint>(&request).await?;
            self.bar.inc(piece.map_or(0, |_| chunk.data.len() as u64));
            anyhow::Ok(chunk)
        };
        let mut stop = self.stop.subscribe();
        tokio::select! {
            read = whole.read_into(into, ask) => read,
            _ = stop.wait_for(|stop| *stop) => bail!("it was interrupted, and nothing was saved"),
        }
    }
}
