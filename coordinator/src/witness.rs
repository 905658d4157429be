//! A view from inside, for a simulation that checks what no client can see.

use std::fmt::Debug;
use std::time::Duration;

use godwit_events::Batch;
use godwit_scheduler::State;

/// Is told what one coordinator does, as it happens. Every call must return at once.
pub trait Witness: Debug + Send + Sync {
    fn elected(&self, term: u64);

    /// The committed entry at `index` has left the replica in `state`. Unless the batch was an
    /// orphan, it `took_effect`.
    fn applied(&self, index: u64, batch: &Batch, took_effect: bool, state: &State);

    /// The replica has taken `state` from a snapshot.
    fn restored(&self, state: &State);

    /// Whether Raft is to refuse the batch that is being proposed, and how long the leader takes to
    /// notice. It does so by itself when its lease lapses for an instant, which is too rare to test.
    fn refusal(&self) -> Option<Duration>;
}
