//! CloudEvents on NATS and in JetStream, as the leader uses them.
//!
//! It has a connection of its own. So nothing that JetStream does or fails to do, and no message
//! that a sender leaves there, can hold up clients, agents or Raft.

mod feed;
mod inbox;
mod letter;
pub(crate) mod rights;
mod stray;

use std::fmt::Display;
use std::future::ready;
use std::time::Duration;

use async_nats::jetstream::stream::{Config, Stream, SubjectTransform};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, HeaderMap};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use godwit_events::feed::{CONTENT_TYPE, channels};
use godwit_events::inbox::DeadLetter;
use godwit_events::{TenantName, codec};
use uuid::Uuid;

pub use self::feed::Feed;
pub use self::inbox::{Inbox, Senders};
pub use self::letter::Letter;
use crate::{Identity, Servers, nearest};

/// How long the inbox and the dead letters keep a message.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_DEAD_LETTERS: i64 = 10_000;
/// Consumers of one stream.
const MAX_READERS: i32 = 256;
/// Streams are written under this and a secret; see [`Streams::readable`].
const FILL: &str = "godwit.v1.fill";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamSettings {
    /// By default 3 where NATS is a cluster, and otherwise 1.
    pub replicas: Option<usize>,
    /// How many events each feed keeps, and how far back in history one is rebuilt from.
    pub feed_events: u32,
}

impl Default for StreamSettings {
    fn default() -> Self {
        Self { replicas: None, feed_events: 1_000_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StreamError(String);

fn cannot<E: Display>(what: &str) -> impl FnOnce(E) -> StreamError {
    move |error| StreamError(format!("JetStream cannot {what}: {error}"))
}

/// Clones share the connection.
#[derive(Clone)]
pub struct Streams {
    nats: Client,
    jetstream: Context,
    settings: StreamSettings,
}

impl Streams {
    pub async fn connect(
        servers: &Servers,
        name: &str,
        settings: StreamSettings,
    ) -> Result<Self, StreamError> {
        let options = || {
            (servers.connect_options().name(name))
                .custom_inbox_prefix(Identity::Coordinator.inbox())
                .ping_interval(Duration::from_secs(2))
                .reconnect_delay_callback(|tries| Duration::from_millis(25 * tries.min(20) as u64))
        };
        let connected = nearest::connect(servers, options).await;
        let nats = connected.map_err(|e| StreamError(format!("cannot connect to NATS: {e}")))?;
        Ok(Self { jetstream: jetstream::new(nats.clone()), nats, settings })
    }

    /// The events whose senders wait for an answer. JetStream has no part in these.
    pub async fn requests(
        &self,
        senders: Senders,
    ) -> Result<BoxStream<'static, Letter>, StreamError> {
        let tokens = match senders {
            Senders::Tenants => "*",
            Senders::Admins => "*.>",
        };
        let messages = self.nats.subscribe(format!("{}.{tokens}", channels::REQUEST)).await;
        let messages = messages.map_err(|error| StreamError(error.to_string()))?;
        Ok(messages.filter_map(|message| ready(Letter::request(message))).boxed())
    }

    /// Does nothing unless the sender waits in its own inbox. One that hears nothing asks again.
    pub async fn answer(&self, letter: &Letter, event: Vec<u8>) {
        if let Some(reply) = letter.reply.clone() {
            let _ = self.nats.publish_with_headers(reply, structured(), event.into()).await;
        }
    }

    /// The tenants that have a feed.
    pub async fn tenants(&self) -> Result<Vec<TenantName>, StreamError> {
        let names: Result<Vec<_>, _> = self.jetstream.stream_names().try_collect().await;
        let tenant = |name: &String| name.strip_prefix(channels::FEED_STREAM_PREFIX)?.parse().ok();
        Ok(names.map_err(cannot("list its streams"))?.iter().filter_map(tenant).collect())
    }

    /// Tells those who listen now, and keeps it for those who come later.
    pub async fn bury(
        &self,
        tenant: Option<&TenantName>,
        letter: &DeadLetter,
    ) -> Result<(), StreamError> {
        let payload = Bytes::from(codec::to_json(letter));
        let live = channels::dead_letters(tenant);
        let _ = self.nats.publish_with_headers(live, structured(), payload.clone()).await;

        let subject = self.open_dead_letters(tenant).await?;
        let mut headers = structured();
        headers.insert("Nats-Msg-Id", letter.id.as_str());
        let stored =
            async { self.jetstream.publish_with_headers(subject, headers, payload).await?.await };
        stored.await.map(drop).map_err(cannot("keep a dead letter"))
    }

    /// Gives the subject to write to.
    async fn open_dead_letters(&self, tenant: Option<&TenantName>) -> Result<String, StreamError> {
        let limits =
            Config { max_messages: MAX_DEAD_LETTERS, max_age: KEPT_FOR, ..Config::default() };
        let (name, subject) =
            (channels::dead_letter_stream(tenant), channels::dead_letters(tenant));
        Ok(self.readable(name, subject, "", limits).await?.1)
    }

    /// A stream that tenants read, with the subject that it is filled through.
    ///
    /// That subject is a secret, which JetStream swaps for the public one. It sends its own answers
    /// wherever a client asks, so a tenant could have it write into a stream with a known subject.
    async fn readable(
        &self,
        name: String,
        public: String,
        wildcard: &str,
        limits: Config,
    ) -> Result<(Stream, String), StreamError> {
        let source = format!("{FILL}.{}{wildcard}", Uuid::new_v4().simple());
        let subjects = vec![source.clone()];
        let subject_transform = Some(SubjectTransform { source, destination: public + wildcard });
        let config =
            Config { name, subjects, subject_transform, max_consumers: MAX_READERS, ..limits };
        let stream = self.ensure(config).await?;
        let secret = stream.cached_info().config.subjects.first();
        let secret = secret.and_then(|subject| subject.strip_suffix(wildcard)).map(String::from);
        Ok((stream, secret.ok_or_else(|| StreamError("a stream's subjects were changed".into()))?))
    }

    /// Makes the stream, or brings what an operator may set up to date.
    async fn ensure(&self, mut wanted: Config) -> Result<Stream, StreamError> {
        let usual = if self.nats.server_info().cluster.is_some() { 3 } else { 1 };
        wanted.num_replicas = self.settings.replicas.unwrap_or(usual);
        let stream = self.jetstream.get_or_create_stream(wanted.clone()).await;
        let stream = stream.map_err(cannot("open a stream"))?;
        let found = &stream.cached_info().config;
        let num_replicas = self.settings.replicas.unwrap_or(found.num_replicas);
        let updated = Config { num_replicas, max_messages: wanted.max_messages, ..found.clone() };
        if updated != *found {
            self.jetstream.update_stream(updated).await.map_err(cannot("change a stream"))?;
        }
        Ok(stream)
    }
}

fn structured() -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("Content-Type", CONTENT_TYPE);
    headers
}
