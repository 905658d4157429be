//! `godwit cluster`.

mod backup;
mod members;
mod restore;

use std::process::ExitCode;

use anyhow::Result;
use console::Style;
use godwit_events::api::{ClusterStatus, ClusterView, CoordinatorView};

use super::Common;
use crate::show::table::{Table, cell, facts, maybe};
use crate::show::{jobs, nodes};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the leader, each coordinator, and totals of nodes, GPUs and jobs
    #[command(after_help = "\
Examples:
  godwit cluster status
  godwit cluster status --json | jq -r .leader")]
    Status(Common),
    /// Add a coordinator, and wait until it has caught up and votes
    #[command(after_help = "Example:\n  godwit cluster add d")]
    Add(members::AddArgs),
    /// Take a coordinator out of the group, unless that would lose the quorum. It stops
    #[command(after_help = "Example:\n  godwit cluster remove c")]
    Remove(members::RemoveArgs),
    /// Have another coordinator lead
    #[command(after_help = "\
Examples:
  godwit cluster transfer-leader
  godwit cluster transfer-leader b")]
    TransferLeader(members::TransferArgs),
    /// Write the cluster's whole state to a file
    #[command(after_help = "Example:\n  godwit cluster backup godwit-$(date +%F).backup")]
    Backup(backup::Args),
    /// Take the cluster back to a backup. Stop every coordinator, and run this in place of one
    #[command(after_help = "\
Example:
  godwit cluster restore monday.backup --config /etc/godwit/coordinator.toml")]
    Restore(Box<restore::RestoreArgs>),
    /// Carry on from one coordinator's log, when most have lost theirs. Stop them all first
    #[command(after_help = "\
Examples:
  godwit cluster recover --config /etc/godwit/coordinator.toml --dry-run
  godwit cluster recover --config /etc/godwit/coordinator.toml")]
    Recover(Box<restore::RecoverArgs>),
}

pub(super) async fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Status(common) => common
            .format
            .print(&common.connect().await?.call(&ClusterStatus {}).await?, describe)?,
        Command::Add(args) => return members::add(args).await,
        Command::Remove(args) => members::remove(args).await?,
        Command::TransferLeader(args) => members::transfer(args).await?,
        Command::Backup(args) => backup::execute(args).await?,
        Command::Restore(args) => restore::restore(*args).await?,
        Command::Recover(args) => restore::recover(*args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(view: &ClusterView) -> String {
    let summary = facts([
        ("Cluster", cell(view.id)),
        ("Leader", cell(format!("{}, in term {}", view.leader, view.term))),
        ("Leader region", maybe(view.leader_region.as_ref())),
        ("Epoch", maybe(Some(view.epoch).filter(|epoch| *epoch > 1))),
        ("Events", cell(view.seq)),
        ("Store", cell(&view.store)),
        ("Nodes", nodes::ready(&view.totals)),
        ("GPUs", nodes::gpus_in_use(&view.totals)),
        ("Jobs", cell(jobs::counts(view.totals.jobs))),
    ]);
    let row = |member: &CoordinatorView| {
        let role = match (member.leader, member.reachable) {
            (true, _) => cell("leader").styled(Style::new().green()),
            (false, true) if member.voter => cell("follower"),
            (false, true) => cell("learner").styled(Style::new().yellow()),
            (false, false) => cell("unreachable").styled(Style::new().red()),
        };
        let region = member.region.as_ref().filter(|region| *region != "default");
        [cell(&member.name), maybe(region), role, cell(member.lag)]
    };
    let members = Table::new(["COORDINATOR", "REGION", "ROLE", "LAG"])
        .with(view.coordinators.iter().map(row));
    format!("{summary}\n{members}")
}
