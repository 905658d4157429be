//! `godwit access`.

#[derive(clap::Subcommand)]
pub(super) enum Command {}

pub(super) fn execute(_: Command) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
