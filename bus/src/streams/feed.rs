//! One feed's stream. Its own last message says how far it has got, so nothing else need be kept
//! in step with it: after a failover, a wipe or a lost tail, filling goes on from there.

use async_nats::jetstream::Context;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind, Stream};
use godwit_events::feed::{Cursor, FeedEvent, channels};
use godwit_events::{TenantName, codec};
use serde::Deserialize;

use super::{StreamError, Streams, cannot, structured};

/// Messages that may await JetStream's answer.
const IN_FLIGHT: usize = 256;
/// A key of the stream's metadata; see [`Feed::bookmark`].
const BOOKMARK: &str = "godwit_bookmark";

pub struct Feed {
    jetstream: Context,
    stream: Stream,
    /// What its subjects start with as they are written, and as they are read.
    secret: String,
    public: String,
    /// JetStream's own number for the last message.
    stored: u64,
    last: Option<Cursor>,
}

#[derive(Deserialize)]
struct Identified {
    id: Cursor,
}

impl Streams {
    /// Also makes the stream of dead letters, so that a reader need not wait for the first.
    pub async fn open_feed(&self, tenant: Option<&TenantName>) -> Result<Feed, StreamError> {
        self.open_dead_letters(tenant).await?;
        // It has no limit by age, which would take the last message too.
        let limits = Config { max_messages: self.settings.feed_events.into(), ..Config::default() };
        let (name, public) = (channels::feed_stream(tenant), channels::feed(tenant));
        let (stream, secret) = self.readable(name, public.clone(), ".>", limits).await?;
        // Read before the last message. If another leader writes between, the next write fails.
        let stored = stream.cached_info().state.last_sequence;
        let jetstream = self.jetstream.clone();
        let mut feed = Feed { jetstream, stream, secret, public, stored, last: None };
        feed.last = feed.read_last().await?;
        Ok(feed)
    }
}

impl Feed {
    /// Of its last message.
    pub fn last(&self) -> Option<Cursor> {
        self.last
    }

    /// Whether it still ends as this leader left it.
    pub async fn is_intact(&self) -> Result<bool, StreamError> {
        Ok(self.read_last().await? == self.last)
    }

    async fn read_last(&self) -> Result<Option<Cursor>, StreamError> {
        match self.stream.get_last_raw_message_by_subject(&format!("{}.>", self.public)).await {
            Ok(message) => Ok(codec::from_json(&message.payload).ok().map(|it: Identified| it.id)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(cannot("read a feed")(error)),
        }
    }

    /// `after` is what the first of them follows. After an error, open the feed again.
    ///
    /// Each write names the message that it must come after. So none can leave a gap, and two
    /// leaders cannot both make the same one.
    pub async fn append(
        &mut self,
        mut after: Cursor,
        events: &[FeedEvent],
    ) -> Result<(), StreamError> {
        const WHAT: &str = "add to a feed";
        for some in events.chunks(IN_FLIGHT) {
            let mut answers = Vec::new();
            for event in some {
                let message = (PublishMessage::build().headers(structured()))
                    .header(channels::AFTER_HEADER, after.to_string())
                    .expected_last_sequence(self.stored)
                    .payload(codec::to_json(event).into());
                let subject = format!("{}.{}", self.secret, event.short_type());
                let sent = self.jetstream.send_publish(subject, message).await;
                answers.push(sent.map_err(cannot(WHAT))?);
                (self.stored, self.last, after) = (self.stored + 1, Some(event.id), event.id);
            }
            for answer in answers {
                answer.await.map_err(cannot(WHAT))?;
            }
        }
        Ok(())
    }

    /// Drops every message.
    pub async fn clear(&mut self) -> Result<(), StreamError> {
        self.last = None;
        self.stream.purge().await.map(drop).map_err(cannot("empty a feed"))
    }

    /// As it was when the feed was opened: an event up to which it lacks nothing. It spares a new
    /// leader the search through all that has happened since an idle tenant's last event.
    pub fn bookmark(&self) -> Option<Cursor> {
        let text = self.stream.cached_info().config.metadata.get(BOOKMARK)?;
        let (last, through) = text.split_once(' ')?;
        (self.last == Some(last.parse().ok()?)).then(|| through.parse().ok())?
    }

    pub async fn set_bookmark(&self, through: Cursor) -> Result<(), StreamError> {
        const WHAT: &str = "change a stream";
        let Some(last) = self.last else { return Ok(()) };
        let mut config = self.stream.get_info().await.map_err(cannot(WHAT))?.config;
        config.metadata.insert(BOOKMARK.into(), format!("{last} {through}"));
        self.jetstream.update_stream(config).await.map(drop).map_err(cannot(WHAT))
    }
}
