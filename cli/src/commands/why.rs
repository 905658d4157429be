//! `godwit why`.

use anyhow::Result;
use godwit_events::JobRef;
use godwit_events::api::Why;

use super::Common;
use crate::show::text;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  godwit why 12
  godwit why ft-8b --json | jq -r .waiting")]
pub(super) struct Args {
    /// An id, a task such as 12_3, or a name
    job: JobRef,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let why = args.common.connect().await?.call(&Why { job: args.job }).await?;
    args.common
        .format
        .print(&why, |why| why.lines.iter().map(|l| text::printable(l) + "\n").collect())
}
