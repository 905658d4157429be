//! The tenant file.

use super::Tenants;
use crate::spec::SpecError;

impl Tenants {
    /// Reads an admin's file strictly.
    pub fn from_value(_: serde_json::Value) -> Result<Self, SpecError> {
        Err(SpecError { field: None, message: "not built yet".into(), line: None })
    }
}
