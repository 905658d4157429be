//! `godwit nodes`.

use anyhow::Result;
use godwit_events::api::ListNodes;

use crate::cluster::Cluster;
use crate::config::ClusterFlags;
use crate::show::{self, Format, nodes, text};

#[derive(clap::Args)]
#[command(after_help = "\
GPUS, CPUS and MEMORY are what jobs hold, out of what the node has.

Examples:
  godwit nodes
  godwit nodes --json | jq -r '.[] | select(.state == \"lost\") | .name'")]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let all = Cluster::connect(&args.cluster).await?.call(&ListNodes {}).await?;
    if all.is_empty() && !args.format.json {
        show::remark("no node has joined; run `godwit agent` on each");
        return Ok(());
    }
    args.format.print(&all, |all| nodes::table(all, text::now()).to_string())
}
