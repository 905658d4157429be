//! One job, as the event feed names it.

use std::collections::BTreeSet;

use godwit_events::feed::{ArrayTask, JobTag, Timeline};
use godwit_events::{JobId, TenantName};

use crate::State;

impl State {
    pub fn job_tag(&self, id: JobId) -> Option<JobTag> {
        let job = self.jobs.get(&id)?;
        Some(JobTag {
            tenant: job.tenant.clone(),
            name: job.spec.display_name().into(),
            labels: job.spec.labels.clone(),
            task: job.task().map(|task| ArrayTask { array: task.array, index: task.index }),
        })
    }

    /// The tenants that have a job in live state.
    pub fn owners(&self) -> BTreeSet<TenantName> {
        self.index.specs.tenants().cloned().collect()
    }

    pub fn timeline(&self) -> Timeline {
        Timeline { cluster: self.cluster().unwrap_or_default(), epoch: self.epoch() }
    }
}
