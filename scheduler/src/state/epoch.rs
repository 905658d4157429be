//! What a restore needs to know of a state, and what it does to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use godwit_events::{Checkpoint, JobId, Origin, TenantName};

use super::State;

impl State {
    /// The highest id given out.
    pub fn last_job(&self) -> JobId {
        JobId(self.last_job)
    }

    /// The unfinished jobs and tasks.
    pub fn runnable_jobs(&self) -> impl Iterator<Item = (&TenantName, JobId)> {
        let runnable =
            self.jobs.values().filter(|it| it.finished.is_none() && it.tasks().is_none());
        runnable.map(|job| (&job.tenant, job.id))
    }

    /// Every kept checkpoint, with a job that keeps it. One that several have borrowed comes once.
    pub fn distinct_checkpoints(&self) -> Vec<(JobId, Checkpoint)> {
        let mut seen = BTreeSet::new();
        let kept = self.jobs.values().flat_map(|job| job.checkpoints.iter().map(|it| (job.id, it)));
        kept.filter(|(job, it)| seen.insert(it.origin.unwrap_or(Origin { job: *job, id: it.id })))
            .map(|(job, checkpoint)| (job, checkpoint.clone()))
            .collect()
    }

    pub(super) fn begin_epoch(&mut self, epoch: u32, last_job: JobId, counts_from: u32) {
        (self.epoch, self.last_job) = (epoch, self.last_job.max(last_job.0));
        let seq = self.head.seq;
        for id in self.runnable_jobs().map(|(_, id)| id).collect::<Vec<_>>() {
            self.edit_job(id, |job| {
                let saved = job.checkpoints.last().map(|kept| kept.id);
                let known = saved.map_or(0, |saved| saved.attempt);
                job.attempts_after = job.attempts_after.max(counts_from).max(known);
                // An attempt that this state has never heard of may hold a lease.
                job.cut_off = job.spec.lease().map(|_| seq);
                let can_save = job.can_save();
                if let Some(attempt) = job.attempts.last_mut().filter(|it| it.ended.is_none()) {
                    let attempt = Arc::make_mut(attempt);
                    let own = saved.filter(|saved| saved.attempt == attempt.id.number);
                    let saves = attempt.saves_started.max(own.map_or(0, |own| own.save));
                    attempt.saves_started = saves.saturating_add(counts_from);
                    if can_save {
                        attempt.save_requests = attempt.save_requests.saturating_add(counts_from);
                    }
                }
            });
        }
    }
}
