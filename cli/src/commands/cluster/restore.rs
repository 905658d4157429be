//! `godwit cluster restore` and `recover`, which run in the place of a stopped coordinator.

use std::path::PathBuf;

use anyhow::Result;
use godwit_coordinator::{Backup, Restore};

use super::backup::describe;
use crate::daemon::{CoordinatorArgs, coordinator_config};
use crate::failure::usage;
use crate::show;

#[derive(clap::Args)]
pub(in crate::commands) struct RestoreArgs {
    #[command(flatten)]
    rest: RecoverArgs,
    /// A file from `godwit cluster backup`
    backup: PathBuf,
}

#[derive(clap::Args)]
pub(in crate::commands) struct RecoverArgs {
    // First, because it makes plain text of every argument that comes before it.
    #[command(flatten)]
    settings: CoordinatorArgs,
    /// Only say what the cluster would go back to
    #[arg(long, display_order = 0)]
    dry_run: bool,
}

pub(super) async fn restore(RestoreArgs { backup: file, rest }: RestoreArgs) -> Result<()> {
    let config = coordinator_config(&rest.settings)?;
    let read = std::fs::read(&file).map_err(anyhow::Error::from);
    let backup = read.and_then(|bytes| Backup::decode(&bytes));
    let backup = backup.map_err(|error| usage(format!("cannot use {file:?}: {error:#}")))?;
    carry_out(Restore::of_backup(config, backup).await?, rest.dry_run).await
}

pub(super) async fn recover(args: RecoverArgs) -> Result<()> {
    carry_out(Restore::of_own_log(coordinator_config(&args.settings)?).await?, args.dry_run).await
}

async fn carry_out(restore: Restore, dry_run: bool) -> Result<()> {
    let from = describe(&restore.from);
    if dry_run {
        return show::print(format!("would restore {from}\n"));
    }
    let done = restore.carry_out().await?;
    if !done.has_whole_history {
        show::warning(
            "the store lacks some of this cluster's earlier events. If it is the wrong store, or \
             is not mounted, mend that and run this again",
        );
    }
    show::print(format!(
        "restored {from}\n\
         Epoch {} begins, and the next job is {}. This coordinator's old log is in {}.\n\
         Start this coordinator, then the others, which are refilled from it.\n",
        done.epoch,
        done.next_job,
        done.set_aside.display()
    ))
}
