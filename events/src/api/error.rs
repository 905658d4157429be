//! The envelope of every answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::codec::DecodeError;
use crate::spec::SpecError;

/// `{"ok": ...}` or `{"error": ...}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply<T> {
    Ok(T),
    Error(ApiError),
}

impl<T> From<Result<T, ApiError>> for Reply<T> {
    fn from(result: Result<T, ApiError>) -> Self {
        result.map_or_else(Self::Error, Self::Ok)
    }
}

impl<T> From<Reply<T>> for Result<T, ApiError> {
    fn from(reply: Reply<T>) -> Self {
        match reply {
            Reply::Ok(value) => Ok(value),
            Reply::Error(error) => Err(error),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{}{message}", field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default())]
pub struct ApiError {
    pub code: ErrorCode,
    /// The field at fault, where there is one.
    pub field: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The request is wrong as written.
    Invalid,
    NotFound,
    /// The request is at odds with what already exists.
    Conflict,
    /// The caller may not ask this.
    Forbidden,
    /// Worth asking again: the cluster is busy, or lost its leader. The request may have
    /// taken effect all the same.
    Unavailable,
    /// Asking again is unlikely to help: the store is failing, say. Also any code of a later release.
    #[serde(other)]
    Internal,
}

impl ApiError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, field: None, message: message.into() }
    }

    pub fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self { code: ErrorCode::Invalid, field: Some(field.into()), message: message.into() }
    }
}

impl From<DecodeError> for ApiError {
    fn from(error: DecodeError) -> Self {
        Self { code: ErrorCode::Invalid, field: error.field, message: error.message }
    }
}

impl From<SpecError> for ApiError {
    fn from(error: SpecError) -> Self {
        Self { code: ErrorCode::Invalid, field: error.field, message: error.message }
    }
}
