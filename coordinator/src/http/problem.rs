//! The one shape of every error.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use godwit_bus::CallError;
use godwit_events::api::{ApiError, ErrorCode};
use godwit_events::codec::DecodeError;
use godwit_events::spec::SpecError;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub(super) struct Failure {
    pub(super) error: Problem,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Problem {
    pub(super) code: Code,
    /// The parameter, header or field at fault, where there is one.
    pub(super) field: Option<String>,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProblemCode")]
#[repr(u16)]
pub(super) enum Code {
    /// 400: the request is wrong as written.
    Invalid = 400,
    /// 401: the token is missing, unknown, revoked or expired.
    Unauthorized = 401,
    /// 403: the token's role or tenant does not allow this.
    Forbidden = 403,
    /// 404
    NotFound = 404,
    /// 405
    MethodNotAllowed = 405,
    /// 408: the body came too slowly.
    Timeout = 408,
    /// 409: the request is at odds with what already exists.
    Conflict = 409,
    /// 413
    TooLarge = 413,
    /// 429: ask again after Retry-After.
    RateLimited = 429,
    /// 500: asking again is unlikely to help.
    Internal = 500,
    /// 503: ask again, here or at another coordinator. The request may have taken effect.
    Unavailable = 503,
}

impl Problem {
    pub(super) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, field: None, message: message.into() }
    }

    pub(super) fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message).at(field)
    }

    pub(super) fn no_leader() -> Self {
        let message = "no leader answers; a majority of the coordinators and NATS must be up. A \
                       change may have taken effect all the same, so repeat it with the same key";
        Self::new(Code::Unavailable, message)
    }

    /// The name may be the caller's own text.
    pub(super) fn at(self, field: &str) -> Self {
        Self { field: Some(field.escape_debug().take(100).collect()), ..self }
    }
}

impl From<ApiError> for Problem {
    fn from(ApiError { code, field, message }: ApiError) -> Self {
        let code = match code {
            ErrorCode::Invalid => Code::Invalid,
            ErrorCode::NotFound => Code::NotFound,
            ErrorCode::Conflict => Code::Conflict,
            ErrorCode::Forbidden => Code::Forbidden,
            ErrorCode::Unavailable => Code::Unavailable,
            ErrorCode::Internal => Code::Internal,
        };
        Self { code, field, message }
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(refusal) => refusal.into(),
            CallError::Unreachable(tried) => {
                // That names the servers of the bus, and a caller may be anyone.
                tracing::warn!("an HTTP request found no leader: {tried}");
                Self::no_leader()
            }
        }
    }
}

impl From<SpecError> for Problem {
    fn from(SpecError { field, message, line }: SpecError) -> Self {
        let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
        Self { code: Code::Invalid, field, message: line + &message }
    }
}

impl From<DecodeError> for Problem {
    fn from(DecodeError { field, message }: DecodeError) -> Self {
        // Serde blames a missing field on whatever holds it.
        let missing = message.strip_prefix("missing field `").and_then(|it| it.split('`').next());
        let path: Vec<_> = field.as_deref().into_iter().chain(missing).collect();
        let field = Some(path.join(".")).filter(|path| !path.is_empty());
        Self { code: Code::Invalid, field, message }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let code = self.code;
        let status = StatusCode::from_u16(code as u16).expect("each code is a status");
        let mut response = (status, Json(Failure { error: self })).into_response();
        let (name, value) = match code {
            Code::Unauthorized => (header::WWW_AUTHENTICATE, "Bearer"),
            Code::RateLimited | Code::Unavailable => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
