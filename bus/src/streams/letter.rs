//! A message that should be a CloudEvent.

use std::time::SystemTime;

use async_nats::Message;
use bytes::Bytes;
use godwit_events::Timestamp;
use godwit_events::feed::channels;
use uuid::Uuid;

use super::stray::is_stray;
use crate::Identity;
use crate::sender::Sender;

#[derive(Debug)]
pub struct Letter {
    /// The same each time that it is delivered.
    pub id: String,
    pub subject: String,
    pub headers: Vec<(String, String)>,
    /// Its headers are not well formed, and are left out.
    pub is_garbled: bool,
    pub payload: Bytes,
    /// When NATS took it.
    pub at: Timestamp,
    /// Where its sender waits for the answer, or the inbox for its acknowledgement.
    pub(super) reply: Option<String>,
}

impl Letter {
    pub(super) fn new(id: String, at: SystemTime, message: Message) -> Self {
        let lists = message.headers.iter().flat_map(|headers| headers.iter());
        let pairs = lists.flat_map(|(name, all)| all.iter().map(move |value| (name, value)));
        Self {
            id,
            subject: message.subject.to_string(),
            headers: pairs.map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            is_garbled: false,
            payload: message.payload,
            at: at.into(),
            reply: message.reply.map(|reply| reply.to_string()),
        }
    }

    /// NATS does not check a reply subject, so any but the sender's own is dropped.
    pub(super) fn request(message: Message) -> Option<Self> {
        // A consumer may be told to deliver here, and its messages keep their own subjects.
        if !message.subject.starts_with(channels::REQUEST) {
            return None;
        }
        let sender =
            channels::sender(channels::REQUEST, &message.subject).map(|(tenant, admin)| {
                let inbox = admin.map_or(Identity::Tenant(tenant), Identity::Admin).inbox();
                Sender { inbox, asked_node: None }
            });
        let reply = message.reply.clone().filter(|reply| sender.is_some_and(|it| it.owns(reply)));
        let message = Message { reply, ..message };
        let is_meant = message.reply.is_some() || !is_stray(&message);
        is_meant.then(|| Self::new(Uuid::new_v4().to_string(), SystemTime::now(), message))
    }
}
