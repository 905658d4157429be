//! What a job is doing, and why.

use godwit_events::api::{ApiError, Explanation, JobPage, JobView, ListJobs, Status, Why};
use godwit_events::units::Span;
use godwit_events::{JobId, JobRef, TenantName, Timestamp, codec};
use godwit_scheduler::State;

use super::{Asked, PAGE_BYTES, Read, internal, not_found};
use crate::now;

impl Asked {
    /// One of the caller's jobs. One that has left live state is still found by its id.
    pub(super) async fn job(&self, state: &State, job: &JobRef) -> Result<JobView, ApiError> {
        match (state.resolve(&self.tenant, job), job) {
            (Ok(id), _) => state.job_view(id, now()).ok_or_else(|| gone(id)),
            (Err(unknown), JobRef::Id(id)) => self.forgotten_job(*id).await?.ok_or(unknown),
            (Err(unknown), _) => Err(unknown),
        }
    }

    pub(super) async fn forgotten_job(&self, id: JobId) -> Result<Option<JobView>, ApiError> {
        self.store.history().job(&self.tenant, id).await.map_err(internal)
    }
}

pub(super) fn list(
    state: &State,
    tenant: &TenantName,
    query: &ListJobs,
    now: Timestamp,
) -> Result<JobPage, ApiError> {
    let mut page = state.list(tenant, query, now)?;
    let mut bytes = 0;
    let fills_page = |job: &JobView| {
        bytes += codec::to_json(job).len();
        bytes >= PAGE_BYTES
    };
    if let Some(last) = page.jobs.iter().position(fills_page) {
        page.jobs.truncate(last + 1);
        page.next = Some(page.jobs[last].id);
    }
    Ok(page)
}

fn gone(id: JobId) -> ApiError {
    not_found(format!("there is no job {id}"))
}

impl Read for Status {
    fn wait(&self) -> Span {
        self.newer_than.map_or(Span::ZERO, |_| self.wait)
    }

    async fn answer(self, asked: &Asked) -> Result<JobView, ApiError> {
        let job = asked.state().resolve(&asked.tenant, &self.job);
        let is_news = |state: &State| match job.as_ref().ok().and_then(|id| state.job_version(*id))
        {
            Some(version) => Some(version) > self.newer_than,
            None => true,
        };
        let state = asked.state_when(asked.deadline, is_news).await;
        // A name may have passed to a newer job meanwhile.
        let mut view = asked.job(&state, &job.map_or(self.job, JobRef::Id)).await?;
        if Some(view.version) <= self.newer_than {
            // A forgotten job has no news either, and an early answer would make its caller spin.
            tokio::time::sleep_until(asked.deadline).await;
        }
        asked.progress.overlay(&mut view);
        Ok(view)
    }
}

impl Read for ListJobs {
    async fn answer(self, asked: &Asked) -> Result<JobPage, ApiError> {
        let (state, tenant) = (asked.state(), asked.tenant.clone());
        let mut page = asked.compute(move || list(&state, &tenant, &self, now())).await??;
        page.jobs.iter_mut().for_each(|job| asked.progress.overlay(job));
        Ok(page)
    }
}

impl Read for Why {
    async fn answer(self, asked: &Asked) -> Result<Explanation, ApiError> {
        let state = asked.state();
        let id = state.resolve(&asked.tenant, &self.job)?;
        asked.compute(move || state.why(id, now())).await?.ok_or_else(|| gone(id))
    }
}
