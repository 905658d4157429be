//! Keeps every audience's stream level with history. One reading of an event serves them all.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use godwit_artifacts::StoreError;
use godwit_bus::{StreamSettings, Streams};
use godwit_events::feed::FeedEvent;
use godwit_events::{Seq, TenantName};
use godwit_scheduler::State;
use tokio::time::{Instant, sleep};

use super::outlet::Outlet;
use super::{Audience, PAUSE, Tags};
use crate::leader::Office;

/// How soon a stream that is wiped while nothing happens is noticed.
const CHECK_EVERY: Duration = Duration::from_secs(3);
/// Lets a job start first, and events gather so that they are written together.
const BREATH: Duration = Duration::from_millis(20);
/// Writing an event to its feeds costs more than deciding it. So while inputs crowd in, each step
/// is followed by a rest of up to this many times its length.
const REST_FACTOR: u32 = 9;
/// One step reads this many events of history, or stops once it has this many to write.
const STEP: usize = 4096;
/// A stream that is further behind than this does not hold back those that are nearer.
const NEAR: u64 = 20_000;
const HISTORY: &str = "reading history for the feeds";

struct Publisher<'a> {
    office: &'a Office,
    streams: &'a Streams,
    settings: StreamSettings,
    open: BTreeMap<Audience, Outlet>,
    /// With when each is next to be opened.
    closed: BTreeMap<Audience, Instant>,
    has_listed: bool,
    tags: Tags,
}

pub(super) async fn keep_publishing(
    office: &Office,
    streams: &Streams,
    settings: StreamSettings,
) -> Infallible {
    let (open, tags) = Default::default();
    let closed = BTreeMap::from([(Audience::Admins, Instant::now())]);
    let mut it = Publisher { office, streams, settings, open, closed, has_listed: false, tags };
    office.state().owners().iter().chain([&TenantName::default()]).for_each(|name| it.enrol(name));
    let mut next_check = Instant::now();
    loop {
        if next_check <= Instant::now() {
            it.check().await;
            next_check = Instant::now() + CHECK_EVERY;
        }
        office.state().tenants().tenants.keys().for_each(|name| it.enrol(name));
        it.open_those_due().await;

        let (state, began) = (office.state(), Instant::now());
        let head = state.head().seq;
        let (near, far) = (it.furthest_behind(head.saturating_sub(NEAR)), it.furthest_behind(0));
        for after in near.into_iter().chain(far.filter(|_| far != near)).filter(|at| *at < head) {
            it.step(&state, after).await;
        }
        let slowest = it.furthest_behind(0);
        office.streams.published_through(slowest);
        drop(state);
        let rested = Instant::now() + began.elapsed() * REST_FACTOR;
        while office.is_crowded() && Instant::now() < rested {
            sleep(BREATH).await;
        }
        if slowest.is_none_or(|slowest| slowest >= head) {
            it.tags = Tags::default();
            let wake = it.closed.values().copied().fold(next_check, Instant::min);
            office.state_when(wake, |state| state.head().seq > head).await;
            sleep(BREATH).await;
        }
    }
}

