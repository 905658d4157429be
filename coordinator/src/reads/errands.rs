//! Work that outlasts one request. The caller names it, and asks again until it is done, so it
//! still learns within seconds that the leader has died.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use godwit_events::api::ApiError;
use godwit_events::limits::MAX_POLL;
use tokio::sync::watch;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::internal;
use crate::leader::unavailable;
use crate::lock;

/// Each holds a whole state.
const MAX_KEPT: usize = 2;

type Outcome<T> = Option<Result<Arc<T>, ApiError>>;

struct Errand<T> {
    id: Uuid,
    outcome: watch::Receiver<Outcome<T>>,
    /// Dropping it ends the work.
    _task: JoinSet<()>,
}

pub(super) struct Errands<T>(Mutex<VecDeque<Errand<T>>>);

impl<T> Default for Errands<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send + Sync + 'static> Errands<T> {
    pub(super) fn knows(&self, id: Uuid) -> bool {
        lock(&self.0).iter().any(|errand| errand.id == id)
    }

    /// Starts `work` unless `id` is known, and gives its result if that comes soon.
    pub(super) async fn poll(
        &self,
        id: Uuid,
        work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    ) -> Result<Option<Arc<T>>, ApiError> {
        let mut outcome = self.find_or_start(id, work)?;
        let _ = tokio::time::timeout(MAX_POLL.as_duration(), outcome.changed()).await;
        let is_over = outcome.has_changed().is_err();
        let found = outcome.borrow().clone();
        let found = found.or_else(|| is_over.then(|| Err(internal("the work has failed"))));
        if let Some(Err(_)) = found {
            // So that asking again tries again.
            lock(&self.0).retain(|errand| errand.id != id);
        }
        found.transpose()
    }

    fn find_or_start(
        &self,
        id: Uuid,
        work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    ) -> Result<watch::Receiver<Outcome<T>>, ApiError> {
        let mut errands = lock(&self.0);
        if let Some(errand) = errands.iter().find(|errand| errand.id == id) {
            return Ok(errand.outcome.clone());
        }
        if errands.len() == MAX_KEPT {
            let done = errands.iter().position(|errand| errand.outcome.has_changed().is_err());
            errands.remove(done.ok_or_else(|| unavailable("two others are under way"))?);
        }
        let ((sender, outcome), mut task) = (watch::channel(None), JoinSet::new());
        task.spawn(async move { drop(sender.send_replace(Some(work.await.map(Arc::new)))) });
        errands.push_back(Errand { id, outcome: outcome.clone(), _task: task });
        Ok(outcome)
    }
}
