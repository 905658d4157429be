//! What the application supplies: a state machine, frozen copies of it, and an encoding.

use std::io;

use openraft::RaftTypeConfig;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A deterministic state machine that lives in memory.
pub trait Application<C: RaftTypeConfig>: Send + Sync + 'static {
    type Frozen: Frozen;

    /// Applies one committed entry. Entries replay after a restart, so keep side effects out.
    fn apply(&mut self, index: u64, data: C::D) -> C::R;

    /// Passes over an entry of Raft's own: a new leader's blank entry or a membership change.
    fn skip(&mut self, index: u64) -> C::R;

    /// Copies the current state. Nothing is applied meanwhile, so this must be cheap.
    fn freeze(&self) -> Self::Frozen;

    /// Replaces the whole state with bytes that [`Frozen::prepare`] made, here or on a peer.
    fn restore(&mut self, bytes: &[u8]) -> io::Result<()>;
}

/// The state as of one log index, on its way to becoming a snapshot.
pub trait Frozen: Send + Sync + 'static {
    /// Does whatever must precede compaction, then returns the snapshot's bytes.
    ///
    /// It runs in a task of its own while entries go on being applied, and may take as long as it
    /// needs. After an error it is called again, so it must be safe to repeat. Until it succeeds,
    /// this replica stores no snapshot of its own and purges nothing on its account.
    fn prepare(&self) -> impl Future<Output = io::Result<Vec<u8>>> + Send;
}

/// How entries, votes and snapshot metadata become bytes. A folder keeps one codec for life.
pub trait Codec: Send + Sync + 'static {
    fn encode<T: Serialize>(value: &T) -> io::Result<Vec<u8>>;
    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T>;
}
