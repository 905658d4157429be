//! Why a simulation could not be set up, or could not end.

use std::fmt::Display;
use std::path::Path;

use godwit_events::api::ApiError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The message starts with the file and, where there is one, the line.
    #[error("{0}")]
    Input(String),
    #[error("the scheduler refused an input: {0}")]
    Refused(#[from] ApiError),
    #[error("{workload}: job {job:?} cannot finish: {why}")]
    NeverFinishes { workload: String, job: String, why: String },
}

impl Error {
    pub(crate) fn in_file(path: &Path, message: impl Display) -> Self {
        Self::Input(format!("{}: {message}", path.display()))
    }

    pub(crate) fn on_line(path: &Path, line: usize, message: impl Display) -> Self {
        Self::Input(format!("{}:{line}: {message}", path.display()))
    }
}

/// Text from a file, short and harmless enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(64).collect::<String>())
}
