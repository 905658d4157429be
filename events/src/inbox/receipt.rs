//! The logged outcome of a CloudEvent, which answers every repeat of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::ApiError;
use crate::{Actor, Digest, JobId, NodeName, Timestamp, TraceParent};

/// The event that is being answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequestRef {
    pub source: String,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
}

/// Stored as JSON, so it may gain fields that have defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub by: Actor,
    pub request: RequestRef,
    /// Of [`super::RequestEvent::content`].
    pub content: Digest,
    pub traceparent: Option<TraceParent>,
    /// After this, a repeat may be taken for a new event.
    pub kept_until: Timestamp,
    pub outcome: Result<Acceptance, ApiError>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Acceptance {
    /// The first of the jobs that it named.
    pub jobs: Vec<JobId>,
    pub node: Option<NodeName>,
    /// It was not so already.
    pub changed: bool,
    pub warnings: Vec<String>,
}
