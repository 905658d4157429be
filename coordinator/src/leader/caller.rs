//! Reading a request, and answering it exactly once.

use bytes::Bytes;
use godwit_bus::{Bus, Oversized};
use godwit_events::api::{ApiError, ErrorCode, Reply};
use godwit_events::codec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::telemetry::RequestTimer;

/// Whoever waits for an answer. If it is dropped unanswered, they are told to ask again.
pub(crate) struct Caller {
    bus: Bus,
    reply: Option<String>,
    timer: Option<RequestTimer>,
}

impl Caller {
    pub(super) fn new(bus: &Bus, reply: Option<String>) -> Self {
        Self { bus: bus.clone(), reply, timer: None }
    }

    pub(super) fn timed(mut self, timer: RequestTimer) -> Self {
        self.timer = Some(timer);
        self
    }

    fn stop_timer(&mut self, error: Option<&ApiError>) {
        self.timer.take().into_iter().for_each(|timer| timer.stop(error));
    }

    pub(crate) async fn answer<T: Serialize>(mut self, result: Result<T, ApiError>) {
        self.stop_timer(result.as_ref().err());
        if let Some(subject) = self.reply.take() {
            // A caller that hears nothing asks again.
            let _ = self.bus.publish(subject, encode(result)).await;
        }
    }

    pub(crate) async fn refuse(self, error: ApiError) {
        self.answer::<()>(Err(error)).await;
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if let (Some(subject), Ok(runtime)) =
            (self.reply.take(), tokio::runtime::Handle::try_current())
        {
            let error = unavailable("the leader is changing");
            self.stop_timer(Some(&error));
            let answer = encode::<()>(Err(error));
            let bus = self.bus.clone();
            runtime.spawn(async move { bus.publish(subject, answer).await });
        }
    }
}

fn encode<T: Serialize>(result: Result<T, ApiError>) -> Bytes {
    codec::to_json(&Reply::from(result)).into()
}

pub(crate) fn unavailable(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::Unavailable, message)
}

/// An empty payload reads as `{}`.
pub(super) fn parse<T: DeserializeOwned>(
    payload: &Result<Bytes, Oversized>,
) -> Result<T, ApiError> {
    match payload {
        Ok(bytes) if bytes.trim_ascii().is_empty() => Ok(codec::from_json(b"{}")?),
        Ok(bytes) => Ok(codec::from_json(bytes)?),
        Err(oversized) => Err(ApiError::invalid("payload", oversized.to_string())),
    }
}
