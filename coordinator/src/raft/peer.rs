//! Raft's calls to another member, as NATS requests.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use godwit_events::{codec, subjects};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::circle::Circle;
use super::seat::Seat;
use super::wire::{Address, Answer, Call};
use super::{Fingerprint, Types};

/// Covers a round trip and a slow sync. openraft cuts heartbeats and votes shorter by itself.
const PATIENCE: Duration = Duration::from_secs(1);
/// Covers catching up, and encoding the largest state.
const AUDIT_PATIENCE: Duration = Duration::from_secs(60);
/// A call gets more time for its size, or a large entry would be sent again for ever.
const SLOWEST_BYTES_PER_SECOND: f64 = 512.0 * 1024.0;
/// One chunk is in flight at a time, so heartbeats never queue behind more than this.
const CHUNK_BYTES: usize = 512 << 10;
/// Every try reads the whole snapshot from disk, even if its receiver is down.
const PAUSE_AFTER_FAILED_SNAPSHOT: Duration = Duration::from_millis(500);

pub(super) struct Peers(pub(super) Arc<Circle>);

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, to: Seat, _: &EmptyNode) -> Peer {
        Peer::new(&self.0, &to)
    }
}

pub(super) struct Peer {
    circle: Arc<Circle>,
    to: Seat,
}

impl Peer {
    pub(super) fn new(circle: &Arc<Circle>, to: &Seat) -> Self {
        Self { circle: circle.clone(), to: to.clone() }
    }

    pub(super) async fn answers(&self) -> bool {
        self.call::<()>(Call::Ping).await.is_ok()
    }

    pub(super) async fn fingerprint(&self, index: u64) -> Result<Fingerprint, String> {
        self.ask(codec::encode(&(self.address()?, Call::Fingerprint { index })), AUDIT_PATIENCE)
            .await
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Unreachable<Types>> {
        self.call_allowing(call, 0).await
    }

    /// `stored_bytes` is what the receiver has to write, beyond the call itself.
    async fn call_allowing<T: DeserializeOwned>(
        &self,
        call: Call,
        stored_bytes: usize,
    ) -> Result<T, Unreachable<Types>> {
        let payload = codec::encode(&(self.address().map_err(Unreachable::from_string)?, call));
        let bytes = (payload.len() + stored_bytes) as f64;
        let patience = PATIENCE + Duration::from_secs_f64(bytes / SLOWEST_BYTES_PER_SECOND);
        self.ask(payload, patience).await.map_err(Unreachable::from_string)
    }

    fn address(&self) -> Result<Address, String> {
        let group = self.circle.group().ok_or("this coordinator is in no group")?;
        Ok(Address { from: self.circle.seat.clone(), to: self.to.clone(), group })
    }

    async fn ask<T: DeserializeOwned>(&self, payload: Vec<u8>, patience: Duration) -> Answer<T> {
        let answer =
            self.circle.bus.request(subjects::raft(&self.to.name), payload.into(), patience);
        let answer = answer.await.map_err(|error| error.to_string())?;
        codec::decode(&answer).map_err(|error| error.to_string())?
    }

    async fn send_snapshot(
        &self,
        vote: VoteOf<Types>,
        meta: SnapshotMetaOf<Types>,
        bytes: Bytes,
    ) -> Result<SnapshotResponse<Types>, Unreachable<Types>> {
        let transfer = Uuid::new_v4();
        for offset in (0..bytes.len()).step_by(CHUNK_BYTES) {
            let data = bytes.slice(offset..bytes.len().min(offset + CHUNK_BYTES));
            self.call::<()>(Call::SnapshotChunk { transfer, offset: offset as u64, data }).await?;
        }
        let install = Call::InstallSnapshot { transfer, vote, meta };
        let response = self.call_allowing(install, bytes.len()).await?;
        tracing::info!("sent {} a snapshot of {} bytes", self.to, bytes.len());
        Ok(response)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Vec<u8>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        Ok(self.call(Call::Append(request)).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(Call::Vote(request)).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(Call::PreVote(request)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.call(Call::TransferLeader(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Vec<u8>>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let sent = self.send_snapshot(vote, snapshot.meta, snapshot.snapshot.into()).await;
            if sent.is_err() {
                tokio::time::sleep(PAUSE_AFTER_FAILED_SNAPSHOT).await;
            }
            sent
        };
        tokio::select! {
            sent = send => Ok(sent?),
            closed = cancel => Err(closed.into()),
        }
    }
}
