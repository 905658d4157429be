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
    pub(super) why: Option<ApiError>,
}

impl PutOff {
    pub(super) fn add(
        &mut self,
        office: Arc<Office>,
        subject: String,
        event: Requested,
        why: ApiError,
    ) {
        self.subjects.insert(subject);
        self.why = Some(why);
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

    pub(super) fn can_go_on(&mut self) -> bool {
        self.tries.try_join_next().is_some()
    }
}
