//! Finds whose job an event is about, also once the job has left live state.

use std::collections::HashMap;

use godwit_artifacts::{ClusterStore, StoreError};
use godwit_events::api::JobView;
use godwit_events::feed::{ArrayTask, JobTag};
use godwit_events::spec::JobSpec;
use godwit_events::{Event, JobId, TenantName};
use godwit_scheduler::State;

/// For one pass through history, in order. It remembers the jobs that it sees submitted, so the
/// store is asked only about those that were under way when the pass began.
#[derive(Default)]
pub(crate) struct Tags {
    /// With this, the store is searched for no other tenant's jobs.
    only: Option<TenantName>,
    departed: HashMap<JobId, Option<JobTag>>,
    lookups: usize,
}

impl Tags {
    pub(crate) fn within(only: Option<TenantName>) -> Self {
        Self { only, ..Self::default() }
    }

    /// How many jobs the store has been asked about.
    pub(crate) fn lookups(&self) -> usize {
        self.lookups
    }

    /// `state` is later than the event.
    pub(crate) async fn of(
        &mut self,
        event: &Event,
        state: &State,
        store: &ClusterStore,
    ) -> Result<Option<JobTag>, StoreError> {
        if let Event::JobsForgotten { jobs } = event {
            jobs.iter().for_each(|job| self.forget(*job));
        }
        let Some(job) = event.job() else { return Ok(None) };
        if let Some(tag) = state.job_tag(job) {
            return Ok(Some(tag));
        }
        if let Event::JobSubmitted { tenant, spec, .. } = event {
            self.learn(job, tenant, spec);
        }
        if let Some(known) = self.departed.get(&job) {
            return Ok(known.clone());
        }
        let view = match &self.only {
            Some(tenant) => store.history().job(tenant, job).await?,
            None => store.history().anyones_job(job).await?,
        };
        self.lookups += 1;
        Ok(self.departed.entry(job).or_insert(view.map(tag_of)).clone())
    }

    fn learn(&mut self, job: JobId, tenant: &TenantName, spec: &JobSpec) {
        let indexes = spec.array.iter().flat_map(|array| array.indexes());
        for (id, index) in (job.0 + 1..).map(JobId).zip(indexes) {
            let task = Some(ArrayTask { array: job, index });
            self.departed.insert(id, Some(JobTag::new(tenant.clone(), spec, task)));
        }
        self.departed.insert(job, Some(JobTag::new(tenant.clone(), spec, None)));
    }

    fn forget(&mut self, job: JobId) {
        self.departed.remove(&job);
        for id in (job.0 + 1..).map(JobId) {
            let task = self.departed.get(&id).and_then(|tag| tag.as_ref()?.task);
            if task.is_none_or(|task| task.array != job) {
                return;
            }
            self.departed.remove(&id);
        }
    }
}

fn tag_of(view: JobView) -> JobTag {
    let task = view.task.map(|task| ArrayTask { array: task.array, index: task.index });
    JobTag::new(view.tenant, &view.spec, task)
}
