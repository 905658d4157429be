//! Reading a CloudEvent's attributes, in structured or binary mode.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::RequestRef;
use crate::api::ApiError;
use crate::limits::{MAX_ATTRIBUTE_BYTES, MAX_REQUEST_BYTES};
use crate::units::text::quoted;
use crate::{Timestamp, codec};

const HEADER_PREFIX: &str = "ce-";

/// A CloudEvent with a sound envelope. Its type and data may still make no sense.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestEvent {
    pub about: RequestRef,
    pub subject: Option<String>,
    pub time: Option<Timestamp>,
    /// As the sender wrote it.
    pub traceparent: Option<String>,
    /// Or why it is not JSON.
    pub data: Result<Value, ApiError>,
}

/// A NATS or HTTP message of either mode, as the JSON that structured mode would have carried.
pub fn structured(headers: &[(String, String)], body: &[u8]) -> Result<Value, ApiError> {
    if body.len() > MAX_REQUEST_BYTES {
        let advice = format!("it has {} bytes; the limit is {MAX_REQUEST_BYTES}", body.len());
        return Err(ApiError::invalid("event", advice));
    }
    let header = |wanted: &str| {
        let found = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.trim())
    };
    let content_type = header("content-type");
    let is_structured =
        content_type.is_some_and(|it| it.to_lowercase().starts_with("application/cloudevents"));
    let mut event = if is_structured { Map::new() } else { attributes_in(headers)? };
    if event.is_empty() {
        event = match codec::from_json(body) {
            Ok(Value::Object(event)) => event,
            Ok(Value::Array(_)) => return Err(unreadable("it is a batch; send each event alone")),
            Ok(_) => return Err(unreadable("it is not a JSON object")),
            Err(error) => return Err(unreadable(&format!("it is not JSON: {error}"))),
        };
    } else {
        if let Some(content_type) = content_type {
            event.entry("datacontenttype").or_insert(content_type.into());
        }
        event.insert("data_base64".into(), BASE64_STANDARD.encode(body).into());
    }
    // Instrumented clients send it as a header of its own.
    if let Some(parent) = header("traceparent") {
        event.entry("traceparent").or_insert(parent.into());
    }
    Ok(event.into())
}

fn unreadable(why: &str) -> ApiError {
    ApiError::invalid("event", why)
}

fn attributes_in(headers: &[(String, String)]) -> Result<Map<String, Value>, ApiError> {
    let mut attributes = Map::new();
    for (name, value) in headers {
        let name = name.to_lowercase();
        let Some(name) = name.strip_prefix(HEADER_PREFIX) else { continue };
        let refuse = |why: &str| unreadable(&format!("the header of {} {why}", quoted(name)));
        let value = percent_decode_str(value.trim()).decode_utf8();
        let value = Value::from(value.map_err(|_| refuse("is not percent-encoded UTF-8"))?);
        if attributes.insert(name.into(), value.clone()).is_some_and(|other| other != value) {
            return Err(refuse("comes twice, with different values"));
        }
    }
    Ok(attributes)
}

impl RequestEvent {
    /// Extensions other than `traceparent` are passed over.
    pub fn read(event: Value) -> Result<Self, ApiError> {
        let Value::Object(mut event) = event else {
            return Err(unreadable("it is not a JSON object"));
        };
        event.retain(|_, value| !value.is_null());
        let required = |name: &str, example: &str| {
            let advice = format!("a CloudEvent needs this attribute, such as {example:?}");
            attribute(&event, name)?.ok_or_else(|| ApiError::invalid(name, advice))
        };
        let version = required("specversion", "1.0")?;
        if version != "1.0" {
            let advice = format!("{} is not supported; use \"1.0\"", quoted(&version));
            return Err(ApiError::invalid("specversion", advice));
        }
        let about = RequestRef {
            source: required("source", "/airflow/nightly")?,
            id: required("id", "run-2030-01-31")?,
            kind: required("type", "godwit.v1.job.submit")?,
        };
        let time = attribute(&event, "time")?.map(|time| time.parse::<Timestamp>()).transpose();
        Ok(Self {
            about,
            subject: attribute(&event, "subject")?,
            time: time.map_err(|advice| ApiError::invalid("time", advice))?,
            traceparent: event.get("traceparent").and_then(Value::as_str).map(Into::into),
            data: data_of(event),
        })
    }

    /// What a repeat must have in common with the first. Its time, its trace, its mode and the
    /// order of its keys may all differ.
    pub fn content(&self) -> Vec<u8> {
        let mut content = json!([self.about.kind, self.subject, self.data.as_ref().ok()]);
        content.sort_all_objects();
        codec::to_json(&content)
    }
}

fn attribute(event: &Map<String, Value>, name: &str) -> Result<Option<String>, ApiError> {
    let advice = match event.get(name) {
        None => return Ok(None),
        Some(Value::String(text)) if !(1..=MAX_ATTRIBUTE_BYTES).contains(&text.len()) => {
            format!("use 1 to {MAX_ATTRIBUTE_BYTES} bytes, not {}", text.len())
        }
        Some(Value::String(text)) if text.contains(char::is_control) => {
            "it may hold no control characters".into()
        }
        Some(Value::String(text)) => return Ok(Some(text.clone())),
        Some(_) => "it must be a string; put it in quotes".into(),
    };
    Err(ApiError::invalid(name, advice))
}

/// No data reads as `{}`.
fn data_of(mut event: Map<String, Value>) -> Result<Value, ApiError> {
    let refuse = |why: &str| ApiError::invalid("data", why);
    let bytes = match (event.remove("data"), event.remove("data_base64")) {
        (Some(_), Some(_)) => return Err(refuse("give data or data_base64, not both")),
        // Some libraries encode the data first, and then the event round it.
        (Some(Value::String(text)), None) => text.into_bytes(),
        (Some(data), None) => return Ok(data),
        (None, Some(text)) => (text.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()))
            .ok_or_else(|| ApiError::invalid("data_base64", "it is not base64"))?,
        (None, None) => Vec::new(),
    };
    if bytes.trim_ascii().is_empty() {
        return Ok(json!({}));
    }
    codec::from_json(&bytes).map_err(|error| refuse(&format!("it must be JSON: {error}")))
}
