//! Pages of the caller's feed, straight from history. JetStream has no part in it.

use std::ops::RangeInclusive;

use godwit_artifacts::StoreError;
use godwit_events::api::{ApiError, FeedPage, ReadFeed};
use godwit_events::feed::FeedEvent;
use godwit_events::limits::MAX_PAGE_ITEMS;
use godwit_events::units::Span;
use godwit_events::{Seq, codec};
use godwit_scheduler::State;
use tokio::time::Instant;

use super::events::{MAX_LOOKUPS, MAX_SCANNED, family_of};
use super::{Asked, PAGE_BYTES, Read, internal};
use crate::leader::feed::{Audience, Tags};

impl Read for ReadFeed {
    fn wait(&self) -> Span {
        self.wait
    }

    async fn answer(self, asked: &Asked) -> Result<FeedPage, ApiError> {
        let limit = match self.limit {
            Some(0) => return Err(ApiError::invalid("limit", "ask for at least 1 event")),
            limit => limit.unwrap_or(MAX_PAGE_ITEMS).min(MAX_PAGE_ITEMS),
        };
        let mut state = asked.state();
        let located = self.after.map(|after| state.timeline().locate(after, state.head().seq));
        let located = located.transpose().map_err(|why| ApiError::invalid("after", why))?;
        let (mut query, mut after) = (Query { asked, family: None, limit }, located.unwrap_or(0));
        if let Some(job) = &self.job {
            let (family, first) = family_of(asked, &state, job).await?;
            (query.family, after) = (Some(family), after.max(first.saturating_sub(1)));
        }
        loop {
            let (events, next) = match query.page(&state, after).await {
                Ok(page) => page,
                Err(error) => match (asked.readable_after(after).await?, self.after) {
                    (None, _) => return Err(internal(error)),
                    (Some(start), None) => (Vec::new(), start),
                    (Some(start), Some(cursor)) => {
                        let advice = format!(
                            "the cursor {cursor} is too old: the store no longer has the events \
                             up to {start}; start again with no cursor, or from `now`"
                        );
                        return Err(ApiError::invalid("after", advice));
                    }
                },
            };
            let caught_up = next >= state.head().seq;
            if !events.is_empty() || !caught_up || Instant::now() >= asked.deadline {
                return Ok(FeedPage { events, next: state.timeline().cursor(next), caught_up });
            }
            after = next;
            state = asked.state_when(asked.deadline, |state| state.head().seq > after).await;
        }
    }
}

impl crate::leader::Office {
    /// If the events that follow `after` have been deleted from the archive: the last of those.
    pub(crate) async fn readable_after(&self, after: Seq) -> Result<Option<Seq>, ApiError> {
        let oldest = self.store.history().oldest_event().await.map_err(internal)?;
        Ok(oldest.map(|oldest| oldest.saturating_sub(1)).filter(|gone| after < *gone))
    }
}

struct Query<'a> {
    asked: &'a Asked,
    /// Only these jobs, which are the caller's.
    family: Option<RangeInclusive<u64>>,
    limit: usize,
}

impl Query<'_> {
    /// With the last event that was looked at.
    async fn page(&self, state: &State, after: Seq) -> Result<(Vec<FeedEvent>, Seq), StoreError> {
        let Self { asked, family, limit } = self;
        let own = asked.tenant.clone();
        let mut tags = Tags::within((!asked.is_admin() || family.is_some()).then(|| own.clone()));
        let audience = if asked.is_admin() { Audience::Admins } else { Audience::Tenant(own) };
        let through = state.head().seq.min(after.saturating_add(MAX_SCANNED));
        let mut history = asked.coordinator.history.read(&asked.store, after, through);
        let (mut events, mut bytes, mut next) = (Vec::new(), 0, after);
        while let Some(batches) = history.next().await? {
            for batch in &batches {
                for record in batch.records() {
                    let is_full = events.len() == *limit || bytes >= PAGE_BYTES;
                    if record.seq > through || is_full || tags.lookups() >= MAX_LOOKUPS {
                        return Ok((events, next));
                    }
                    next = next.max(record.seq);
                    let job = record.event.job();
                    let is_kin = |ids: &RangeInclusive<_>| job.is_some_and(|j| ids.contains(&j.0));
                    if record.seq > after && family.as_ref().is_none_or(is_kin) {
                        let tag = tags.of(record.event, state, &asked.store).await?;
                        let event = audience.tell(state.timeline(), record, tag.as_ref());
                        bytes += event.as_ref().map_or(0, |event| codec::to_json(event).len());
                        events.extend(event);
                    }
                }
            }
        }
        Ok((events, next))
    }
}
