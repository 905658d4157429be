//! What a coordinator knows of the others on its bus, outside Raft.
//!
//! Each one, in a group or not, tells all of its [`Presence`] twice a second. That is how a group
//! forms, how the leader finds a member with a new disk, and how a member learns that it is out.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use godwit_bus::{Bus, BusError};
use godwit_events::{CoordinatorName, codec, subjects};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout, timeout_at};

use super::folder::Folder;
use super::owner::Owner;
use super::seat::{Group, Seat, Standing};
use crate::{Config, lock};

pub(super) const ANNOUNCE_EVERY: Duration = Duration::from_millis(500);
/// A coordinator that has said nothing for this long is not there.
const MEMORY: Duration = Duration::from_millis(1500);
const SLOW_WORD: Duration = Duration::from_secs(5);
const MAX_PRESENCE_BYTES: usize = 64 << 10;

/// JSON, so that it can gain fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Presence {
    pub(super) seat: Seat,
    pub(super) standing: Standing,
    /// Its settings of these names.
    pub(super) members: Vec<CoordinatorName>,
    pub(super) region: String,
    pub(super) leader_region: Option<String>,
}

impl Presence {
    pub(super) fn wants_a_seat(&self) -> bool {
        matches!(self.standing, Standing::New | Standing::Refilling)
    }

    pub(super) async fn listen(bus: &Bus) -> anyhow::Result<godwit_bus::Listener> {
        Ok(bus.listen(subjects::all_coordinators(), MAX_PRESENCE_BYTES).await?)
    }

    pub(super) fn read(message: godwit_bus::Incoming) -> Option<Self> {
        codec::from_json(&message.payload.ok()?).ok()
    }
}

pub(super) struct Circle {
    pub(super) config: Config,
    pub(super) bus: Bus,
    pub(super) seat: Seat,
    standing: Mutex<Standing>,
    /// The newest word from each name and disk. A name's last is kept, however old, for its region.
    heard: Mutex<BTreeMap<Seat, (Presence, Instant)>>,
}

impl Circle {
    pub(super) fn new(config: Config, bus: Bus, Owner { seat, standing }: Owner) -> Self {
        Self { config, bus, seat, standing: Mutex::new(standing), heard: Mutex::default() }
    }

    pub(super) fn standing(&self) -> Standing {
        lock(&self.standing).clone()
    }

    pub(super) fn group(&self) -> Option<Group> {
        lock(&self.standing).roll().map(|roll| roll.group)
    }

    /// On disk first, so that the member never acts on a standing that it could forget.
    pub(super) async fn stand(&self, standing: Standing) -> anyhow::Result<()> {
        let owner = Owner { seat: self.seat.clone(), standing: standing.clone() };
        Folder(&self.config).record(owner).await?;
        *lock(&self.standing) = standing;
        Ok(())
    }

    pub(super) fn presence(&self) -> Presence {
        Presence {
            seat: self.seat.clone(),
            standing: self.standing(),
            members: self.config.members.clone(),
            region: self.config.region.clone(),
            leader_region: self.config.leader_region.clone(),
        }
    }

    /// Returns whether it is from a coordinator that was not there before.
    pub(super) fn hear(&self, presence: Presence) -> bool {
        let mut heard = lock(&self.heard);
        heard.retain(|seat, (_, at)| seat.name != presence.seat.name || at.elapsed() < MEMORY);
        heard.insert(presence.seat.clone(), (presence, Instant::now())).is_none()
    }

    /// The other coordinators that are there now.
    pub(super) fn present(&self) -> Vec<Presence> {
        let heard = lock(&self.heard);
        heard.values().filter(|(_, at)| at.elapsed() < MEMORY).map(|(it, _)| it.clone()).collect()
    }

    pub(super) fn region_of(&self, name: &CoordinatorName) -> Option<String> {
        if *name == self.seat.name {
            return Some(self.config.region.clone());
        }
        let heard = lock(&self.heard);
        heard.values().find(|(it, _)| it.seat.name == *name).map(|(it, _)| it.region.clone())
    }
}

/// The coordinators on the bus that are in a group.
pub(crate) async fn running_members(bus: &Bus) -> anyhow::Result<Vec<CoordinatorName>> {
    let (mut word, mut names) = (Presence::listen(bus).await?, Vec::new());
    let probe = bus.request(subjects::formed_coordinators(), Bytes::new(), SLOW_WORD).await;
    if probe == Err(BusError::NoResponders) {
        return Ok(names);
    }
    // Someone is there, so silence proves nothing: it may be paused, or very busy.
    let first = timeout(SLOW_WORD, word.next()).await.ok().flatten();
    let mut next = Some(first.context("a coordinator is on the bus, but silent; stop it")?);
    let until = Instant::now() + MEMORY;
    while let Some(message) = next {
        let member = Presence::read(message).filter(|it| it.standing.roll().is_some());
        names.extend(member.map(|it| it.seat.name));
        next = timeout_at(until, word.next()).await.ok().flatten();
    }
    names.sort();
    names.dedup();
    Ok(names)
}
