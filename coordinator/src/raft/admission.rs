//! Takes this coordinator into a group, and out of it.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, bail};
use bytes::Bytes;
use godwit_artifacts::Store;
use godwit_bus::{Bus, Listener};
use godwit_events::{codec, subjects};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{InitializeError, RaftError};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::circle::{ANNOUNCE_EVERY, Circle, Presence};
use super::disk::STORE_PATIENCE;
use super::seat::{Roll, Standing};
use super::{Raft, founding};
use crate::config::listed;

pub(super) struct Admission {
    pub(super) raft: Raft,
    pub(super) circle: Arc<Circle>,
    pub(super) store: Store,
}

impl Admission {
    /// Fails when this coordinator has no place any more.
    pub(super) async fn keep_place(&self) -> anyhow::Result<Infallible> {
        let circle = &*self.circle;
        let mut word = Presence::listen(&circle.bus).await?;
        if let Some(roll) = circle.standing().roll() {
            self.take_up(roll).await?;
        }
        let (mut due, mut told, mut awaited) = (Instant::now(), None, String::new());
        let mut probes = JoinSet::new();
        loop {
            match circle.standing() {
                Standing::Member(roll) => self.hear_of(self.committed(roll)).await?,
                _ => match founding::found(circle, &self.store).await {
                    Ok(roll) => self.hear_of(roll).await?,
                    Err(now) if now == awaited => {}
                    Err(now) => {
                        tracing::info!("waiting for {now}");
                        awaited = now;
                    }
                },
            }
            let presence = circle.presence();
            if presence.standing != Standing::New && probes.is_empty() {
                let asked = circle.bus.listen(subjects::formed_coordinators(), 0).await?;
                probes.spawn(answer_probes(circle.bus.clone(), asked));
            }
            if Instant::now() >= due || told.as_ref() != Some(&presence) {
                let payload = codec::to_json(&presence).into();
                let sent = circle.bus.publish(subjects::all_coordinators(), payload);
                // The next one makes up for one that is lost.
                let _ = timeout(ANNOUNCE_EVERY, sent).await;
                (due, told) = (Instant::now() + ANNOUNCE_EVERY, Some(presence));
            }
            let message = tokio::select! {
                message = word.next() => message.context("the bus is closed")?,
                () = sleep_until(due) => continue,
            };
            if let Some(other) = Presence::read(message).filter(|it| it.seat != circle.seat) {
                if circle.hear(other.clone()) {
                    // A newcomer need not wait for the next round to learn who is here.
                    told = None;
                }
                if let Standing::Member(roll) = other.standing {
                    self.hear_of(roll).await?;
                }
            }
        }
    }

    /// The roll by this member's own log, which may be behind the one that it has heard of.
    fn committed(&self, known: Roll) -> Roll {
        let members =
            self.raft.server_metrics().borrow_watched().committed_membership_config.clone();
        let seats = members.nodes().map(|(seat, _)| seat.clone()).collect();
        match members.log_id() {
            Some(id) => Roll { group: known.group, index: id.index, seats },
            None => known,
        }
    }

    async fn hear_of(&self, roll: Roll) -> anyhow::Result<()> {
        let circle = &*self.circle;
        let (name, has_seat) = (&circle.seat.name, roll.seats.contains(&circle.seat));
        let Standing::Member(known) = circle.standing() else {
            if has_seat {
                tracing::info!("joining {} with {}", roll.group, listed(&roll.names()));
                circle.stand(Standing::Member(roll.clone())).await?;
                self.take_up(&roll).await?;
            }
            return Ok(());
        };
        if roll.group.cluster == known.group.cluster && roll.group.epoch > known.group.epoch {
            circle.stand(Standing::Superseded).await?;
            bail!(
                "the cluster was restored, and is in epoch {} now; start {name} again, and it will \
                 set its log aside and rejoin",
                roll.group.epoch
            );
        }
        if roll.group != known.group || roll.index <= known.index {
            return Ok(());
        }
        if !has_seat {
            circle.stand(Standing::Removed).await?;
            if roll.names().contains(name) {
                bail!("{name} was removed from the cluster: another disk has taken its name");
            }
            bail!("{name} was removed from the cluster, so it has stopped for good");
        }
        circle.stand(Standing::Member(roll.clone())).await?;
        if roll.names() != known.names() {
            self.take_up(&roll).await?;
        }
        Ok(())
    }

    /// Safe to repeat.
    async fn take_up(&self, roll: &Roll) -> anyhow::Result<()> {
        if roll.index == 0 {
            // Each founder writes the same first entry, so any majority of them can carry on.
            match self.raft.initialize(roll.seats.clone()).await {
                Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let (names, setting) = (roll.names(), &self.circle.config.members);
        if names != *setting {
            tracing::warn!(
                "the group is {}, but `members` says {}",
                listed(&names),
                listed(setting)
            );
        }
        // Were it wiped while the others are down, nothing else would tell it not to form a cluster.
        if setting.len() == 1 && names.len() > 1 {
            let notes = self.store.coordinators();
            let noted = notes.note_joined(&self.circle.seat.name, roll.group.cluster);
            if !matches!(timeout(STORE_PATIENCE, noted).await, Ok(Ok(()))) {
                tracing::warn!("cannot note in the store that this coordinator is one of several");
            }
        }
        Ok(())
    }
}

/// That anyone answers is all that a would-be founder needs to know.
async fn answer_probes(bus: Bus, mut probes: Listener) {
    while let Some(probe) = probes.next().await {
        if let Some(reply) = probe.reply {
            let _ = bus.publish(reply, Bytes::new()).await;
        }
    }
}
