//! Comparing the replicas. The leader logs a blank entry, each replica keeps its state as of that
//! entry for a moment, and each works out a digest of its own.

use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use godwit_events::{CoordinatorName, Digest, Seq};
use godwit_scheduler::State;
use serde::{Deserialize, Serialize};

use super::peer::Peer;
use super::roster::Roster;
use super::{Member, Raft};

/// For a replica to apply the entry.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) seq: Seq,
    pub(crate) digest: Digest,
}

impl Fingerprint {
    /// It reads the whole state.
    pub(crate) fn of(state: &State) -> Self {
        Self { seq: state.head().seq, digest: godwit_artifacts::digest(&state.to_snapshot()) }
    }
}

impl Member {
    /// This replica's state as of a new entry, and what each of the others has there.
    pub(crate) async fn compare(
        &self,
    ) -> anyhow::Result<(State, Vec<(CoordinatorName, Result<Fingerprint, String>)>)> {
        let index = self.raft.write_blank().await?.log_id.index;
        let state = state_at(&self.raft, index).await?;
        let (roster, circle) = (Roster::of(&self.raft), &self.steward.circle);
        let others = roster.seats().filter(|seat| **seat != circle.seat);
        let asked = others.map(|seat| async move {
            let peer = Peer::new(circle, seat);
            let answer = match peer.answers().await {
                true => peer.fingerprint(index).await,
                false => Err("it cannot be reached".into()),
            };
            (seat.name.clone(), answer)
        });
        Ok((state, join_all(asked.collect::<Vec<_>>()).await))
    }
}

pub(super) async fn fingerprint_at(raft: &Raft, index: u64) -> anyhow::Result<Fingerprint> {
    let state = state_at(raft, index).await?;
    Ok(tokio::task::spawn_blocking(move || Fingerprint::of(&state)).await?)
}

async fn state_at(raft: &Raft, index: u64) -> anyhow::Result<State> {
    let wait = raft.wait(Some(CATCH_UP_PATIENCE));
    let applied = wait.applied_index_at_least(Some(index), "an audit").await;
    applied.ok().context("it is still catching up")?;
    let state = raft.with_state_machine(move |machine| {
        Box::pin(std::future::ready(machine.application().state_at(index).cloned()))
    });
    state.await?.context("it has just been sent a snapshot")
}

impl std::fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "digest {:.12} at event {}", self.digest.to_string(), self.seq)
    }
}
