//! `godwit init`.

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn execute(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
