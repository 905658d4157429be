//! What the leader knows of JetStream, for its log and for `godwit doctor`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use godwit_events::api::{ApiError, ReadStreams, StreamsView};
use godwit_events::{Seq, TenantName};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::lock;
use crate::reads::{Asked, Read};

const FEED_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Health {
    known: Mutex<Known>,
    /// The tenants whose feeds have been opened, or given up waiting for.
    opened: watch::Sender<BTreeSet<TenantName>>,
}

#[derive(Default)]
struct Known {
    /// By the part that they stop.
    troubles: BTreeMap<String, String>,
    published: Option<Seq>,
}

impl Health {
    /// Logs only a change, since a failing part tries again for as long as it takes.
    pub(crate) fn report(&self, part: &str, trouble: Option<impl ToString>) {
        let troubles = &mut lock(&self.known).troubles;
        match trouble.map(|trouble| trouble.to_string()) {
            Some(trouble) if troubles.get(part) == Some(&trouble) => {}
            Some(trouble) => {
                tracing::warn!("{part} is held up, and scheduling goes on without it: {trouble}");
                troubles.insert(part.into(), trouble);
            }
            None if troubles.remove(part).is_some() => tracing::info!("{part} works again"),
            None => {}
        }
    }

    /// How many parts are held up, and the last event that every feed has.
    pub(crate) fn summary(&self) -> (usize, Option<Seq>) {
        let known = lock(&self.known);
        (known.troubles.len(), known.published)
    }

    pub(super) fn feed_opened(&self, tenant: &TenantName) {
        self.opened.send_if_modified(|opened| opened.insert(tenant.clone()));
    }

    /// A new tenant's stream is made after its first event, and its sender's next step is to read
    /// it. This waits only briefly, and once.
    pub(super) async fn await_feed(&self, tenant: &TenantName) {
        let mut opened = self.opened.subscribe();
        let _ = timeout(FEED_PATIENCE, opened.wait_for(|opened| opened.contains(tenant))).await;
        self.feed_opened(tenant);
    }

    pub(crate) fn published_through(&self, seq: Option<Seq>) {
        lock(&self.known).published = seq;
    }
}

impl Read for ReadStreams {
    async fn answer(self, asked: &Asked) -> Result<StreamsView, ApiError> {
        let (newest, known) = (asked.state().head().seq, lock(&asked.streams.known));
        // The parts are named for their tenants, which other tenants are not to learn of.
        let mut troubles = Vec::from_iter(known.troubles.values().cloned());
        troubles.sort();
        troubles.dedup();
        Ok(StreamsView { behind: known.published.map(|seq| newest.saturating_sub(seq)), troubles })
    }
}
