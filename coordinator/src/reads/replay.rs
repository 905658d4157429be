//! The cluster at a past moment: the newest keyframe before it, plus the events that follow.

use std::sync::Arc;

use godwit_events::api::{ApiError, JobState, ListJobs, Moment, Replay, Replayed};
use godwit_events::{Batch, Seq, Timestamp};
use godwit_scheduler::State;
use tokio::sync::Mutex;

use super::{Asked, Read, internal, jobs};
use crate::now;

const MAX_WAYPOINTS: usize = 32;

/// Its lock also lets only one replay run at a time, since each holds a whole state.
#[derive(Default)]
pub(super) struct Replays(Mutex<Trail>);

/// The states that replays from one keyframe have passed through, so that the next page, or the
/// next move of a time slider, starts nearby. They share whatever they have in common.
#[derive(Default)]
struct Trail {
    /// In order. The first is the keyframe itself.
    waypoints: Vec<Past>,
}

#[derive(Clone)]
struct Past {
    state: State,
    /// The last event applied.
    seq: Seq,
}

impl Asked {
    /// The state at a moment, by default the present, and the time at that moment.
    pub(super) async fn state_at(
        &self,
        at: Option<Moment>,
    ) -> Result<(State, Timestamp), ApiError> {
        let present = self.state();
        let newest = present.head().seq;
        let state = match at {
            Some(Moment::Seq(seq)) if seq > newest => {
                let advice = format!("there is no event {seq} yet; the newest is {newest}");
                return Err(ApiError::invalid("at", advice));
            }
            Some(moment @ Moment::Seq(seq)) if seq < newest => recall(self, moment, newest).await?,
            Some(moment @ Moment::Time(time)) if time < present.time() => {
                recall(self, moment, newest).await?
            }
            _ => present,
        };
        let time = match at {
            Some(Moment::Seq(_)) => state.time(),
            Some(Moment::Time(time)) => time.min(now()).max(state.time()),
            None => now().max(state.time()),
        };
        Ok((state, time))
    }
}

impl Read for Replay {
    async fn answer(self, asked: &Asked) -> Result<Replayed, ApiError> {
        let (state, _) = asked.state_at(self.at).await?;
        let (states, all_tenants) = (JobState::ALL.into(), asked.is_admin());
        let query = ListJobs { states, after: self.after, all_tenants, ..Default::default() };
        let tenant = asked.tenant.clone();
        let describe = move || {
            let (time, totals, nodes) = (state.time(), state.totals(), state.node_views());
            let (seq, page) = (state.head().seq, jobs::list(&state, &tenant, &query, time)?);
            Ok(Replayed { seq, time, totals, nodes, jobs: page.jobs, next: page.next })
        };
        asked.compute(describe).await?
    }
}

async fn recall(asked: &Asked, moment: Moment, newest: Seq) -> Result<State, ApiError> {
    let turn = asked.turn().await;
    let mut trail = asked.shared.replays.0.lock().await;
    if let Some(past) = trail.waypoints.iter().find(|past| moment == Moment::Seq(past.seq)) {
        return Ok(past.state.clone());
    }
    let keyframe = asked.store.history().keyframe(moment).await.map_err(internal)?;
    let start = keyframe.as_ref().map_or(0, |keyframe| keyframe.seq);
    if trail.waypoints.first().is_none_or(|first| first.seq != start) {
        let stale = std::mem::take(&mut *trail);
        let load = move || {
            drop(stale);
            keyframe.map_or(Ok(State::default()), |it| State::from_snapshot(&it.bytes))
        };
        let state = turn.compute(load).await?.map_err(internal)?;
        trail.waypoints.push(Past { state, seq: start });
    }

    let nearest = trail.waypoints.iter().rfind(|past| past.is_by(moment));
    let mut past = nearest.unwrap_or(&trail.waypoints[0]).clone();
    let through = if let Moment::Seq(seq) = moment { seq } else { newest };
    let mut history = asked.coordinator.history.read(&asked.store, past.seq, through);
    while let Some(batches) = history.next().await.map_err(internal)? {
        let last = batches.last().map(|batch| batch.id().seq);
        past = turn.compute(move || past.advance(&batches, moment)).await??;
        trail.mark(&past);
        if Some(past.seq) != last {
            break;
        }
    }
    Ok(past.state)
}

impl Trail {
    /// When it is full, the waypoint that saves least gives way.
    fn mark(&mut self, past: &Past) {
        let all = &mut self.waypoints;
        let Err(place) = all.binary_search_by_key(&past.seq, |other| other.seq) else { return };
        all.insert(place, past.clone());
        if all.len() > MAX_WAYPOINTS {
            let others = (1..all.len()).filter(|at| *at != place);
            if let Some(least) = others.min_by_key(|at| all[*at].seq - all[at - 1].seq) {
                all.remove(least);
            }
        }
    }
}

impl Past {
    fn is_by(&self, moment: Moment) -> bool {
        match moment {
            Moment::Seq(seq) => self.seq <= seq,
            Moment::Time(time) => self.state.time() <= time,
        }
    }

    /// Applies as much of `batches` as had happened by `moment`.
    fn advance(mut self, batches: &[Arc<Batch>], moment: Moment) -> Result<Self, ApiError> {
        for batch in batches {
            match moment {
                Moment::Time(time) if batch.at > time => break,
                Moment::Seq(seq) if seq <= self.seq => break,
                Moment::Seq(seq) if seq < batch.id().seq => {
                    self.state.apply_through(batch, seq);
                    self.seq = seq;
                }
                // An earlier replay stopped inside this batch, or after it.
                _ if batch.after.seq < self.seq => {
                    self.state.apply_through(batch, Seq::MAX);
                    self.seq = self.seq.max(batch.id().seq);
                }
                _ if self.state.apply(batch) => self.seq = batch.id().seq,
                _ => return Err(internal(format!("the archive breaks after event {}", self.seq))),
            }
        }
        Ok(self)
    }
}
