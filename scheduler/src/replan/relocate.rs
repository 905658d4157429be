//! Moving a job to idle GPUs of another model or region, on which it would finish much sooner.

use std::sync::Arc;

use godwit_events::policy::PolicyName;

use super::Round;
use crate::learn::seconds;
use crate::state::Job;

/// Estimates across models are rough, so the move must promise at least this share of the time left.
const LEAST_SAVING: f64 = 0.2;

impl Round<'_> {
    pub(super) fn relocate(&mut self) {
        if self.before.policy().name != PolicyName::Goodput || self.board.supplies().len() < 2 {
            return;
        }
        let may_gain =
            |job: &&Arc<Job>| job.can_save() && (job.is_elastic() || self.before.knows(job));
        let mut jobs: Vec<_> = self.undisturbed().filter(may_gain).cloned().collect();
        jobs.sort_by_key(|job| job.turn());
        for job in jobs {
            let Some(attempt) =
                job.running().filter(|attempt| attempt.gpus() > 0 && attempt.portion().is_none())
            else {
                continue;
            };
            let home = self.before.line_of(attempt);
            let here = self.before.contender(&job, &home.0, self.now);
            let worthwhile =
                here.curve.remaining(attempt.gpus()) * (1.0 - LEAST_SAVING) - here.restart;
            let largest = here.preferred.filter(|_| !here.is_known).unwrap_or(here.max);

            let lines = self.board.supplies().into_iter();
            let options = lines.filter(|(line, supply)| *line != home && supply.gpus >= here.min);
            let options = options.filter_map(|(line, _)| {
                let room = self.room(&self.board, &job, Some(&line));
                let layout = room.find_largest(job.demand(), largest, here.min)?;
                let there = self.before.contender(&job, &line.0, self.now);
                let fetch = seconds(self.before.fetch_time(&job, &line.1));
                Some((there.curve.remaining(layout.gpus()) + fetch, layout))
            });
            let best = options.min_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((_, layout)) = best.filter(|(left, _)| *left < worthwhile) {
                self.board.occupy(job.id, layout);
            }
        }
    }
}
