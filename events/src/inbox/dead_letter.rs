//! A message that could not be read, with the reason.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::api::ApiError;
use crate::feed::Timeline;

/// As much as CloudEvents promises to carry.
const KEPT_BYTES: usize = 64 << 10;
const KEPT_HEADERS: usize = 32;
const KEPT_HEADER_CHARS: usize = 1024;

/// A message was not a CloudEvent, or its type or data was wrong as written. Nothing was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    /// Always 1.0.
    pub specversion: String,
    pub id: String,
    /// The cluster, as urn:uuid:ID.
    pub source: String,
    /// Always godwit.v1.request.malformed.
    #[serde(rename = "type")]
    pub kind: String,
    /// The NATS subject that it came on.
    pub subject: String,
    /// When NATS took it.
    pub time: Timestamp,
    /// Always application/json.
    pub datacontenttype: String,
    pub data: Malformed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Malformed {
    pub reason: String,
    /// The attribute or field at fault.
    pub field: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// The size of its payload.
    pub bytes: usize,
    /// The first 64 KiB of that, if they are text.
    pub payload: Option<String>,
    /// The same, if they are not.
    pub payload_base64: Option<String>,
}

impl DeadLetter {
    pub const TYPE: &str = "godwit.v1.request.malformed";

    pub fn new(
        timeline: Timeline,
        (id, subject, time): (&str, &str, Timestamp),
        headers: &[(String, String)],
        payload: &[u8],
        fault: ApiError,
    ) -> Self {
        let kept = &payload[..payload.len().min(KEPT_BYTES)];
        let text = str::from_utf8(kept).ok();
        let short = |text: &String| text.chars().take(KEPT_HEADER_CHARS).collect();
        let headers = headers.iter().take(KEPT_HEADERS);
        Self {
            specversion: "1.0".into(),
            id: id.into(),
            source: timeline.source(),
            kind: Self::TYPE.into(),
            subject: subject.into(),
            time,
            datacontenttype: "application/json".into(),
            data: Malformed {
                reason: fault.to_string(),
                field: fault.field,
                headers: headers.map(|(name, value)| (short(name), short(value))).collect(),
                bytes: payload.len(),
                payload: text.map(Into::into),
                payload_base64: text.is_none().then(|| BASE64_STANDARD.encode(kept)),
            },
        }
    }
}
