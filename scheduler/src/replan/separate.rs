//! Moving a job off a card that it turns out to share with another heavy one.

use std::sync::Arc;

use godwit_events::Portion;

use super::Round;
use crate::State;
use crate::state::Job;

impl State {
    /// Whether it is a heavy job with a fraction of a card that another heavy job is on.
    pub(super) fn is_crowded(&self, job: &Job) -> bool {
        let Some(seat) = job.running().map(|attempt| &attempt.member(0).seat) else { return false };
        let has_heavy_neighbour = || {
            let mut lodgers = self.node(&seat.node).lodgers(seat.gpus[0]);
            lodgers.any(|(at, _)| at.job != job.id && self.is_heavy(self.job(at.job)))
        };
        matches!(seat.portion, Some(Portion::Fraction { .. }))
            && self.is_heavy(job)
            && has_heavy_neighbour()
    }
}

impl Round<'_> {
    pub(super) fn separate_heavy_jobs(&mut self) {
        let parts = self.undisturbed().filter(|job| job.can_save() && job.demand().part.is_some());
        let jobs: Vec<Arc<Job>> = parts.cloned().collect();
        for job in jobs.iter().rev() {
            let Some(part) = job.demand().part.as_ref().filter(|_| self.board.is_crowded(job))
            else {
                continue;
            };
            let mut board = self.board.clone();
            board.vacate(job.id);
            if let Some(layout) = self.room(&board, job, None).search_part(job.demand(), part, true)
            {
                self.board.occupy(job.id, layout);
            }
        }
    }
}
