//! One audience's stream, and how far through history it has been filled.

use godwit_bus::{Feed, StreamError, Streams};
use godwit_events::Seq;
use godwit_events::feed::{Cursor, FeedEvent, Timeline};

use super::Audience;
use crate::leader::Office;

/// A feed that is given none of this many events gets a bookmark.
const BOOKMARK_EVERY: u64 = 50_000;

pub(super) struct Outlet {
    feed: Feed,
    /// It has all its events up to this one.
    pub(super) through: Seq,
    /// What its next message follows: the last message, or the end of what it was never given.
    follows: Seq,
    /// Where a new leader would go on from.
    marked: Seq,
}

impl Outlet {
    /// An empty one is filled from the last `span` events.
    pub(super) async fn open(
        office: &Office,
        streams: &Streams,
        audience: &Audience,
        span: u64,
    ) -> anyhow::Result<Self> {
        let mut feed = streams.open_feed(audience.tenant()).await?;
        // Only a true leader may take an event that it does not know for another history's.
        office.coordinator.member.confirm(office.term).await?;
        let state = office.state();
        let locate = |cursor: Cursor| state.timeline().locate(cursor, state.head().seq);
        let horizon = state.head().seq.saturating_sub(span);
        let (follows, through) = match feed.last().map(locate) {
            Some(Ok(last)) => {
                (last, feed.bookmark().and_then(|it| locate(it).ok()).unwrap_or(last))
            }
            Some(Err(_)) => {
                tracing::warn!("{audience} holds another history, and is being built again");
                feed.clear().await?;
                (horizon, horizon)
            }
            None => (horizon, horizon),
        };
        Ok(Self { feed, through, follows, marked: through })
    }

    /// `events` are all of its own up to `through`.
    pub(super) async fn fill(
        &mut self,
        timeline: Timeline,
        events: &[FeedEvent],
        through: Seq,
    ) -> Result<(), StreamError> {
        self.feed.append(timeline.cursor(self.follows), events).await?;
        self.through = through;
        if let Some(last) = events.last() {
            (self.follows, self.marked) = (last.data.seq, last.data.seq);
        } else if through - self.marked >= BOOKMARK_EVERY {
            self.feed.set_bookmark(timeline.cursor(through)).await?;
            self.marked = through;
        }
        Ok(())
    }

    /// The events up to this one are gone from history. Its next message will show the gap.
    pub(super) fn skip_through(&mut self, gone: Seq) {
        if self.through < gone {
            (self.through, self.follows, self.marked) = (gone, gone, gone);
        }
    }

    pub(super) async fn is_intact(&self) -> bool {
        self.feed.is_intact().await.unwrap_or(false)
    }
}
