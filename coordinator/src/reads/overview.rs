//! The compact reads behind the dashboard. Each can be asked of a past moment.

use godwit_events::api::{
    ApiError, Found, InspectJob, Inspection, Overview, ReadOverview, SearchJobs,
};

use super::{Asked, Read};

impl Read for ReadOverview {
    async fn answer(self, asked: &Asked) -> Result<Overview, ApiError> {
        let (state, time) = asked.state_at(self.at).await?;
        let viewer = (!self.all_tenants).then(|| asked.tenant.clone());
        asked.compute(move || state.overview(viewer.as_ref(), time)).await
    }
}

impl Read for SearchJobs {
    async fn answer(self, asked: &Asked) -> Result<Found, ApiError> {
        let ((state, time), tenant) = (asked.state_at(self.at).await?, asked.tenant.clone());
        asked.compute(move || state.search(&tenant, &self, time)).await?
    }
}

impl Read for InspectJob {
    async fn answer(self, asked: &Asked) -> Result<Inspection, ApiError> {
        let (state, time) = asked.state_at(self.at).await?;
        let seq = state.head().seq;
        let live = state.resolve(&asked.tenant, &self.job);
        let mut job = match live.as_ref().ok().and_then(|id| state.job_view(*id, time)) {
            Some(job) => job,
            None => {
                // The archive holds how a job ended, even if it had not begun by then.
                let job = asked.job(&state, &self.job).await?;
                match live {
                    Err(unknown) if job.version > seq => return Err(unknown),
                    _ => job,
                }
            }
        };
        if self.at.is_none() {
            asked.progress.overlay(&mut job);
        }
        let (id, is_over) = (job.id, job.state.is_finished());
        let why = if is_over { None } else { asked.compute(move || state.why(id, time)).await? };
        Ok(Inspection { seq, time, job, why })
    }
}
