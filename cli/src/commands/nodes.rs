//! `godwit nodes`.

use anyhow::Result;
use godwit_events::api::ListNodes;

use super::Common;
use crate::show::{self, nodes, text};

#[derive(clap::Args)]
#[command(after_help = "\
GPUS, CPUS and MEMORY are what jobs hold, out of what the node has. MIG and QUARANTINED count
cards; `godwit gpu ls` lists each.

Examples:
  godwit nodes
  godwit nodes --json | jq -r '.[] | select(.state == \"lost\") | .name'")]
pub(super) struct Args {
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let all = args.common.connect().await?.call(&ListNodes {}).await?;
    if all.is_empty() && !args.common.format.json {
        show::remark("no node has joined; run `godwit agent` on each");
        return Ok(());
    }
    args.common.format.print(&all, |all| nodes::table(all, text::now()).to_string())
}
