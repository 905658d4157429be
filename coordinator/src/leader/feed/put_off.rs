//! The inbox's subjects that wait for the store, so that the others need not.

use std::collections::HashSet;
use std::sync::Arc;

use godwit_bus::Retry;
use godwit_events::api::ApiError;
use godwit_scheduler::{Input, Requested};
use tokio::task::JoinSet;

use super::PAUSE;
use crate::leader::Office;

/// Their letters are left unacknowledged, so they come again in order when the inbox is next opened.
#[derive(Default)]
pub(super) struct PutOff {
    subjects: HashSet<String>,
    /// Each tries the first event of one subject, until that is decided.
    tries: JoinSet<()>,
}

impl PutOff {
    pub(super) fn add(
        &mut self,
        office: Arc<Office>,
        subject: String,
        event: Requested,
        why: ApiError,
    ) {
        tracing::warn!("the events on {subject:?} are put off: {why}");
        self.subjects.insert(subject);
        self.tries.spawn(async move {
            let mut retry = Retry::new(PAUSE / 10, PAUSE * 4);
            while office.queue_event(event.clone()).await.is_err() {
                retry.pause().await;
            }
        });
    }

    /// A reclaim cannot wait, and may overtake events about jobs.
    pub(super) fn holds_back(&self, subject: &str, event: &Requested) -> bool {
        self.subjects.contains(subject) && !matches!(event.input, Ok(Input::Reclaim { .. }))
    }

    /// Any tenant may read this, and the store's own error names another's objects.
    pub(super) fn trouble(&self) -> Option<&'static str> {
        let trouble = "a submission in the inbox waits for the store; the leader's log says why";
        (!self.subjects.is_empty()).then_some(trouble)
    }

    pub(super) fn can_go_on(&mut self) -> bool {
        self.tries.try_join_next().is_some()
    }
}
