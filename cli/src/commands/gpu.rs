//! `godwit gpu`: single cards, and taking one out of service.

use anyhow::Result;
use godwit_events::NodeName;
use godwit_events::api::{GpuView, ListNodes, NodeView, QuarantineGpu, ReleaseGpu};
use serde::Serialize;

use super::Common;
use crate::failure::usage;
use crate::show::table::Table;
use crate::show::{self, gpus, nodes, text};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List each GPU, with the jobs that hold all or part of it
    #[command(
        alias = "list",
        after_help = "\
Examples:
  godwit gpu ls
  godwit gpu ls node-1
  godwit gpu ls --json | jq '.[] | select(.quarantine)'"
    )]
    Ls {
        /// Only the GPUs of this node
        node: Option<NodeName>,
        #[command(flatten)]
        common: Common,
    },
    /// Give the GPU no more work, and move the jobs on it
    #[command(after_help = "Example:\n  godwit gpu quarantine node-1 3 --reason 'fan is failing'")]
    Quarantine {
        /// Shown beside the GPU, and in the history
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        card: Card,
    },
    /// Give a quarantined GPU work again
    #[command(after_help = "Example:\n  godwit gpu release node-1 3")]
    Release(Card),
}

#[derive(clap::Args)]
pub(super) struct Card {
    /// A name from `godwit nodes`
    node: NodeName,
    /// Its number or UUID, from `godwit gpu ls`
    gpu: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Listed<'a> {
    node: &'a NodeName,
    index: usize,
    #[serde(flatten)]
    gpu: &'a GpuView,
}

pub(super) async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Ls { node, common } => list(node, &common).await,
        Command::Quarantine { reason, card: Card { node, gpu, common } } => {
            let node = common.connect().await?.call(&QuarantineGpu { node, gpu, reason }).await?;
            common.format.print(&node, quarantined)
        }
        Command::Release(Card { node, gpu, common }) => {
            let node = common.connect().await?.call(&ReleaseGpu { node, gpu }).await?;
            common.format.print(&node, quarantined)
        }
    }
}

async fn list(only: Option<NodeName>, common: &Common) -> Result<()> {
    let all = common.connect().await?.call(&ListNodes {}).await?;
    let mut nodes = nodes::in_order(&all);
    if let Some(only) = only {
        nodes.retain(|node| node.name == only);
        if nodes.is_empty() {
            return Err(usage(format!("there is no node {only}; `godwit nodes` lists them")));
        }
    }
    let cards =
        nodes.iter().flat_map(|node| node.gpus.iter().enumerate().map(move |gpu| (node, gpu)));
    if common.format.json {
        let listed = cards.map(|(node, (index, gpu))| Listed { node: &node.name, index, gpu });
        return show::json(&listed.collect::<Vec<_>>());
    }
    let table =
        Table::new(gpus::HEADING).with(cards.map(|(node, (i, gpu))| gpus::row(node, i, gpu)));
    if table.is_empty() {
        show::remark("no GPUs");
        return Ok(());
    }
    show::print(table.to_string())
}

/// `node-1 has 2 GPUs in quarantine: 0, 3`.
fn quarantined(node: &NodeView) -> String {
    let out = node.gpus.iter().enumerate().filter(|(_, gpu)| gpu.quarantine.is_some());
    let out: Vec<_> = out.map(|(index, _)| index).collect();
    if out.is_empty() {
        return format!("{} has no GPU in quarantine\n", node.name);
    }
    let (count, which) = (text::count(out.len(), "GPU"), text::few(&out, usize::MAX));
    format!("{} has {count} in quarantine: number {which}\n", node.name)
}
