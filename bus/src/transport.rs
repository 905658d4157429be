//! What a connection's messages travel over: NATS, or something that stands in for it.

use std::sync::Arc;

use async_nats::connection::State;
use async_nats::{HeaderMap, Message};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::watch;

use crate::BusError;

/// The messages of one subscription, which ends when this is dropped.
pub type Messages = BoxStream<'static, Message>;

/// A stand-in for NATS, such as a simulated network. See [`crate::Servers::through`].
pub trait Transport: Send + Sync {
    /// Whether messages can be sent.
    fn link(&self) -> watch::Receiver<bool>;

    fn max_payload(&self) -> usize;

    fn publish(&self, message: Message);

    fn subscribe(&self, pattern: String) -> Messages;
}

#[derive(Clone)]
pub(crate) enum Wire {
    Nats(async_nats::Client),
    StandIn(Arc<dyn Transport>),
}

impl Wire {
    pub(crate) fn is_up(&self) -> bool {
        match self {
            Self::Nats(nats) => nats.connection_state() == State::Connected,
            Self::StandIn(transport) => *transport.link().borrow(),
        }
    }

    pub(crate) fn max_payload(&self) -> usize {
        match self {
            Self::Nats(nats) => nats.max_payload(),
            Self::StandIn(transport) => transport.max_payload(),
        }
    }

    pub(crate) async fn publish(
        &self,
        subject: String,
        reply: Option<String>,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<(), BusError> {
        let sent = match (self, reply) {
            (Self::Nats(nats), Some(reply)) => {
                nats.publish_with_reply_and_headers(subject, reply, headers, payload).await
            }
            (Self::Nats(nats), None) => nats.publish_with_headers(subject, headers, payload).await,
            (Self::StandIn(transport), reply) => {
                transport.publish(Message {
                    subject: subject.into(),
                    reply: reply.map(Into::into),
                    headers: Some(headers).filter(|headers| !headers.is_empty()),
                    length: payload.len(),
                    payload,
                    status: None,
                    description: None,
                });
                Ok(())
            }
        };
        sent.map_err(|error| BusError::Refused(error.to_string()))
    }

    pub(crate) async fn subscribe(&self, pattern: String) -> Result<Messages, BusError> {
        match self {
            Self::Nats(nats) => match nats.subscribe(pattern).await {
                Ok(messages) => Ok(messages.boxed()),
                Err(error) => Err(BusError::Refused(error.to_string())),
            },
            Self::StandIn(transport) => Ok(transport.subscribe(pattern)),
        }
    }
}
