//! The one error of reading a job or a tenant file: where the fault is, and what to do about it.

use std::fmt::{self, Display};

/// Why a job or a tenant file was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecError {
    /// A path such as `checkpoint.grace` or `run[2]`, unless the whole file is at fault.
    pub field: Option<String>,
    pub message: String,
    /// Counted from 1, when it came from a file.
    pub line: Option<usize>,
}

impl SpecError {
    pub(super) fn whole(message: impl Display) -> Self {
        Self { field: None, message: message.to_string(), line: None }
    }

    /// An empty `field` means the whole file.
    pub(crate) fn at(field: impl Display, message: impl Display) -> Self {
        const SHOWN: usize = 100;
        // Paths hold the user's keys, and end up on terminals.
        let field = field.to_string();
        let field: String = field.escape_debug().take(SHOWN).collect();
        Self { field: Some(field).filter(|field| !field.is_empty()), ..Self::whole(message) }
    }

    pub(super) fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if let Some(field) = &self.field {
            write!(f, "{field}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for SpecError {}

/// The path of `key` within the mapping at `parent`.
pub(crate) fn child_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}
