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
Exits 2 if any file is bad. A manifest's warnings do not make it bad.

Examples:
  godwit validate job.yaml tenants.yaml
  godwit validate --json jobs/*.yaml")]
pub(super) struct Args {
    /// Job files, Kubeflow manifests or tenant files, YAML or JSON; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn execute(args: &Args) -> Result<ExitCode> {
    let verdicts: Vec<_> = args.files.iter().map(|path| (path, check(path))).collect();
    if args.format.json {
        let verdicts = verdicts.iter().map(|(path, verdict)| {
            let error = (verdict.as_ref().err())
                .map(|e| json!({"field": e.field, "line": e.line, "message": e.message}));
            let (file, warnings) = (job_file::name(path), verdict.as_deref().unwrap_or_default());
            json!({"file": file, "valid": verdict.is_ok(), "error": error, "warnings": warnings})
        });
        show::even_if_unread(show::json(&verdicts.collect::<Vec<_>>()))?;
    } else {
        for (path, verdict) in &verdicts {
            let file = job_file::name(path);
            let file = text::printable(&file);
            match verdict {
                Ok(warnings) => {
                    job_file::warn(path, warnings);
                    show::even_if_unread(show::print(format!("{file}: ok\n")))?;
                }
                Err(fault) => show::error(&format!("{file}: {fault}")),
            }
        }
    }
    let all_valid = verdicts.iter().all(|(_, verdict)| verdict.is_ok());
    Ok(if all_valid { ExitCode::SUCCESS } else { BAD_INPUT.into() })
}

/// Gives the warnings of a file that is valid.
fn check(path: &Path) -> Result<Vec<String>, SpecError> {
    let bytes = job_file::bytes(path)?;
    if Tenants::is_meant_by(&bytes) {
        return Tenants::parse(&bytes).map(|_| Vec::new());
    }
    Job::parse(&bytes, path, &JobFlags::default()).map(|job| job.warnings)
}
