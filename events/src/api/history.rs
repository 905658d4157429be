//! Reading the past.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JobView, NodeView, Totals, operation};
use crate::units::Span;
use crate::{JobId, JobRef, NodeName, Record, Seq, Timestamp};

/// A page of the events that follow `after`, waiting up to `wait` if there are none yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadEvents {
    /// Only those of this job, or of this array and its tasks.
    pub job: Option<JobRef>,
    pub after: Seq,
    pub limit: Option<usize>,
    pub wait: Span,
}
operation!(read ReadEvents, "events", EventPage, |page| page.wait + Span::from_secs(1));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    pub events: Vec<EventView>,
    /// The `after` of the next page.
    pub next: Seq,
    /// The page reaches the newest committed event.
    pub caught_up: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventView {
    pub seq: Seq,
    pub time: Timestamp,
    /// Such as `job_submitted`.
    #[serde(rename = "type")]
    pub kind: String,
    pub job: Option<JobId>,
    pub attempt: Option<u32>,
    pub node: Option<NodeName>,
    /// Such as `tenant:vision`, `admin:ops` or `node:gpu-1`. Absent if the scheduler acted alone.
    pub by: Option<String>,
    /// The event's own fields.
    pub data: Value,
}

impl From<Record<'_>> for EventView {
    fn from(Record { seq, at, by, event }: Record<'_>) -> Self {
        let tagged = match serde_json::to_value(event) {
            Ok(Value::Object(tagged)) => tagged.into_iter().next(),
            _ => None,
        };
        let (kind, data) = tagged.expect("every event is a struct variant with a JSON form");
        Self {
            seq,
            time: at,
            kind,
            job: event.job(),
            attempt: event.attempt().map(|attempt| attempt.number),
            node: event.node().cloned(),
            by: by.map(ToString::to_string),
            data,
        }
    }
}

/// The cluster as it was at a past moment, or now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    pub at: Option<Moment>,
    /// The `next` of the page before. Ask for later pages at the `seq` of the first.
    pub after: Option<JobId>,
}
operation!(read Replay, "replay", Replayed, |_| Span::from_secs(20));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// Just after this event.
    Seq(Seq),
    /// After every event up to this time.
    Time(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    /// Of the last event applied.
    pub seq: Seq,
    pub time: Timestamp,
    pub totals: Totals,
    pub nodes: Vec<NodeView>,
    /// A page of the caller's jobs, finished ones too.
    pub jobs: Vec<JobView>,
    pub next: Option<JobId>,
}
