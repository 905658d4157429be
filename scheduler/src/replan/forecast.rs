//! What a submission would do, for `godwit plan`: the real thing, on a copy that is thrown away.

use godwit_events::api::{ApiError, Displaced, Forecast};
use godwit_events::spec::JobSpec;
use godwit_events::units::Span;
use godwit_events::{Share, TenantName, Timestamp};

use super::proposal::Move;
use super::replan;
use crate::learn::seconds;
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
        let submitted = draft.submit(tenant.clone(), spec, None, None)?.id;
        draft.plan();
        let (state, now) = (draft.state(), draft.now);
        let job = state.runnables(submitted).next().unwrap_or(state.job(submitted));
        if let Some(attempt) = job.running() {
            let share = |seat: &godwit_events::Seat| Share {
                node: seat.node.clone(),
                gpus: seat.gpus.len() as u32,
            };
            return Ok(Forecast {
                starts_now: true,
                expected_at: Some(now),
                shares: attempt.members.iter().map(|member| share(&member.seat)).collect(),
                displaces: Vec::new(),
                waiting: None,
            });
        }

        let waiting = state.why(job.id, now);
        let mut forecast = Forecast {
            starts_now: false,
            expected_at: waiting.as_ref().and_then(|why| why.expected_at),
            shares: job.hold.iter().flat_map(|hold| hold.shares.clone()).collect(),
            displaces: Vec::new(),
            waiting,
        };
        // The jobs in its way may first have to finish their minimum run.
        let protected = state.index.running.iter().map(|id| state.protected_until(state.job(*id)));
        let moves = [now, protected.fold(now, Timestamp::max)].into_iter().find_map(|at| {
            let places_it =
                |group: &Vec<Move>| group.iter().any(|m| m.job == job.id && m.to.is_some());
            Some((at, replan(state, at).groups.into_iter().find(places_it)?))
        });
        let Some((at, moves)) = moves else { return Ok(forecast) };
        let mut longest_stop = Span::ZERO;
        for step in moves {
            let other = state.job(step.job);
            match step.from {
                Some((_, _, gpus_before)) => {
                    let grace =
                        other.spec.checkpoint.as_ref().map_or(settings.kill_grace, |c| c.grace);
                    longest_stop = longest_stop.max(state.save_time(other).unwrap_or(grace));
                    forecast.displaces.push(Displaced {
                        id: other.id,
                        name: (other.tenant == *tenant).then(|| other.spec.display_name().into()),
                        gpus_before,
                        gpus_after: step.to.map_or(0, |layout| layout.gpus()),
                        cost_gpu_s: seconds(state.price_of_stopping(other, at)),
                    });
                }
                None if step.job == job.id => {
                    forecast.shares = step.to.map_or(Vec::new(), |l| l.shares)
                }
                None => {}
            }
        }
        forecast.expected_at = Some(at + state.policy().interval + longest_stop);
        if let Some(why) = &mut forecast.waiting {
            // The rest is about its place in line, which it would not wait out.
            why.lines.truncate(1);
            why.expected_at = forecast.expected_at;
        }
        Ok(forecast)
    }
}
