//! `godwit node`: taking one node out of service, and back.

use anyhow::Result;
use godwit_events::NodeName;
use godwit_events::api::{DrainNode, NodeView, Operation, PreemptNode, RemoveNode, UncordonNode};
use godwit_events::units::Span;

use super::Common;
use crate::show::text;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Give the node no more work, and move the jobs that can save
    #[command(after_help = "\
Examples:
  godwit node drain node-1
  godwit node drain node-1 --in 10m")]
    Drain {
        /// Stop the other jobs after this long [default: let them finish]
        #[arg(long = "in", value_name = "TIME")]
        within: Option<Span>,
        #[command(flatten)]
        args: Args,
    },
    /// Give the node work again, withdrawing a drain or a notice
    #[command(after_help = "Example:\n  godwit node uncordon node-1")]
    Uncordon(Args),
    /// Announce that the machine will be taken away, as a spot notice does
    #[command(after_help = "Example:\n  godwit node preempt node-1 --in 2m")]
    Preempt {
        /// How long its jobs have to save
        #[arg(long = "in", value_name = "TIME", default_value = "30s")]
        within: Span,
        #[command(flatten)]
        args: Args,
    },
    /// Forget a node whose agent has gone for good
    #[command(after_help = "Example:\n  godwit node remove node-1")]
    Remove(Args),
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// A name from `godwit nodes`
    node: NodeName,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Drain { within, args } => args.ask(|node| DrainNode { node, within }, state).await,
        Command::Uncordon(args) => args.ask(|node| UncordonNode { node }, state).await,
        Command::Preempt { within, args } => {
            args.ask(|node| PreemptNode { node, within }, state).await
        }
        Command::Remove(args) => {
            args.ask(|node| RemoveNode { node }, |node| format!("removed {}\n", node.name)).await
        }
    }
}

impl Args {
    async fn ask<O: Operation<Response = NodeView>>(
        self,
        request: impl FnOnce(NodeName) -> O,
        describe: fn(&NodeView) -> String,
    ) -> Result<()> {
        let node = self.common.connect().await?.call(&request(self.node)).await?;
        self.common.format.print(&node, describe)
    }
}

/// `node-1 is reclaiming, with 2 jobs on it; deadline in 30s`.
fn state(node: &NodeView) -> String {
    let mut line = format!("{} is {}", node.name, node.state.as_str());
    if !node.jobs.is_empty() {
        line += &format!(", with {} on it", text::count(node.jobs.len(), "job"));
    }
    if let Some(deadline) = node.deadline {
        line += &format!("; deadline {}", text::relative(deadline, text::now()));
    }
    line + "\n"
}
