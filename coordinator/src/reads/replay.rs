//! The cluster at a past moment: the newest keyframe before it, plus the events that follow.

use std::sync::Arc;

use godwit_events::api::{ApiError, JobState, ListJobs, Moment, Replay, Replayed};
use godwit_events::{Batch, Seq};
use godwit_scheduler::State;
use tokio::sync::Mutex;

use super::{Asked, Read, internal, jobs};

/// The last moment that was rebuilt, for the pages that follow. Its lock also lets only one
/// replay run at a time, since each holds a whole state.
#[derive(Default)]
pub(super) struct Replays(Mutex<Option<Past>>);

#[derive(Clone, Default)]
struct Past {
    state: State,
    /// The last event applied.
    seq: Seq,
}

impl Read for Replay {
    async fn answer(self, asked: &Asked) -> Result<Replayed, ApiError> {
        let state = asked.state();
        let newest = state.head().seq;
        let Past { state, seq } = match self.at {
            Some(Moment::Seq(seq)) if seq > newest => {
                let advice = format!("there is no event {seq} yet; the newest is {newest}");
                return Err(ApiError::invalid("at", advice));
            }
            Some(moment @ Moment::Seq(seq)) if seq < newest => {
                recall(asked, moment, newest).await?
            }
            Some(moment @ Moment::Time(time)) if time < state.time() => {
                recall(asked, moment, newest).await?
            }
            _ => Past { state, seq: newest },
        };
        let (states, all_tenants) = (JobState::ALL.into(), asked.is_admin());
        let query = ListJobs { states, after: self.after, all_tenants, ..Default::default() };
        let tenant = asked.tenant.clone();
        let describe = move || {
            let (time, totals, nodes) = (state.time(), state.totals(), state.node_views());
            let page = jobs::list(&state, &tenant, &query, time)?;
            Ok(Replayed { seq, time, totals, nodes, jobs: page.jobs, next: page.next })
        };
        asked.compute(describe).await?
    }
}

async fn recall(asked: &Asked, moment: Moment, newest: Seq) -> Result<Past, ApiError> {
    let mut last = asked.shared.replays.0.lock().await;
    let past = match last.take().filter(|past| moment == Moment::Seq(past.seq)) {
        Some(past) => past,
        None => rebuild(asked, moment, newest).await?,
    };
    Ok(last.insert(past).clone())
}

async fn rebuild(asked: &Asked, moment: Moment, newest: Seq) -> Result<Past, ApiError> {
    let mut past = Past::default();
    if let Some(keyframe) = asked.store.history().keyframe(moment).await.map_err(internal)? {
        past.seq = keyframe.seq;
        let state = asked.compute(move || State::from_snapshot(&keyframe.bytes)).await?;
        past.state = state.map_err(internal)?;
    }
    let through = if let Moment::Seq(seq) = moment { seq } else { newest };
    let mut history = asked.coordinator.history.read(&asked.store, past.seq, through);
    while let Some(batches) = history.next().await.map_err(internal)? {
        let last = batches.last().map(|batch| batch.id().seq);
        past = asked.compute(move || past.advance(&batches, moment)).await??;
        if Some(past.seq) != last {
            break;
        }
    }
    Ok(past)
}

impl Past {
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
                _ if self.state.apply(batch) => self.seq = batch.id().seq,
                _ => return Err(internal(format!("the archive breaks after event {}", self.seq))),
            }
        }
        Ok(self)
    }
}
