//! Answers the other members' Raft calls.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use godwit_bus::{Incoming, Listener};
use godwit_events::codec;
use openraft::Snapshot;
use serde::Serialize;
use uuid::Uuid;

use super::Raft;
use super::circle::Circle;
use super::digests::fingerprint_at;
use super::wire::{Address, Answer, Call};
use crate::lock;

/// Far above any batch: the leader bounds what goes into one.
pub(super) const MAX_CALL_BYTES: usize = 1 << 30;
const MAX_COMPLAINTS: usize = 64;

pub(super) struct Server {
    raft: Raft,
    circle: Arc<Circle>,
    /// The snapshot that is arriving. A new transfer replaces one that was abandoned.
    arriving: Mutex<Option<(Uuid, Vec<u8>)>>,
    /// A misconfigured peer calls many times a second, and is logged once.
    complaints: Mutex<HashSet<String>>,
}

impl Server {
    pub(super) fn new(raft: Raft, circle: Arc<Circle>) -> Arc<Self> {
        Arc::new(Self { raft, circle, arriving: Mutex::default(), complaints: Mutex::default() })
    }

    pub(super) async fn serve(self: Arc<Self>, mut calls: Listener) {
        while let Some(message) = calls.next().await {
            // An append waits for the disk, which a vote or a heartbeat should not.
            tokio::spawn(self.clone().answer(message));
        }
    }

    async fn answer(self: Arc<Self>, message: Incoming) {
        let Some(reply) = message.reply else { return };
        let call = message.payload.map_err(|error| error.to_string());
        let answer = match call.and_then(|bytes| self.admit(&bytes)) {
            Ok(Some(call)) => self.perform(call).await,
            Ok(None) => return,
            Err(reason) => {
                self.complain(&reason);
                encode::<()>(Err(reason))
            }
        };
        // Raft repeats a call that goes unanswered.
        let _ = self.circle.bus.publish(reply, answer).await;
    }

    /// `None` for a call to another disk of this name, which may be there to answer it.
    fn admit(&self, bytes: &[u8]) -> Result<Option<Call>, String> {
        let (Address { from, to, group }, call) =
            codec::decode(bytes).map_err(|error| format!("it cannot be read: {error}"))?;
        match self.circle.group() {
            // A new member hears of its seat in a moment.
            own if own.is_none() || to != self.circle.seat => Ok(None),
            Some(own) if own != group => Err(format!("{from} is of {group}, but {to} of {own}")),
            _ => Ok(Some(call)),
        }
    }

    async fn perform(&self, call: Call) -> Bytes {
        match call {
            Call::Append(request) => encode(self.raft.append_entries(request).await),
            Call::Vote(request) => encode(self.raft.vote(request).await),
            Call::PreVote(request) => encode(self.raft.pre_vote(request).await),
            Call::TransferLeader(request) => {
                encode(self.raft.handle_transfer_leader(request).await)
            }
            Call::Ping => encode(Answer::Ok(())),
            Call::Fingerprint { index } => encode(fingerprint_at(&self.raft, index).await),
            Call::SnapshotChunk { transfer, offset, data } => {
                encode(self.add_chunk(transfer, offset, &data))
            }
            Call::InstallSnapshot { transfer, vote, meta } => {
                let arrived = lock(&self.arriving).take_if(|(id, _)| *id == transfer);
                let Some((_, snapshot)) = arrived else {
                    return encode::<()>(Err("the snapshot's chunks are gone"));
                };
                tracing::info!("received a snapshot of {} bytes", snapshot.len());
                encode(self.raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await)
            }
        }
    }

    fn add_chunk(&self, transfer: Uuid, offset: u64, data: &[u8]) -> Result<(), &'static str> {
        match &mut *lock(&self.arriving) {
            arriving if offset == 0 => *arriving = Some((transfer, data.into())),
            Some((id, bytes)) if *id == transfer && bytes.len() as u64 == offset => {
                bytes.extend_from_slice(data);
            }
            _ => return Err("the chunk is out of turn"),
        }
        Ok(())
    }

    fn complain(&self, reason: &str) {
        let mut complaints = lock(&self.complaints);
        if complaints.len() == MAX_COMPLAINTS {
            complaints.clear();
        }
        if complaints.insert(reason.into()) {
            tracing::warn!("refused a Raft message: {reason}");
        }
    }
}

fn encode<T: Serialize>(result: Result<T, impl Display>) -> Bytes {
    let answer: Answer<T> = result.map_err(|error| error.to_string());
    codec::encode(&answer).into()
}
