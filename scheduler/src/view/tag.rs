//! One job, as the event feed names it.

use godwit_events::JobId;
use godwit_events::feed::{ArrayTask, JobTag, Timeline};

use crate::State;

impl State {
    pub fn job_tag(&self, id: JobId) -> Option<JobTag> {
        let job = self.jobs.get(&id)?;
        Some(JobTag {
            tenant: job.tenant.clone(),
            spec: job.spec.json().clone(),
            task: job.task().map(|task| ArrayTask { array: task.array, index: task.index }),
        })
    }

    pub fn timeline(&self) -> Timeline {
        Timeline { cluster: self.cluster().unwrap_or_default(), epoch: self.epoch() }
    }
}
