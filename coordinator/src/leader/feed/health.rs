//! What the leader knows of JetStream, for its log and for `godwit doctor`.

use std::collections::BTreeMap;
use std::sync::Mutex;

use godwit_events::Seq;
use godwit_events::api::{ApiError, ReadStreams, StreamsView};

use crate::lock;
use crate::reads::{Asked, Read};

#[derive(Default)]
pub(crate) struct Health(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By the part that they stop.
    troubles: BTreeMap<String, String>,
    published: Option<Seq>,
}

impl Health {
    /// Logs only a change, since a failing part tries again for as long as it takes.
    pub(crate) fn report(&self, part: &str, trouble: Option<impl ToString>) {
        let troubles = &mut lock(&self.0).troubles;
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
        let known = lock(&self.0);
        (known.troubles.len(), known.published)
    }

    pub(crate) fn published_through(&self, seq: Option<Seq>) {
        lock(&self.0).published = seq;
    }
}

impl Read for ReadStreams {
    async fn answer(self, asked: &Asked) -> Result<StreamsView, ApiError> {
        let (newest, known) = (asked.state().head().seq, lock(&asked.streams.0));
        // The parts are named for their tenants, which other tenants are not to learn of.
        let mut troubles = Vec::from_iter(known.troubles.values().cloned());
        troubles.sort();
        troubles.dedup();
        Ok(StreamsView { behind: known.published.map(|seq| newest.saturating_sub(seq)), troubles })
    }
}
