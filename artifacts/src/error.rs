//! Failures, sorted by what the caller should do about them.

use std::io;
use std::path::{Path, PathBuf};

use godwit_events::Rank;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// Users' file names are quoted and escaped, so a message is safe to print.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The store is failing. The data may be fine, so try again.
    #[error("the store is failing: {0}")]
    Unavailable(String),
    /// The store works, and the data is missing or fails its checksum. Trying again is no use.
    #[error("{0}")]
    Damaged(String),
    /// What was asked cannot be done: an unknown kind of store, a folder past a limit, a bad link.
    #[error("{0}")]
    Refused(String),
    /// Something wrote to a folder that was being stored.
    #[error("{path:?} changed while it was being stored")]
    Changed { path: PathBuf },
    /// Two members hold different things at one path of a checkpoint.
    #[error(
        "ranks {} and {} wrote different contents to {path:?}; give each rank's file its own name",
        ranks[0],
        ranks[1]
    )]
    Clash { path: PathBuf, ranks: [Rank; 2] },
    /// This machine's own disk failed.
    #[error("{path:?}: {error}")]
    Local { path: PathBuf, error: io::Error },
}

impl StoreError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub(crate) fn unavailable(error: impl ToString) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// Names the file that a local operation failed on.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| StoreError::Local { path: path.into(), error })
    }
}
