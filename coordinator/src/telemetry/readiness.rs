//! Whether this coordinator is part of a group that has a leader.
//!
//! What Raft remembers cannot say: a follower goes on naming a dead leader, and a leader that is cut
//! off goes on leading. So every coordinator asks over the bus, the leader itself included, and an
//! answer comes only from one that a majority has just confirmed.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use godwit_bus::BusError;
use godwit_events::api::CoordinatorView;
use godwit_events::{codec, subjects};
use tokio::time::{Instant, timeout};

use super::PATIENCE;
use crate::Coordinator;
use crate::leader::Office;

/// A busy group's slowest member is always a few entries behind.
const MAX_LAG: u64 = 256;

pub(super) async fn check(coordinator: &Coordinator) -> Result<(), String> {
    let asked = Instant::now();
    let answer = coordinator.bus.request(subjects::raft_leader(), Bytes::new(), PATIENCE).await;
    let answer = answer.map_err(|error| match error {
        BusError::NoResponders | BusError::TimedOut => "no leader answers".into(),
        other => other.to_string(),
    })?;
    coordinator.telemetry.timings.round_trip.time(asked.elapsed(), &[]);
    let group: Vec<CoordinatorView> = codec::from_json(&answer).map_err(|why| why.to_string())?;
    match group.iter().find(|member| member.name == coordinator.config.name) {
        None => Err("it is not a member of the group".into()),
        Some(own) if !own.reachable => Err("the leader has not heard from it lately".into()),
        // A rolling restart that went on now would cost the majority.
        Some(own) if !own.voter => Err("it does not vote until it has caught up".into()),
        Some(own) if own.lag > MAX_LAG => Err(format!("its log is {} entries behind", own.lag)),
        Some(_) => Ok(()),
    }
}

pub(crate) async fn answer_members(office: Arc<Office>) -> anyhow::Result<Infallible> {
    let Coordinator { bus, member, .. } = &*office.coordinator;
    let mut questions = bus.listen(subjects::raft_leader(), 0).await?;
    loop {
        let question = questions.next().await.context("the bus is closed")?;
        // Those that came while the last was being confirmed share one confirmation.
        let mut askers = Vec::from_iter(question.reply);
        while let Some(Some(another)) = futures_util::FutureExt::now_or_never(questions.next()) {
            askers.extend(another.reply);
        }
        if let Ok(Ok(())) = timeout(PATIENCE, member.confirm(office.term)).await {
            let group = Bytes::from(codec::to_json(&member.group()));
            for asker in askers {
                // One that hears nothing is not ready, which is true.
                let _ = bus.publish(asker, group.clone()).await;
            }
        }
    }
}
