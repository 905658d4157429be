//! The events that senders have left, oldest first.
//!
//! JetStream redelivers a message after newer ones. So each opening has a new consumer, which
//! starts from the oldest message that is not acknowledged, and any lost delivery is an error.

use std::time::Duration;

use async_nats::Subscriber;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RawMessage, RetentionPolicy, Stream};
use async_nats::jetstream::{self, ErrorCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use godwit_events::feed::channels::{INBOX, INBOX_STREAM};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use uuid::Uuid;

use super::stray::is_stray;
use super::{KEPT_FOR, Letter, StreamError, Streams, cannot};

/// Waiting events of one sender. JetStream refuses more.
const MAX_WAITING: i64 = 100_000;
/// One pull asks for this much, and waits this long for it.
const PULL_MESSAGES: usize = 256;
const PULL: &str = r#"{"batch": 256, "max_bytes": 16777216, "expires": 2000000000}"#;
/// At the end of a pull, how many of its messages were not sent.
const UNSENT_HEADER: &str = "Nats-Pending-Messages";
/// JetStream says so when a pull has ended, so a longer silence means that it was lost.
const PULL_PATIENCE: Duration = Duration::from_secs(5);
/// When one that was left unacknowledged is delivered again.
const ACK_WAIT: Duration = Duration::from_secs(60);
const READ: &str = "deliver the inbox";
const LOST: &str = "a message was lost on its way";

/// Each has a queue of its own, so that no flood of jobs is in the way of a reclaim.
#[derive(Clone, Copy, Debug)]
pub enum Senders {
    Tenants,
    Admins,
}

pub struct Inbox {
    streams: Streams,
    stream: Stream,
    filter: String,
    consumer: String,
    /// Where its messages come, once the consumer is made.
    deliveries: Option<(String, Subscriber)>,
    delivered: u64,
    /// What the current pull has yet to bring.
    awaited: usize,
    /// JetStream's number for the garbled message that was last given out.
    garbled: u64,
}

impl Streams {
    /// It takes the inbox from whichever leader had it.
    pub async fn open_inbox(&self, senders: Senders) -> Result<Inbox, StreamError> {
        let config = Config {
            name: INBOX_STREAM.into(),
            subjects: vec![format!("{INBOX}.*"), format!("{INBOX}.*.*")],
            retention: RetentionPolicy::WorkQueue,
            max_age: KEPT_FOR,
            max_messages: -1,
            max_messages_per_subject: MAX_WAITING,
            discard: DiscardPolicy::New,
            discard_new_per_subject: true,
            // The least allowed. JetStream would take two tenants' `Nats-Msg-Id`s for one.
            duplicate_window: Duration::from_millis(100),
            ..Config::default()
        };
        let stream = self.ensure(config).await?;
        let (prefix, filter) = match senders {
            Senders::Tenants => ("tenants-", format!("{INBOX}.*")),
            Senders::Admins => ("admins-", format!("{INBOX}.*.*")),
        };
        let names: Vec<_> = stream.consumer_names().try_collect().await.map_err(cannot(READ))?;
        for old in names.iter().filter(|name| name.starts_with(prefix)) {
            stream.delete_consumer(old).await.map_err(cannot(READ))?;
        }
        let consumer = format!("{prefix}{}", Uuid::new_v4().simple());
        let (streams, deliveries) = (self.clone(), None);
        Ok(Inbox {
            streams,
            stream,
            filter,
            consumer,
            deliveries,
            delivered: 0,
            awaited: 0,
            garbled: 0,
        })
    }
}

impl Inbox {
    /// Those that have come, or none after a short wait. After an error, open the inbox again.
    pub async fn next(&mut self) -> Result<Vec<Letter>, StreamError> {
        if self.deliveries.is_none() {
            if let Some(letter) = self.garbled_first().await? {
                return Ok(vec![letter]);
            }
            self.deliveries = Some(self.subscribe().await?);
        }
        let Self { streams, consumer, deliveries: Some((reply, messages)), .. } = self else {
            unreachable!("the consumer was just made");
        };
        if self.awaited == 0 {
            let pull = format!("$JS.API.CONSUMER.MSG.NEXT.{INBOX_STREAM}.{consumer}");
            let asked = streams.nats.publish_with_reply(pull, reply.clone(), PULL.into()).await;
            self.awaited = asked.map(|()| PULL_MESSAGES).map_err(cannot(READ))?;
        }
        let first = timeout(PULL_PATIENCE, messages.next()).await.ok().flatten();
        let (mut next, mut letters) = (Some(first.ok_or("silence").map_err(cannot(READ))?), vec![]);
        while let Some(message) = next.take() {
            let message = jetstream::Message { message, context: streams.jetstream.clone() };
            let Ok(info) = message.info() else {
                match message.description.as_deref().unwrap_or("nobody answers") {
                    // This follows a pull's last message, and so is about the pull before.
                    "Batch Completed" => break,
                    "Request Timeout" | "Message Size Exceeds MaxBytes" => {}
                    why => return Err(cannot(READ)(why)),
                }
                let unsent = message.headers.as_ref().and_then(|all| all.get(UNSENT_HEADER));
                if unsent.is_some_and(|unsent| unsent.as_str().parse() != Ok(self.awaited)) {
                    return Err(cannot(READ)(LOST));
                }
                self.awaited = 0;
                break;
            };
            self.delivered += 1;
            if info.consumer_sequence != self.delivered {
                return Err(cannot(READ)(LOST));
            }
            let (id, at) = (id_of(info.stream_sequence, info.published), info.published.into());
            if is_stray(&message) {
                message.ack().await.map_err(cannot(READ))?;
            } else {
                letters.push(Letter::new(id, at, message.message));
            }
            self.awaited -= 1;
            if self.awaited > 0 {
                next = messages.next().now_or_never().flatten();
            }
        }
        Ok(letters)
    }

    /// Removes it from the inbox. If that is lost, it is only delivered again.
    pub async fn acknowledge(&self, letter: Letter) -> Result<(), StreamError> {
        match letter.reply {
            Some(ack) => self.streams.nats.publish(ack, "+ACK".into()).await.map_err(cannot(READ)),
            None => self.stream.delete_message(self.garbled).await.map(drop).map_err(cannot(READ)),
        }
    }

    async fn subscribe(&self) -> Result<(String, Subscriber), StreamError> {
        let config = pull::Config {
            durable_name: Some(self.consumer.clone()),
            filter_subject: self.filter.clone(),
            ack_wait: ACK_WAIT,
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        self.stream.create_consumer(config).await.map_err(cannot(READ))?;
        let reply = self.streams.nats.new_inbox();
        Ok((reply.clone(), self.streams.nats.subscribe(reply).await.map_err(cannot(READ))?))
    }

    /// The NATS client drops its connection over a header that it cannot parse, and JetStream would
    /// deliver that message for ever. So the oldest is first fetched as JSON, and looked at.
    async fn garbled_first(&mut self) -> Result<Option<Letter>, StreamError> {
        #[derive(Serialize)]
        struct Get<'a> {
            seq: u64,
            next_by_subj: &'a str,
        }
        #[derive(Deserialize)]
        struct Got {
            message: RawMessage,
        }
        let get = Get { seq: 1, next_by_subj: &self.filter };
        let got = self.streams.jetstream.request(format!("STREAM.MSG.GET.{INBOX_STREAM}"), &get);
        let message = match got.await.map_err(cannot(READ))? {
            Response::Ok(Got { message }) => message,
            Response::Err { error } if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => {
                return Ok(None);
            }
            Response::Err { error } => return Err(cannot(READ)(error)),
        };
        let decode = |text: &str| BASE64_STANDARD.decode(text).unwrap_or_default();
        if message.headers.as_deref().is_none_or(|headers| is_well_formed(&decode(headers))) {
            return Ok(None);
        }
        self.garbled = message.sequence;
        Ok(Some(Letter {
            id: id_of(message.sequence, message.time),
            subject: message.subject,
            headers: Vec::new(),
            is_garbled: true,
            payload: decode(&message.payload).into(),
            at: std::time::SystemTime::from(message.time).into(),
            reply: None,
        }))
    }
}

/// A stream that was wiped uses its numbers again.
fn id_of(sequence: u64, stored: async_nats::datetime::DateTime) -> String {
    format!("inbox-{}-{sequence}", stored.unix_timestamp())
}

fn is_well_formed(headers: &[u8]) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_graphic());
    let is_header = |line: &str| {
        line.split_once(':').is_some_and(|(name, value)| is_name(name) && !value.contains('\r'))
    };
    // JetStream's own have a status there.
    let is_opening = |line: &str| match line.strip_prefix("NATS/1.0").map(str::as_bytes) {
        Some([b' ', b'1'..=b'5', b'0'..=b'9', b'0'..=b'9', rest @ ..]) => {
            matches!(rest, [] | [b' ', ..]) && !rest.contains(&b'\r')
        }
        rest => rest.is_some_and(<[u8]>::is_empty),
    };
    str::from_utf8(headers).is_ok_and(|text| {
        let mut lines = text.lines();
        lines.next().is_some_and(is_opening) && lines.all(|line| line.is_empty() || is_header(line))
    })
}
