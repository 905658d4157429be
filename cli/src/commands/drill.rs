//! `godwit drill`.

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn execute(_: Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("this command is not built yet")
}
