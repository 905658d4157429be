//! The cluster goes back to an earlier state, which the nodes and the store have moved on from.
//!
//! Whatever happened since is unknown, so no number that may have been given out is given again.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::{Checkpoint, Event, Interruption, JobId, StopReason};

use crate::Draft;

/// Each epoch numbers attempts and saves from a further multiple of this.
const COUNTS_PER_EPOCH: u32 = 1000;

impl Draft<'_> {
    /// Begins `epoch`, whose new jobs have ids above `last_job`. `stored` is what the store says
    /// that each job last kept, for the checkpoints in this state may have been deleted since.
    pub fn restore(
        &mut self,
        epoch: u32,
        last_job: JobId,
        stored: BTreeMap<JobId, Vec<Checkpoint>>,
    ) {
        for (job, checkpoints) in stored {
            let kept = self.state.kept_checkpoints(job);
            if Checkpoint::recency(&checkpoints) > Checkpoint::recency(kept) {
                self.emit(Event::CheckpointsFound { job, checkpoints });
                self.reconsider(&Arc::clone(self.state.job(job)));
            }
        }
        let busy = self.state.jobs.values().filter(|job| job.current().is_some());
        for job in busy.map(Arc::clone).collect::<Vec<_>>() {
            let Some(attempt) = job.current() else { continue };
            let id = attempt.id;
            if attempt.upload.is_some() {
                let (save, reason) = (attempt.saves_started, Interruption::Restored.to_string());
                self.emit(Event::CheckpointAbandoned { attempt: id, save, reason });
            }
            // A node can vouch for a member that it has, or once had. Of the rest it cannot tell
            // whether they have yet to start, or have been and gone.
            let may_run_on = attempt.started_at.is_some()
                && attempt.stop.is_none()
                && !attempt.is_live
                && job.spec.lease().is_none()
                && job.checkpoints.iter().all(|kept| kept.id.attempt <= id.number);
            if may_run_on {
                self.settle(id);
            } else {
                self.terminate(id, StopReason::Interrupted(Interruption::Restored));
                self.give_up(id);
            }
        }
        let counts_from = COUNTS_PER_EPOCH.saturating_mul(epoch.saturating_sub(1));
        self.emit(Event::ClusterRestored { epoch, last_job, counts_from });
        self.follow_up();
    }
}
