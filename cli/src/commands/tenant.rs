//! `godwit tenant`: who may have how much.

use std::path::{Path, PathBuf};

use anyhow::Result;
use godwit_events::api::{ApplyTenants, ListTenants, TenantChanges};
use godwit_events::codec;
use godwit_events::limits::MAX_REQUEST_BYTES;
use godwit_events::tenants::Tenants;

use super::Common;
use crate::failure::usage;
use crate::job_file;
use crate::show::{self, tenants, text};

/// Names in one line of changes.
const MOST_NAMED: usize = 20;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Replace the whole tree of tenants with that of a file
    #[command(after_help = "\
A tenant that the file leaves out is removed. No running job is stopped for breaking new terms.

Examples:
  godwit tenant apply tenants.yaml --dry-run
  godwit tenant apply tenants.yaml
  echo 'tenants: {vision: {guarantee: 8}, speech: {limit: 4}}' | godwit tenant apply -")]
    Apply {
        /// A tenant file, YAML or JSON; - is standard input
        file: PathBuf,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show the tree, with what each tenant may have and has
    #[command(
        alias = "list",
        after_help = "\
A parent's figures include its children's. BORROWED is the part of USED that is beyond the
guarantee. RECENT is the GPUs held on average, with the past fading by the half-life.

Examples:
  godwit tenant ls
  godwit tenant ls --json | jq '.tenants[] | select(.borrowed > 0) | .name'"
    )]
    Ls(Common),
}

pub(super) async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Apply { file, dry_run, common } => apply(&file, dry_run, &common).await,
        Command::Ls(common) => list(&common).await,
    }
}

async fn apply(path: &Path, dry_run: bool, common: &Common) -> Result<()> {
    let file = job_file::bytes(path).and_then(|bytes| Tenants::checked_value(&bytes));
    let file = file.map_err(|error| usage(format!("{}: {error}", job_file::name(path))))?;
    let request = ApplyTenants { file, dry_run };
    if codec::to_json(&request).len() > MAX_REQUEST_BYTES {
        return Err(usage(format!(
            "{}: as JSON, with its aliases written out, it is over the limit of \
             {MAX_REQUEST_BYTES} bytes; drop default terms, or set terms once on a parent",
            job_file::name(path)
        )));
    }
    let changes = common.connect().await?.call(&request).await?;
    changes.warnings.iter().for_each(|warning| show::warning(warning));
    common.format.print(&changes, |changes| describe(changes, dry_run))
}

fn describe(changes: &TenantChanges, dry_run: bool) -> String {
    let names = |names| text::few(names, MOST_NAMED);
    let lines = [
        ("would add", "added", names(&changes.added)),
        ("would change", "changed", names(&changes.changed)),
        ("would remove", "removed", names(&changes.removed)),
        (
            "would change",
            "changed",
            if changes.half_life_changed { "the half-life" } else { "" }.into(),
        ),
    ];
    let lines = lines.into_iter().filter(|(.., what)| !what.is_empty());
    let line = |(would, did, what)| format!("{} {what}\n", if dry_run { would } else { did });
    let lines: String = lines.map(line).collect();
    if lines.is_empty() { "the tenants are already as in the file\n".into() } else { lines }
}

async fn list(common: &Common) -> Result<()> {
    let list = common.connect().await?.call(&ListTenants {}).await?;
    if list.tenants.is_empty() && !common.format.json {
        show::remark("no tenant is declared; `godwit tenant apply FILE` declares them");
        return Ok(());
    }
    common.format.print(&list, |list| tenants::table(list).to_string())
}
