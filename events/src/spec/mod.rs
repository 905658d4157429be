//! The job file: what a user asks to have run.
//!
//! Input passes three steps. [`read_value`] turns bytes into a JSON value that keeps the text the
//! user wrote, `keys` holds its keys to the known ones, and once serde has typed it, `rules` checks
//! the limits and how the fields fit together. A stored spec meets serde alone, so that a rule or
//! a key from another release never makes history unreadable.

mod array;
mod checkpoint;
mod container;
mod error;
pub(crate) mod forms;
mod gpus;
mod job;
pub(crate) mod keys;
pub(crate) mod keyword;
mod lease;
mod part;
mod placement;
pub mod reading;
mod rules;
mod secrets;
mod selector;
mod source;
mod yaml;

pub use array::ArraySpec;
pub use checkpoint::{CheckpointSpec, Every, Preset, Signal};
pub use container::{Image, Mount};
pub use error::SpecError;
pub(crate) use error::child_path;
pub use gpus::{CountRange, GpuRange, Gpus, model_matches};
pub use job::{JobSpec, OnDisconnect, Resize, Run, RunOn};
pub use lease::Lease;
pub use part::{GpuPart, Intensity, MigName};
pub use placement::{Placement, Spot, Within};
pub use rules::is_reserved_variable;
pub use selector::Selector;
use serde_json::Value;
pub(crate) use yaml::{Dialect, Lines};

const JOB_FILE: Dialect = Dialect {
    name: "job file",
    max_bytes: crate::limits::MAX_JOB_FILE_BYTES,
    if_too_large: "move long scripts and data into files under workdir",
    if_empty: "it needs at least run: COMMAND",
    if_several: "put each job in its own file",
    not_a_mapping: "a job is one mapping of keys to values, such as run: python train.py",
    standard: keys::standard,
};

impl JobSpec {
    /// Reads a job file, YAML or JSON, strictly.
    pub fn parse(file: &[u8]) -> Result<Self, SpecError> {
        let (value, lines) = JOB_FILE.read(file)?;
        Self::from_value(value).map_err(|error| lines.locate(error))
    }

    /// Reads a user's job strictly: unknown keys, limits and contradictions are all errors.
    pub fn from_value(value: Value) -> Result<Self, SpecError> {
        let value = keys::check(value)?;
        let spec = serde_path_to_error::deserialize(value)
            .map_err(|error| SpecError::at(error.path(), error.inner()))?;
        rules::check(&spec)?;
        Ok(spec)
    }
}

/// Reads a job file into an object whose keys are spelt the standard way, for a caller that
/// changes some of them before [`JobSpec::from_value`].
///
/// Only `true`, `false` and plainly written integers become typed values. `1.10`, `012` and `no`
/// stay strings, which every field accepts, so nothing that the user wrote is altered.
pub fn read_value(file: &[u8]) -> Result<Value, SpecError> {
    JOB_FILE.read(file).map(|(value, _)| value)
}

/// The patterns that `gpu_model` would read in this text.
pub(crate) fn model_patterns(text: &str) -> Vec<String> {
    gpus::models(Value::from(text)).unwrap_or_default()
}

/// The JSON Schema of a job file.
pub fn schema() -> Value {
    schemars::schema_for!(JobSpec).to_value()
}
