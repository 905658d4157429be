//! CloudEvents, for callers that ask and wait.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::operation;
use crate::JobRef;
use crate::feed::{Cursor, FeedEvent};
use crate::units::Span;

/// A page of the caller's feed, waiting up to `wait` if it would be empty. An admin's feed has
/// every tenant's events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadFeed {
    /// An event's id, the `next` of a page, or `now`. By default, from the oldest event kept.
    /// One that is too old, or not of this cluster's history, is refused as invalid.
    pub after: Option<Cursor>,
    /// Only the events of this job, or of this array and its tasks.
    pub job: Option<JobRef>,
    pub limit: Option<usize>,
    pub wait: Span,
}
operation!(read ReadFeed, "feed", FeedPage, |page| page.wait + Span::from_secs(1));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FeedPage {
    /// May be empty although more pages follow.
    pub events: Vec<FeedEvent>,
    /// The `after` of the next page.
    pub next: Cursor,
    /// The page reaches the newest committed event.
    pub caught_up: bool,
}

/// A CloudEvent in structured form; [`crate::inbox::structured`] makes that of either mode.
///
/// The answer is its `accepted` or `rejected` event, and a repeat gets the same again. It is an
/// error only if the envelope is malformed, or if the event is to be sent again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SendEvent(#[schemars(with = "serde_json::Map<String, Value>")] pub Value);
operation!(SendEvent, "event", FeedEvent);

/// How the feed and the inbox fare in JetStream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadStreams {}
operation!(read ReadStreams, "streams", StreamsView);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StreamsView {
    /// Committed events that the slowest feed has yet to be given. Absent until a feed is open.
    pub behind: Option<u64>,
    /// Whatever holds up a feed or the inbox.
    pub troubles: Vec<String>,
}
