//! Reading a job file or a Kubeflow manifest, from a file or a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use godwit_events::limits::MAX_REQUEST_BYTES;
use godwit_events::spec::{self, JobSpec, SpecError};

use crate::job_flags::JobFlags;
use crate::show;

/// A job that has passed every check that needs no cluster.
pub(crate) struct Job {
    pub(crate) spec: JobSpec,
    /// The folder on this machine that the spec's `workdir` names.
    pub(crate) workdir: Option<PathBuf>,
    /// What a manifest asks for in vain, or expects of its cluster.
    pub(crate) warnings: Vec<String>,
}

impl Job {
    /// Reads `path`, or standard input for `-`, with `flags` laid over it.
    pub(crate) fn read(path: &Path, flags: &JobFlags) -> Result<Self, SpecError> {
        Self::parse(&bytes(path)?, path, flags)
    }

    /// Likewise, for what has been read from `path`.
    pub(crate) fn parse(bytes: &[u8], path: &Path, flags: &JobFlags) -> Result<Self, SpecError> {
        if godwit_kubeflow::is_manifest(bytes) {
            let reading = godwit_kubeflow::read_file(bytes)?;
            let spec = flags.lay_over_manifest(&reading)?;
            return Ok(Self { spec, workdir: None, warnings: reading.warnings });
        }
        // Only a reading of the file alone knows lines, so ask it where a fault of its own is.
        let locate = |error: SpecError| {
            JobSpec::parse(bytes).err().filter(|own| own.field == error.field).unwrap_or(error)
        };
        let spec = flags.lay_over(spec::read_value(bytes)?).map_err(locate)?;
        Self::new(spec, path.parent().unwrap_or(Path::new("")))
    }

    /// A relative `workdir` starts from `base`.
    pub(crate) fn new(spec: JobSpec, base: &Path) -> Result<Self, SpecError> {
        let workdir = spec.workdir.as_ref().map(|workdir| base.join(workdir));
        if let Some(missing) = workdir.as_ref().filter(|workdir| !workdir.is_dir()) {
            let message = format!("{} is not a folder; name one that exists", missing.display());
            return Err(fault(Some("workdir"), message));
        }
        Ok(Self { spec, workdir, warnings: Vec::new() })
    }
}

/// A file, or standard input for `-`: all of it, or more than any kind of file may hold.
pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>, SpecError> {
    let bytes = if is_stdin(path) {
        read_at_most(io::stdin(), MAX_REQUEST_BYTES)
    } else {
        File::open(path).and_then(|file| read_at_most(file, MAX_REQUEST_BYTES))
    };
    bytes.map_err(|error| fault(None, format!("cannot be read: {error}")))
}

fn fault(field: Option<&str>, message: String) -> SpecError {
    SpecError { field: field.map(Into::into), message, line: None }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// How messages name the file.
pub(crate) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub(crate) fn warn(path: &Path, warnings: &[String]) {
    warnings.iter().for_each(|warning| show::warning(&format!("{}: {warning}", name(path))));
}

/// Stops one byte past `limit`, which shows that the input is too long even if it never ends.
pub(crate) fn read_at_most(input: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
