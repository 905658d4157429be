//! Durable log, vote and snapshot storage for openraft.
//!
//! [`Store::open`] takes one folder and an in-memory [`Application`], and returns the two halves
//! that `Raft::new` asks for. The application's state is the newest snapshot plus a replay of the
//! log after it.
//!
//! ```text
//! lock             held while the store is open, so that no second process writes here
//! log/<N>.wal      entries and votes, in segments; N numbers the segment's first write
//! log/committed    how far the log was last known to be committed; only a hint
//! snapshot         the newest snapshot, replaced atomically
//! ```
//!
//! Entries that have not been purged are also kept in memory, so reading never waits for the disk.
//! Snapshots bound that memory: trigger them from [`Usage`].

mod application;
mod folder;
mod format;
mod log;
mod machine;
mod snapshot;
mod usage;

use std::io;
use std::path::Path;
use std::sync::Arc;

use openraft::RaftTypeConfig;

pub use crate::application::{Application, Codec, Frozen};
use crate::folder::FolderLock;
pub use crate::log::{LogReader, LogStore};
pub use crate::machine::{SnapshotBuilder, StateMachine};
use crate::snapshot::SnapshotFile;
pub use crate::usage::Usage;

/// Sizes that shape the log.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A segment file is closed once it holds this much. Purging frees whole segments.
    pub segment_bytes: u64,
    /// The most that one read for replication returns. A larger entry is returned alone.
    pub replication_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { segment_bytes: 16 << 20, replication_bytes: 512 << 10 }
    }
}

/// An open store. The folder stays locked until `log` and `machine` are both dropped.
pub struct Store<C: RaftTypeConfig, K, A> {
    pub log: LogStore<C, K>,
    pub machine: StateMachine<C, K, A>,
    pub usage: Usage,
}

impl<C: RaftTypeConfig<Entry: Clone>, K: Codec, A: Application<C>> Store<C, K, A> {
    /// Opens or creates the store in `folder`, and restores `application` from the snapshot if
    /// there is one. `Raft::new` then replays the committed entries. Blocks on the disk.
    ///
    /// A write that a crash cut short is dropped. Other damage is [`io::ErrorKind::InvalidData`]
    /// and a folder in use is [`io::ErrorKind::ResourceBusy`]; every error names its file.
    pub fn open(folder: &Path, options: Options, application: A) -> io::Result<Self> {
        let lock = Arc::new(FolderLock::acquire(folder)?);
        let snapshot = SnapshotFile::new(folder, lock.clone());
        let log = LogStore::open(&folder.join("log"), options, !snapshot.exists()?, lock)?;
        let usage = Usage::new(log.contents());
        let machine = StateMachine::open(snapshot, usage.clone(), application)?;
        Ok(Self { log, machine, usage })
    }
}
