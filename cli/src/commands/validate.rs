//! `godwit validate`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use godwit_events::spec::SpecError;
use godwit_events::tenants::Tenants;
use serde_json::json;

use crate::failure::BAD_INPUT;
use crate::job_file::{self, Job};
use crate::job_flags::JobFlags;
use crate::show::{self, Format, text};

#[derive(clap::Args)]
#[command(after_help = "\
Exits 2 if any file is bad.

Examples:
  godwit validate job.yaml tenants.yaml
  godwit validate --json jobs/*.yaml")]
pub(super) struct Args {
    /// Job files or tenant files, YAML or JSON; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn execute(args: &Args) -> Result<ExitCode> {
    let verdicts: Vec<_> =
        args.files.iter().map(|path| (job_file::name(path), check(path).err())).collect();
    if args.format.json {
        let verdicts = verdicts.iter().map(|(file, fault)| {
            let error = (fault.as_ref())
                .map(|e| json!({"field": e.field, "line": e.line, "message": e.message}));
            json!({"file": file, "valid": fault.is_none(), "error": error})
        });
        show::even_if_unread(show::json(&verdicts.collect::<Vec<_>>()))?;
    } else {
        for (file, fault) in &verdicts {
            let file = text::printable(file);
            match fault {
                None => show::even_if_unread(show::print(format!("{file}: ok\n")))?,
                Some(fault) => show::error(&format!("{file}: {fault}")),
            }
        }
    }
    let all_valid = verdicts.iter().all(|(_, fault)| fault.is_none());
    Ok(if all_valid { ExitCode::SUCCESS } else { BAD_INPUT.into() })
}

fn check(path: &Path) -> Result<(), SpecError> {
    let bytes = job_file::bytes(path)?;
    if Tenants::is_meant_by(&bytes) {
        return Tenants::parse(&bytes).map(drop);
    }
    Job::parse(&bytes, path, &JobFlags::default()).map(drop)
}
