//! JetStream sends its answers to whichever subject a login names, so one tenant can have them
//! land among another's events. They are told by their form, and dropped.

use async_nats::Message;
use godwit_events::codec;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
struct Answer {
    specversion: Option<IgnoredAny>,
    #[serde(rename = "type", default)]
    kind: String,
    stream: Option<IgnoredAny>,
    seq: Option<IgnoredAny>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    code: Option<u16>,
}

pub(super) fn is_stray(message: &Message) -> bool {
    let mut names = message.headers.iter().flat_map(|all| all.iter()).map(|it| it.0.to_string());
    if names.any(|name| name.to_lowercase().starts_with("ce-")) {
        return false;
    }
    let is_answer = |it: Answer| {
        let is_receipt = it.stream.is_some() && it.seq.is_some();
        let is_failure = it.error.is_some_and(|error| error.code.is_some());
        it.specversion.is_none() && (it.kind.starts_with("io.nats.") || is_receipt || is_failure)
    };
    // A status, a heartbeat and the answer to an acknowledgement have no payload.
    message.payload.is_empty() || codec::from_json(&message.payload).is_ok_and(is_answer)
}
