//! What it costs to disturb a job.

use godwit_events::Timestamp;
use godwit_events::units::Span;

use crate::State;
use crate::state::Job;

/// However cheap a restart is, a job runs long enough to report its speed.
const SHORTEST_RUN: Span = Span::from_secs(10);
/// Between regions, until one of the job's copies has been timed: 1 Gbit/s.
const ASSUMED_BYTES_PER_MS: u64 = 125_000;

impl State {
    /// From a request to save until the commit, as measured on this job or else on its kind.
    pub(crate) fn save_time(&self, job: &Job) -> Option<Span> {
        let own = job.attempts.last().and_then(|attempt| attempt.save_took);
        own.or_else(|| self.kind_of(job)?.save)
    }

    fn measured_restart(&self, job: &Job) -> Option<Span> {
        let since_placed = |at: Option<Timestamp>, placed| Some(at?.since(placed));
        let attempts = || job.attempts.iter().rev();
        let startup = (attempts().find_map(|a| since_placed(a.working_since, a.placed_at)))
            .or_else(|| self.kind_of(job)?.startup)
            .or_else(|| attempts().find_map(|a| since_placed(a.started_at, a.placed_at)));
        Some(self.save_time(job)? + startup?)
    }

    /// The time for which a save, stop and start keep it from working.
    pub(crate) fn restart_cost(&self, job: &Job) -> Span {
        self.measured_restart(job).unwrap_or(self.policy().restart_cost)
    }

    /// What a start in this region adds to that, by having to fetch the checkpoint from another.
    pub(crate) fn fetch_time(&self, job: &Job, region: &str) -> Span {
        let Some(kept) = self.resume_point(job).filter(|kept| !kept.stores.is_empty()) else {
            return Span::ZERO;
        };
        let is_there = match job.running() {
            // It would save first, and go before that save has a second copy.
            Some(attempt) => self.line_of(attempt).1.eq_ignore_ascii_case(region),
            None => {
                kept.stores.iter().any(|it| it.eq_ignore_ascii_case(region) && self.is_store_up(it))
            }
        };
        if is_there {
            return Span::ZERO;
        }
        let bytes = kept.size().0;
        job.last_copy_took().unwrap_or(Span(bytes / ASSUMED_BYTES_PER_MS)).max(Span(1))
    }

    /// Until when its running attempt is left alone, so that it does more than restart.
    pub(crate) fn protected_until(&self, job: &Job) -> Timestamp {
        let policy = self.policy();
        let run = match self.measured_restart(job) {
            _ if policy.min_run_factor == 0 => Span::ZERO,
            Some(cost) => {
                (cost * policy.min_run_factor.into()).max(SHORTEST_RUN.min(policy.restart_cost))
            }
            None => policy.restart_cost,
        };
        job.running().map_or(Timestamp(0), |attempt| attempt.sized_at() + run)
    }

    /// The GPU-time lost by stopping it now. A job that cannot save on demand also loses the work
    /// since its last checkpoint. That makes it a later choice of victim, but never immune.
    pub(crate) fn price_of_stopping(&self, job: &Job, now: Timestamp) -> Span {
        let Some(attempt) = job.running() else { return Span::ZERO };
        let unsaved = match job.can_save() {
            true => Span::ZERO,
            false => now.since(attempt.saved_at.unwrap_or(attempt.placed_at)),
        };
        let lost = self.restart_cost(job) + unsaved;
        if attempt.gpus() == 0 { lost } else { attempt.gpu_time(lost) }
    }
}
