//! What a submission would do, for `godwit plan`: the real thing, on a copy that is thrown away.

use godwit_events::api::{ApiError, Displaced, Forecast};
use godwit_events::spec::JobSpec;
use godwit_events::{Share, TenantName, Timestamp};

use super::proposal::Move;
use super::replan;
use crate::learn::seconds;
use crate::state::Job;
use crate::{Draft, Settings, State};

impl State {
    /// For an array, this is about its first task.
    pub fn forecast(
        &self,
        settings: &Settings,
        tenant: &TenantName,
        spec: JobSpec,
        now: Timestamp,
    ) -> Result<Forecast, ApiError> {
        let mut draft = Draft::new(self.clone(), settings, now);
        let submitted = draft.submit(crate::Submission::new(tenant.clone(), spec))?.id;
        draft.plan();
        let (state, now) = (draft.state(), draft.now);
        let job = state.runnables(submitted).next().unwrap_or(state.job(submitted));
        if let Some(attempt) = job.running() {
            return Ok(Forecast {
                starts_now: true,
                expected_at: Some(now),
                shares: attempt.shares(),
                displaces: Vec::new(),
                why: None,
            });
        }

        let way = state.way_in(job, now);
        let mut waiting = state.why_it_would_wait(job, now);
        let held = job.hold.iter().flat_map(|hold| hold.shares.clone()).collect();
        let Some(WayIn { at, shares, displaces }) = way else {
            let (expected_at, displaces) = (waiting.expected_at, Vec::new());
            let why = Some(waiting);
            return Ok(Forecast { starts_now: false, expected_at, shares: held, displaces, why });
        };
        let time_to_stop = |displaced: &Displaced| {
            let other = state.job(displaced.id);
            let grace = other.spec.checkpoint.as_ref().map_or(settings.kill_grace, |c| c.grace);
            state.save_time(other).unwrap_or(grace)
        };
        let longest_stop = displaces.iter().map(time_to_stop).max().unwrap_or_default();
        let expected_at = Some(at + state.policy().interval + longest_stop);
        // The rest is about changing it to start now, and it need not be changed.
        waiting.lines.truncate(1);
        waiting.expected_at = expected_at;
        Ok(Forecast { starts_now: false, expected_at, shares, displaces, why: Some(waiting) })
    }

    /// How a re-optimisation would make room for a waiting job: now, or else once the running
    /// jobs have had their minimum run.
    pub(crate) fn way_in(&self, job: &Job, now: Timestamp) -> Option<WayIn> {
        let protected = self.index.running.iter().map(|id| self.protected_until(self.job(*id)));
        let later = protected.max().filter(|later| *later > now);
        let (at, moves) = [now].into_iter().chain(later).find_map(|at| {
            let places_it =
                |group: &Vec<Move>| group.iter().any(|m| m.job == job.id && m.to.is_some());
            Some((at, replan(self, at).groups.into_iter().find(places_it)?))
        })?;
        let displaced = |step: &Move| {
            let other = self.job(step.job);
            Some(Displaced {
                id: other.id,
                name: (other.tenant == job.tenant).then(|| other.spec.display_name().into()),
                gpus_before: other.running()?.gpus(),
                gpus_after: step.to.as_ref().map_or(0, |layout| layout.gpus()),
                cost_gpu_s: seconds(self.price_of_stopping(other, at)),
            })
        };
        let displaces = moves.iter().filter_map(displaced).collect();
        let shares = moves.into_iter().find(|step| step.job == job.id)?.to?.shares;
        Some(WayIn { at, shares, displaces })
    }
}

pub(crate) struct WayIn {
    /// When the jobs in its way may be stopped.
    pub at: Timestamp,
    pub shares: Vec<Share>,
    pub displaces: Vec<Displaced>,
}
