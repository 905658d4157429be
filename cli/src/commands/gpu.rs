//! `godwit gpu`.

#[derive(clap::Subcommand)]
pub(super) enum Command {}

pub(super) async fn execute(_: Command) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
