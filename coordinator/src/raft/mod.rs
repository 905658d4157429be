//! The replicated log. Each entry is one [`Batch`] of events.
//!
//! This is the only part of the crate that knows openraft. The rest sees a [`Member`].

mod admission;
mod changes;
mod circle;
mod compaction;
mod digests;
mod disk;
mod extent;
mod folder;
mod foresight;
mod founding;
mod homing;
mod member;
mod owner;
mod peer;
mod pulse;
mod replica;
mod reseed;
mod roster;
mod seat;
mod server;
mod steward;
mod wire;

use std::sync::Arc;
use std::{fmt, io};

use godwit_events::{Batch, codec};
use godwit_raft_store::{Codec, StateMachine};
use openraft::SnapshotPolicy;
use openraft::impls::leader_id_std::LeaderId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::circle::running_members;
pub(crate) use self::digests::Fingerprint;
pub(crate) use self::disk::Disk;
pub(crate) use self::extent::Extent;
pub(crate) use self::member::{Commit, Member, Term};
use self::replica::Replica;
pub(crate) use self::reseed::{check_idle, reseed, salvage};
use self::seat::Seat;
use crate::{Config, Network};

openraft::declare_raft_types!(
    /// The standard leader id allows one leader in a term, so a term is a fence. The response to
    /// an entry is whether it was applied, as opposed to dropped as an orphan.
    Types:
        D = Proposal,
        R = bool,
        NodeId = Seat,
        Node = openraft::EmptyNode,
        LeaderId = LeaderId<u64, Seat>,
);

type Raft = openraft::Raft<Types, StateMachine<Types, Binary, Replica>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Proposal(Arc<Batch>);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "events {} to {}", self.0.after.seq + 1, self.0.id().seq)
    }
}

struct Binary;

impl Codec for Binary {
    fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
        Ok(codec::encode(value))
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        // They have passed their checksum, so this is no damage: another release wrote them.
        codec::decode(bytes).map_err(io::Error::other)
    }
}

/// A follower campaigns after a silence of the leader's lease, which is the longest election
/// timeout, plus one timeout drawn from the range: 700 to 900 ms on a LAN.
fn tuning(config: &Config) -> openraft::Config {
    let (election_timeout_min, election_timeout_max) = match config.network {
        Network::Lan => (250, 450),
        Network::Wan => (550, 900),
    };
    openraft::Config {
        cluster_name: "godwit".into(),
        enable_heartbeat: false,
        heartbeat_interval: pulse::patience_millis(election_timeout_max),
        election_timeout_min,
        election_timeout_max,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        // A follower whose last write has rotted takes it for a torn one, and needs it again.
        allow_log_reversion: Some(true),
        backoff: "25ms 50ms ...200ms".into(),
        snapshot_policy: SnapshotPolicy::Never,
        // Spares a follower that is only a moment behind from needing the whole snapshot.
        max_in_snapshot_log_to_keep: (config.snapshot_bytes.0 >> 10).min(64),
        ..Default::default()
    }
}
