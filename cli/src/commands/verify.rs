//! `godwit verify`.

use std::process::ExitCode;

use anyhow::Result;
use console::Style;
use godwit_events::api::{Check, Verdict, Verification, Verify};
use uuid::Uuid;

use super::Common;
use crate::failure::{FAILED, UNREACHABLE};
use crate::show::table::{Table, cell};
use crate::show::{self, text};

#[derive(clap::Args)]
#[command(after_help = "\
Exits 0 if all is well, 1 if something is wrong, and 5 if something could not be checked.

Examples:
  godwit verify
  godwit verify --quick --json | jq '.checks[].problems[]'")]
pub(super) struct Args {
    /// Check only the sizes of checkpoints' pieces, and replay only from the newest keyframe
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn execute(Args { quick, common }: Args) -> Result<ExitCode> {
    let (cluster, request) = (common.connect().await?, Verify { id: Uuid::new_v4(), quick });
    let found = loop {
        if let Some(found) = cluster.call(&request).await? {
            break found;
        }
    };
    show::even_if_unread(common.format.print(&found, describe))?;
    Ok(match found.verdict {
        Verdict::Ok => ExitCode::SUCCESS,
        Verdict::Incomplete => UNREACHABLE.into(),
        Verdict::Failed => FAILED.into(),
    })
}

fn describe(found: &Verification) -> String {
    let row = |check: &Check| {
        let verdict = match check.verdict {
            Verdict::Ok => cell("ok").styled(Style::new().green()),
            Verdict::Incomplete => cell("incomplete").styled(Style::new().yellow()),
            Verdict::Failed => cell("failed").styled(Style::new().red()),
        };
        [cell(&check.name), verdict, cell(&check.covered)]
    };
    let table = Table::new(["CHECK", "VERDICT", "COVERED"]).with(found.checks.iter().map(row));
    let mut details = String::new();
    for Check { name, problems, unchecked, .. } in &found.checks {
        for (label, lines) in [("", problems), ("not checked: ", unchecked)] {
            details
                .extend(lines.iter().map(|it| format!("{name}: {label}{}\n", text::printable(it))));
        }
    }
    if details.is_empty() { table.to_string() } else { format!("{table}\n{details}") }
}
