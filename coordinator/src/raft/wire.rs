//! What members send each other. The encoding is positional: add variants at the end only.

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use openraft::type_config::alias::{SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Types;
use super::seat::{Group, Seat};

/// Says who speaks to whom, so that a member of another group is never taken for a peer.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Address {
    pub(super) from: Seat,
    pub(super) to: Seat,
    pub(super) group: Group,
}

/// Travels after an [`Address`], and is answered with an [`Answer`].
#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    SnapshotChunk {
        transfer: Uuid,
        offset: u64,
        data: Bytes,
    },
    /// Follows the last chunk.
    InstallSnapshot {
        transfer: Uuid,
        vote: VoteOf<Types>,
        meta: SnapshotMetaOf<Types>,
    },
    /// Asks only whether that seat is there.
    Ping,
    /// Asks for a digest of the state as of a blank entry.
    Fingerprint {
        index: u64,
    },
}

/// The call's own response, or why the call was refused.
pub(super) type Answer<T> = Result<T, String>;
