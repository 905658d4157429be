//! Matches replies to requests. The NATS client's own matching takes only a reply's first
//! message, and keeps an entry for every request that was never answered.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use async_nats::{Message, StatusCode};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::BusError;
use crate::parts::{Assembled, Assembler};
use crate::sender::{Sender, covers};
use crate::transport::{Messages, Wire};

const MAX_REPLY_BYTES: usize = 1 << 30;

type Answer = Result<Bytes, BusError>;

pub(crate) struct Requests {
    /// Tells this connection's replies from those of others with the same login.
    connection: Uuid,
    next: AtomicU64,
    /// By reply subject.
    waiting: Mutex<HashMap<String, Waiter>>,
    /// The subscriptions to replies. Dropping an entry ends its routing task.
    inboxes: tokio::sync::Mutex<HashMap<String, oneshot::Sender<()>>>,
}

struct Waiter {
    asked: String,
    assembler: Assembler,
    answer: oneshot::Sender<Answer>,
}

/// One request's claim on its reply, given up on drop.
pub(crate) struct Pending<'a> {
    requests: &'a Requests,
    reply: String,
    answer: oneshot::Receiver<Answer>,
}

impl Requests {
    pub(crate) fn new() -> Arc<Self> {
        let (next, waiting, inboxes) = Default::default();
        Arc::new(Self { connection: Uuid::new_v4(), next, waiting, inboxes })
    }

    /// Listens for the reply to a request that is about to be sent on `subject`.
    pub(crate) async fn expect(
        self: &Arc<Self>,
        wire: &Wire,
        subject: &str,
    ) -> Result<Pending<'_>, BusError> {
        let Sender { inbox, asked_node } = Sender::of(subject);
        let inbox = format!("{inbox}.{}", self.connection.simple());
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        let reply = match asked_node {
            Some(node) => format!("{inbox}.{number}.{node}"),
            None => format!("{inbox}.{number}"),
        };
        let (sender, answer) = oneshot::channel();
        let assembler = Assembler::new(MAX_REPLY_BYTES);
        let waiter = Waiter { asked: subject.into(), assembler, answer: sender };
        self.waiting().insert(reply.clone(), waiter);
        let pending = Pending { requests: self, reply, answer };

        if let Entry::Vacant(place) = self.inboxes.lock().await.entry(inbox) {
            let replies = wire.subscribe(format!("{}.>", place.key())).await?;
            let (alive, dropped) = oneshot::channel();
            tokio::spawn(route(Arc::downgrade(self), replies, dropped));
            place.insert(alive);
        }
        Ok(pending)
    }

    /// Fails the requests that need a subject which the server has just refused us.
    pub(crate) fn forbid(&self, subject: &str) {
        let mut waiting = self.waiting();
        let needs = |reply: &String, it: &mut Waiter| it.asked == subject || covers(subject, reply);
        for (_, waiter) in waiting.extract_if(needs) {
            let _ = waiter.answer.send(Err(BusError::Forbidden(waiter.asked)));
        }
    }

    fn deliver(&self, message: Message) {
        let (mut waiting, reply) = (self.waiting(), message.subject.as_str());
        let Some(waiter) = waiting.get_mut(reply) else { return };
        let answer = if message.status == Some(StatusCode::NO_RESPONDERS) {
            Err(BusError::NoResponders)
        } else if let Assembled::Whole(bytes) =
            waiter.assembler.push(reply, message.headers.as_ref(), message.payload)
        {
            Ok(bytes)
        } else {
            return;
        };
        if let Some(waiter) = waiting.remove(reply) {
            // The caller may have just timed out.
            let _ = waiter.answer.send(answer);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<String, Waiter>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending<'_> {
    pub(crate) fn reply(&self) -> &str {
        &self.reply
    }

    pub(crate) async fn answer(&mut self) -> Answer {
        (&mut self.answer).await.unwrap_or(Err(BusError::Disconnected))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.requests.waiting().remove(&self.reply);
    }
}

async fn route(requests: Weak<Requests>, replies: Messages, dropped: oneshot::Receiver<()>) {
    let mut replies = replies.take_until(dropped);
    while let Some((message, requests)) = replies.next().await.zip(requests.upgrade()) {
        requests.deliver(message);
    }
}
