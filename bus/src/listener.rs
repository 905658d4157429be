//! Whole messages from one subscription.

use bytes::Bytes;
use futures_util::StreamExt;

use crate::parts::{Assembled, Assembler};
use crate::sender::{Sender, covers};
use crate::transport::Messages;

pub struct Listener {
    pattern: String,
    messages: Messages,
    assembler: Assembler,
    max_bytes: usize,
}

/// A whole message.
#[derive(Debug)]
pub struct Incoming {
    pub subject: String,
    /// Where to publish the answer, if the sender wants one in its own inbox.
    pub reply: Option<String>,
    pub payload: Result<Bytes, Oversized>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message has {bytes} bytes; the limit is {limit}")]
pub struct Oversized {
    bytes: usize,
    limit: usize,
}

impl Listener {
    pub(crate) fn new(pattern: String, messages: Messages, max_bytes: usize) -> Self {
        Self { pattern, messages, assembler: Assembler::new(max_bytes), max_bytes }
    }

    /// Safe to cancel. `None` once the connection is closed for good.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            let message = self.messages.next().await?;
            // The NATS client splits a line at spaces that the server took for part of a subject,
            // so a sender can have its message handed to a subscription that it never addressed.
            if !covers(&self.pattern, &message.subject) {
                continue;
            }
            let (subject, headers) = (message.subject.to_string(), message.headers.as_ref());
            let payload = match self.assembler.push(&subject, headers, message.payload) {
                Assembled::Whole(bytes) => Ok(bytes),
                Assembled::TooLarge(bytes) => Err(Oversized { bytes, limit: self.max_bytes }),
                Assembled::Nothing => continue,
            };
            let reply = message.reply.filter(|reply| Sender::of(&subject).owns(reply));
            return Some(Incoming {
                subject,
                reply: reply.map(|reply| reply.to_string()),
                payload,
            });
        }
    }
}
