//! `godwit completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::show;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(godwit completions bash)
  godwit completions zsh > ~/.zfunc/_godwit
  godwit completions fish > ~/.config/fish/completions/godwit.fish")]
pub(super) struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn execute(args: &Args) -> Result<()> {
    // The generator panics if a write fails, so it gets a buffer and not the pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "godwit", &mut script);
    show::print(script)
}
