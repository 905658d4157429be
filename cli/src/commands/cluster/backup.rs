//! `godwit cluster backup`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use godwit_coordinator::Backup;
use godwit_events::api::{ApiError, ErrorCode, ReadBackup};
use uuid::Uuid;

use crate::cluster::Cluster;
use crate::commands::Common;
use crate::failure::usage;
use crate::show::text;

#[derive(clap::Args)]
pub(in crate::commands) struct Args {
    /// A new file. It holds every tenant's job specs, and only you can read it
    file: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(Args { file, common }: Args) -> Result<()> {
    if file.symlink_metadata().is_ok() {
        return Err(usage(format!("{file:?} exists, and nothing is overwritten; name a new file")));
    }
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::NamedTempFile::new_in(folder);
    let mut draft = draft.map_err(|error| usage(format!("cannot write in {folder:?}: {error}")))?;

    let bytes = fetch(&common.connect().await?).await?;
    let backup = Backup::decode(&bytes).context("the leader's backup is unusable")?;
    let keep = || {
        draft.write_all(&bytes)?;
        draft.persist_noclobber(&file)?.sync_all()?;
        File::open(folder)?.sync_all()
    };
    keep().with_context(|| format!("cannot write {file:?}"))?;
    common.format.print(&backup, |backup| format!("{}: {}\n", file.display(), describe(backup)))
}

async fn fetch(cluster: &Cluster) -> Result<Vec<u8>> {
    let (mut id, mut bytes) = (Uuid::new_v4(), Vec::new());
    loop {
        match cluster.call(&ReadBackup { id, offset: bytes.len() as u64 }).await {
            Ok(chunk) => {
                bytes.extend(chunk.data);
                if chunk.is_last {
                    return Ok(bytes);
                }
            }
            // The leader has changed.
            Err(error) if is_not_found(&error) => (id, bytes) = (Uuid::new_v4(), Vec::new()),
            Err(error) => return Err(error),
        }
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.code == ErrorCode::NotFound)
}

pub(super) fn describe(backup: &Backup) -> String {
    let Backup { cluster, epoch, seq, taken_at, unfinished_jobs, .. } = backup;
    let jobs = text::count(*unfinished_jobs, "unfinished job");
    format!("cluster {cluster} at event {seq} of epoch {epoch}, {taken_at}, with {jobs}")
}
