//! `godwit cluster`.

use anyhow::Result;
use console::Style;
use godwit_events::api::{ClusterStatus, ClusterView, CoordinatorView};

use super::Common;
use crate::show::table::{Table, cell, facts};
use crate::show::{jobs, nodes};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the leader, each coordinator, and totals of nodes, GPUs and jobs
    #[command(after_help = "\
Examples:
  godwit cluster status
  godwit cluster status --json | jq -r .leader")]
    Status(Common),
}

pub(super) async fn execute(Command::Status(common): Command) -> Result<()> {
    common.format.print(&common.connect().await?.call(&ClusterStatus {}).await?, describe)
}

fn describe(view: &ClusterView) -> String {
    let summary = facts([
        ("Cluster", cell(view.id)),
        ("Leader", cell(format!("{}, in term {}", view.leader, view.term))),
        ("Events", cell(view.seq)),
        ("Store", cell(&view.store)),
        ("Nodes", nodes::ready(&view.totals)),
        ("GPUs", nodes::gpus_in_use(&view.totals)),
        ("Jobs", cell(jobs::counts(view.totals.jobs))),
    ]);
    let row = |member: &CoordinatorView| {
        let role = match (member.leader, member.reachable) {
            (true, _) => cell("leader").styled(Style::new().green()),
            (false, true) => cell("follower"),
            (false, false) => cell("unreachable").styled(Style::new().red()),
        };
        [cell(&member.name), role, cell(member.lag)]
    };
    let members =
        Table::new(["COORDINATOR", "ROLE", "LAG"]).with(view.coordinators.iter().map(row));
    format!("{summary}\n{members}")
}
