//! What happened, as other systems are told: one CloudEvent for each event of the log.
//!
//! These names are promises, and the log's own are not. A type may gain fields, and a release may
//! add types. Anything else needs a `v2`.

pub mod channels;

mod asyncapi;
mod cursor;
mod describe;
mod fact;
mod parts;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use asyncapi::asyncapi;
pub use cursor::{Cursor, Timeline};
pub use describe::JobTag;
pub use fact::Fact;
pub use parts::{ArrayTask, CheckpointInfo, Machine, Place};

use crate::{JobId, NodeName, Seq, TenantName, Timestamp};

/// What every type starts with.
const TYPE_PREFIX: &str = "godwit.v1.";
/// Of a CloudEvent in structured mode.
pub const CONTENT_TYPE: &str = "application/cloudevents+json";

/// One fact, as a CloudEvent. It is the same however often, and by whichever way, it is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FeedEvent {
    /// Always 1.0.
    pub specversion: String,
    /// Also the cursor from which to read what follows.
    pub id: Cursor,
    /// The cluster, as urn:uuid:ID.
    pub source: String,
    /// Such as godwit.v1.job.succeeded. Pass over a type that you do not know.
    #[serde(rename = "type")]
    pub kind: String,
    /// jobs/ID, nodes/NAME or cluster.
    pub subject: String,
    pub time: Timestamp,
    /// The same number as data.seq, in 20 digits so that it sorts as text.
    pub sequence: String,
    /// Always application/json.
    pub datacontenttype: String,
    /// On job.submitted, and on the answer to a request: the trace context that it came with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    pub data: FeedData,
}

/// What every event says. What does not apply to it is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FeedData {
    /// Its place in the cluster's history, from 1. A tenant does not see every number.
    pub seq: Seq,
    /// Whose job or request it is about.
    pub tenant: Option<TenantName>,
    pub job: Option<JobId>,
    /// The job's name.
    pub name: Option<String>,
    /// Set if the job is a task of an array.
    pub task: Option<ArrayTask>,
    /// The job's labels.
    pub labels: BTreeMap<String, String>,
    /// Counts from 1.
    pub attempt: Option<u32>,
    /// Set on events about a node or its GPUs.
    pub node: Option<NodeName>,
    /// Why, in one word for programs, such as notice, preempted or node_lost.
    pub cause: Option<String>,
    /// Why, in words for people.
    pub reason: Option<String>,
    /// Such as tenant:vision, admin:ops or node:gpu-1. Null if the scheduler acted alone.
    pub by: Option<String>,
    /// The fields of its type; see [`FeedEvent::fact`].
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl FeedEvent {
    /// The type with its fields, unless it is of a later release.
    pub fn fact(&self) -> Option<Fact> {
        serde_json::from_value(json!({"type": self.kind, "data": self.data.details})).ok()
    }

    /// The type without `godwit.v1.`, such as `job.succeeded`.
    pub fn short_type(&self) -> &str {
        self.kind.strip_prefix(TYPE_PREFIX).unwrap_or(&self.kind)
    }
}