impl Publisher<'_> {
    fn enrol(&mut self, tenant: &TenantName) {
        let audience = Audience::Tenant(tenant.clone());
        if !self.open.contains_key(&audience) {
            self.closed.entry(audience).or_insert_with(Instant::now);
        }
    }

    fn furthest_behind(&self, from: Seq) -> Option<Seq> {
        self.open.values().map(|outlet| outlet.through).filter(|through| *through >= from).min()
    }

    async fn check(&mut self) {
        if !self.has_listed
            && let Ok(tenants) = self.streams.tenants().await
        {
            tenants.iter().for_each(|tenant| self.enrol(tenant));
            self.has_listed = true;
        }
        let intact = join_all(self.open.values().map(Outlet::is_intact)).await;
        for (audience, is_intact) in Vec::from_iter(self.open.keys().cloned().zip(intact)) {
            if !is_intact {
                self.close(audience, "its stream is out of reach, or has lost events");
            }
        }
    }

    fn close(&mut self, audience: Audience, why: impl ToString) {
        self.office.streams.report(&audience.to_string(), Some(why));
        let pause = if self.open.remove(&audience).is_some() { PAUSE } else { PAUSE * 4 };
        self.closed.insert(audience, Instant::now() + pause);
    }

    async fn open_those_due(&mut self) {
        let now = Instant::now();
        let due = Vec::from_iter(self.closed.extract_if(.., |_, at| *at <= now).map(|it| it.0));
        let span = self.settings.feed_events.into();
        let opening = due.iter().map(|it| Outlet::open(self.office, self.streams, it, span));
        let opened = join_all(opening).await;
        for (audience, outlet) in due.into_iter().zip(opened) {
            audience.tenant().inspect(|tenant| self.office.streams.feed_opened(tenant));
            match outlet {
                Ok(outlet) => {
                    if outlet.through >= self.office.state().head().seq {
                        self.office.streams.report(&audience.to_string(), None::<&str>);
                    }
                    self.open.insert(audience, outlet);
                }
                Err(error) => self.close(audience, error),
            }
        }
    }

    /// Takes the streams that are at `after`, and any that it passes, some way on.
    async fn step(&mut self, state: &State, after: Seq) {
        let (mut news, through) = match self.read(state, after).await {
            Ok(read) => read,
            Err(error) => return self.pass_what_is_gone(after, error).await,
        };
        self.office.streams.report(HISTORY, None::<&str>);
        let due = self.open.iter_mut().filter(|(_, it)| (after..through).contains(&it.through));
        let filling = due.map(|(audience, outlet)| {
            let events = news.remove(audience).unwrap_or_default();
            async move { (audience.clone(), outlet.fill(state.timeline(), &events, through).await) }
        });
        for (audience, filled) in join_all(filling).await {
            match filled {
                Ok(()) => self.office.streams.report(&audience.to_string(), None::<&str>),
                Err(error) => self.close(audience, error),
            }
        }
    }

    /// What is new to each audience, and the last event that was read.
    async fn read(
        &mut self,
        state: &State,
        after: Seq,
    ) -> Result<(BTreeMap<Audience, Vec<FeedEvent>>, Seq), StoreError> {
        let (office, last) = (self.office, state.head().seq.min(after + STEP as u64));
        let mut history = office.coordinator.history.read(&office.store, after, last);
        let (mut news, mut count, mut through) = (BTreeMap::<_, Vec<_>>::new(), 0, after);
        while let Some(batches) = history.next().await? {
            for batch in &batches {
                for record in batch.records() {
                    if record.seq > last || count >= STEP {
                        return Ok((news, through));
                    } else if record.seq <= after {
                        continue;
                    }
                    // This thread also carries Raft's heartbeats.
                    tokio::task::consume_budget().await;
                    let tag = self.tags.of(record.event, state, &office.store).await?;
                    if let Some(owner) =
                        tag.as_ref().map(|tag| &tag.tenant).or(record.event.tenant())
                    {
                        self.enrol(owner);
                    }
                    for (audience, outlet) in &self.open {
                        if (after..record.seq).contains(&outlet.through)
                            && let Some(event) =
                                audience.tell(state.timeline(), record, tag.as_ref())
                        {
                            news.entry(audience.clone()).or_default().push(event);
                            count += 1;
                        }
                    }
                    through = record.seq;
                }
            }
        }
        Ok((news, through))
    }

    async fn pass_what_is_gone(&mut self, after: Seq, error: StoreError) {
        if let Ok(Some(gone)) = self.office.readable_after(after).await {
            tracing::warn!("the store no longer has the events up to {gone}; the feeds skip them");
            self.open.values_mut().for_each(|outlet| outlet.skip_through(gone));
        } else {
            self.office.streams.report(HISTORY, Some(error));
            sleep(PAUSE).await;
        }
    }
}
