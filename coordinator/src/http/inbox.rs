//! CloudEvents in, by the HTTP binding: structured or binary.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use godwit_events::api::{ApiError, ErrorCode, Operation, SendEvent};
use godwit_events::feed::{CONTENT_TYPE, Fact, FeedEvent};
use godwit_events::inbox;
use godwit_events::limits::MAX_REQUEST_BYTES;
use serde_json::json;

use super::body;
use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::fields::NoFields;
use super::jobs::TRACEPARENT;
use super::routes::POST;

pub(super) fn add_to(api: &mut Api) {
    let text = json!({"type": "string", "minLength": 1});
    let event = json!({
        "description": "One of the commands of the AsyncAPI document. In binary mode the body is \
                        its data, and `ce-` headers hold the rest.",
        "type": "object",
        "properties": {
            "specversion": {"const": "1.0"},
            "id": text,
            "source": text,
            "type": {"type": "string", "examples": ["godwit.v1.job.submit"]},
            "data": {"type": "object"},
        },
        "required": ["specversion", "id", "source", "type"],
    });
    let accepted = api.schema::<FeedEvent>();
    api.custom(POST, "/v1/events", SendEvent::NAME, "Send a command as a CloudEvent", send)
        .header(TRACEPARENT, "The W3C trace context, unless the event has its own.")
        .takes(CONTENT_TYPE, event)
        .json(accepted);
}

async fn send(call: Call, _: NoFields, body: Body) -> Outcome {
    call.may::<SendEvent>()?;
    let body = body::whole(body, MAX_REQUEST_BYTES).await?;
    let headers: Vec<_> = (call.headers.iter())
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let answer = call.ask(&SendEvent(inbox::structured(&headers, &body)?)).await?;
    // A sender takes any 2xx for success, and may never read the answer.
    let Some(Fact::RequestRejected { field, .. }) = answer.fact() else {
        return Ok(Json(answer).into_response());
    };
    let code = serde_json::from_value(json!(answer.data.cause)).unwrap_or(ErrorCode::Internal);
    Err(ApiError { code, field, message: answer.data.reason.unwrap_or_default() }.into())
}
