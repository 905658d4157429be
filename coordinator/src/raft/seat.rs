//! Who a member is, and which group it is in.
//!
//! A vote and an acknowledged entry are promises made by a disk. So to Raft a member is a name
//! *and* a disk, and a coordinator that has lost its disk is a stranger: it counts for no quorum
//! until the others have admitted it, and they do that only once it has caught up.

use std::collections::BTreeSet;
use std::fmt;

use godwit_events::{ClusterId, CoordinatorName};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Raft's node id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Seat {
    pub(super) name: CoordinatorName,
    /// Drawn whenever the log starts empty.
    disk: u64,
}

impl Seat {
    pub(super) fn fresh(name: CoordinatorName) -> Self {
        Self { name, disk: Uuid::new_v4().as_u64_pair().1 }
    }

    /// Keeps a place for a coordinator that has yet to be heard from. No disk has this number,
    /// because a UUID's variant bits are never all zero.
    pub(super) fn reserved(name: CoordinatorName) -> Self {
        Self { name, disk: 0 }
    }
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// Tells one Raft log from every other. A restored cluster keeps its id and starts a new log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Group {
    pub(super) cluster: ClusterId,
    pub(super) epoch: u32,
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cluster {} in epoch {}", self.cluster, self.epoch)
    }
}

/// A group's voters and learners, as of a log entry that can no longer be undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Roll {
    pub(super) group: Group,
    pub(super) index: u64,
    pub(super) seats: BTreeSet<Seat>,
}

impl Roll {
    /// Sorted, each once.
    pub(super) fn names(&self) -> Vec<CoordinatorName> {
        let mut names: Vec<_> = self.seats.iter().map(|seat| seat.name.clone()).collect();
        names.dedup();
        names
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Standing {
    /// It knows of no group. Only such members may form one.
    New,
    /// It had a group and has set its data aside. It waits to be admitted again.
    Refilling,
    /// With the newest roll that it has heard of.
    Member(Roll),
    /// Its group has gone on without this seat.
    Removed,
    /// Its cluster was restored, so its log is of an epoch that is over.
    Superseded,
}

impl Standing {
    pub(super) fn roll(&self) -> Option<&Roll> {
        match self {
            Self::Member(roll) => Some(roll),
            _ => None,
        }
    }
}
