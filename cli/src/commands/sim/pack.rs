//! `godwit sim pack`.

#[derive(clap::Args)]
pub(in crate::commands) struct Args {}

pub(super) fn execute(_: &Args) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
