//! From a checked job to an accepted one. Without a workdir that is a single request.

use std::path::Path;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_artifacts::StoreError;
use godwit_events::Digest;
use godwit_events::api::{CheckpointRef, MissingBlobs, PutBlob, Submit, Submitted};
use godwit_events::limits::MAX_BLOB_BYTES;

use crate::cluster::Cluster;
use crate::failure::usage;
use crate::job_file::Job;
use crate::show::{self, progress, text};

/// Enough to keep a long link busy while the store syncs.
const UPLOADS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub(crate) struct ResumeFlag {
    /// Start from another job's newest checkpoint, or from the one with this id or entry
    #[arg(long, value_name = "JOB[@CHECKPOINT]")]
    pub(crate) resume_from: Option<CheckpointRef>,
}

/// Uploads the job's workdir, and gives the request that submits it.
pub(crate) async fn prepare(cluster: &Cluster, job: &Job, key: Option<String>) -> Result<Submit> {
    let workdir = match &job.workdir {
        Some(folder) => Some(upload(cluster, folder, &job.spec.placement.regions).await?),
        None => None,
    };
    let traceparent = std::env::var("TRACEPARENT").ok();
    Ok(Submit { key, workdir, traceparent, ..Submit::new(serde_json::to_value(&job.spec)?) })
}

pub(crate) async fn send(cluster: &Cluster, request: &Submit) -> Result<Submitted> {
    let submitted = cluster.call(request).await?;
    submitted.warnings.iter().for_each(|warning| show::warning(warning));
    Ok(submitted)
}

/// Sends the blobs that the cluster lacks.
async fn upload(cluster: &Cluster, folder: &Path, regions: &[String]) -> Result<Digest> {
    let bar = progress::spinner(text::printable(&format!("packing {}", folder.display())));
    let folder = folder.to_owned();
    let packed = tokio::task::spawn_blocking(move || godwit_artifacts::pack(&folder)).await?;
    let packed = packed.map_err(|error| match error {
        StoreError::Refused(why) => usage(why),
        other => anyhow::Error::new(other).context("cannot pack the workdir"),
    })?;

    let missing =
        cluster.call(&MissingBlobs { digests: packed.digests(), regions: regions.into() }).await?;
    bar.set_message("uploading the workdir");
    progress::set_total_bytes(&bar, packed.size().0.min((missing.len() * MAX_BLOB_BYTES) as u64));
    let put = async |digest| {
        let data = packed.blob(digest)?;
        let bytes = data.len() as u64;
        cluster
            .call(&PutBlob { data, regions: regions.into() })
            .await
            .context("cannot upload the workdir")?;
        bar.inc(bytes);
        anyhow::Ok(())
    };
    stream::iter(missing).map(put).buffer_unordered(UPLOADS_AT_ONCE).try_collect::<()>().await?;
    Ok(packed.id())
}
