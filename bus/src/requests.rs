//! Matches replies to requests. The NATS client's own matching takes only a reply's first
//! message, and keeps an entry for every request that was never answered.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use async_nats::{StatusCode, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::oneshot;

use crate::BusError;
use crate::parts::{Assembled, Assembler};

const MAX_REPLY_BYTES: usize = 1 << 30;

type Answer = Result<Bytes, BusError>;

pub(crate) struct Requests {
    inbox: String,
    next: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
    /// Dropped with the last clone of the bus, which ends the routing task.
    _alive: oneshot::Sender<()>,
}

/// One request's claim on its reply, given up on drop.
pub(crate) struct Pending<'a> {
    requests: &'a Requests,
    token: u64,
    answer: oneshot::Receiver<Answer>,
}

impl Requests {
    /// `replies` is a subscription to every subject one token below `inbox`.
    pub(crate) fn start(inbox: String, replies: Subscriber) -> Arc<Self> {
        let (alive, dropped) = oneshot::channel();
        let requests = Arc::new(Self {
            inbox,
            next: AtomicU64::new(0),
            waiting: Mutex::default(),
            _alive: alive,
        });
        tokio::spawn(route(Arc::downgrade(&requests), replies, dropped));
        requests
    }

    pub(crate) fn expect(&self) -> Pending<'_> {
        let token = self.next.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        self.waiting().insert(token, sender);
        Pending { requests: self, token, answer }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Answer>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending<'_> {
    pub(crate) fn subject(&self) -> String {
        format!("{}.{}", self.requests.inbox, self.token)
    }

    pub(crate) async fn answer(&mut self) -> Answer {
        (&mut self.answer).await.unwrap_or(Err(BusError::Disconnected))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.requests.waiting().remove(&self.token);
    }
}

async fn route(requests: Weak<Requests>, replies: Subscriber, dropped: oneshot::Receiver<()>) {
    let mut replies = replies.take_until(dropped);
    let mut assembler = Assembler::new(MAX_REPLY_BYTES);
    while let Some(message) = replies.next().await {
        let answer = if message.status == Some(StatusCode::NO_RESPONDERS) {
            Err(BusError::NoResponders)
        } else if let Assembled::Whole(bytes) =
            assembler.push(message.headers.as_ref(), message.payload)
        {
            Ok(bytes)
        } else {
            continue;
        };
        let token = message.subject.rsplit('.').next().and_then(|token| token.parse().ok());
        let waiter = token.and_then(|token| requests.upgrade()?.waiting().remove(&token));
        if let Some(waiter) = waiter {
            // The caller may have just timed out.
            let _ = waiter.send(answer);
        }
    }
}
