//! Finished jobs leave live state, so that its size follows the work in hand.

use godwit_events::{Event, JobId, Timestamp};

use crate::{Draft, Settings, State};

impl State {
    /// The oldest finished jobs and arrays that are due to leave, at most `limit` of them.
    pub fn forgettable(&self, settings: &Settings, now: Timestamp, limit: usize) -> Vec<JobId> {
        let mut kept = self.index.totals.jobs.finished() as usize;
        let due = self.index.finished.iter().take_while(|(at, id)| {
            let is_due =
                kept > settings.max_finished_jobs || *at + settings.finished_retention <= now;
            let size = self.job(*id).tasks().map_or(1, |tasks| tasks.total());
            kept = kept.saturating_sub(size as usize);
            is_due
        });
        due.map(|(_, id)| *id).take(limit).collect()
    }
}

impl Draft<'_> {
    pub(crate) fn forget(&mut self, mut jobs: Vec<JobId>) {
        jobs.retain(|id| {
            self.state
                .jobs
                .get(id)
                .is_some_and(|job| job.finished.is_some() && job.task().is_none())
        });
        if !jobs.is_empty() {
            self.emit(Event::JobsForgotten { jobs });
        }
    }
}
