//! openraft's log and vote, as a write-ahead log.
//!
//! Every change is a [`Record`]. It is applied to the [`contents`] in memory at once, which makes
//! it readable, and queued for the [`writer`], which makes it durable in the [`segments`]. Opening
//! the log applies the stored records again, with the same code.

mod committed;
mod contents;
mod newest;
mod record;
mod recovery;
mod segments;
mod writer;

use std::fmt::Debug;
use std::io;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader, RaftTypeConfig};
use tokio::sync::oneshot;

use self::committed::CommittedHint;
pub(crate) use self::contents::SharedContents;
use self::newest::Newest;
use self::record::{Encoded, Record};
use self::writer::{Done, Writer};
use crate::folder::FolderLock;
use crate::{Codec, Options};

/// The writing half of the log. Dropping it waits for the writes already queued.
pub struct LogStore<C: RaftTypeConfig, K> {
    reader: LogReader<C, K>,
    writer: Writer,
    committed: Option<LogIdOf<C>>,
}

/// Reads the log from memory.
pub struct LogReader<C: RaftTypeConfig, K> {
    contents: SharedContents,
    newest: Newest<C::Entry>,
    replication_bytes: usize,
    types: PhantomData<(C, K)>,
}

impl<C: RaftTypeConfig<Entry: Clone>, K: Codec> LogStore<C, K> {
    pub(crate) fn open(
        folder: &Path,
        options: Options,
        may_be_new: bool,
        lock: Arc<FolderLock>,
    ) -> io::Result<Self> {
        let (segments, contents) = recovery::recover(folder, options.segment_bytes, may_be_new)?;
        let (hint, hinted) = CommittedHint::open(folder)?;
        let reader = LogReader::<C, K> {
            contents: SharedContents::new(contents),
            newest: Newest::default(),
            replication_bytes: options.replication_bytes,
            types: PhantomData,
        };
        let mut committed = None;
        if let Some(id) = decode_optional::<K, Option<LogIdOf<C>>>(hinted)?.flatten() {
            // Raft refuses to start if it is told to replay an entry that the log does not hold.
            let held = reader.read(id.index..=id.index, 0)?.pop().map(|entry| entry.log_id());
            committed = held.filter(|held| *held == id);
        }
        Ok(Self { reader, writer: Writer::spawn(segments, hint, lock)?, committed })
    }

    pub(crate) fn contents(&self) -> SharedContents {
        self.reader.contents.clone()
    }

    fn submit(&mut self, records: Vec<Record>, done: Done) -> io::Result<()> {
        let mut contents = self.reader.contents.lock();
        records.iter().for_each(|record| contents.apply(record.clone()));
        drop(contents);
        self.writer.write(records, done)
    }

    async fn write_durably(&mut self, record: Record) -> io::Result<()> {
        let (sender, outcome) = oneshot::channel();
        self.submit(vec![record], Box::new(|result| drop(sender.send(result))))?;
        outcome.await.map_err(io::Error::other)?
    }
}

impl<C: RaftTypeConfig<Entry: Clone>, K: Codec> RaftLogStorage<C> for LogStore<C, K> {
    type LogReader = LogReader<C, K>;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let contents = self.reader.contents.lock();
        let last_purged_log_id: Option<LogIdOf<C>> = decode_optional::<K, _>(contents.purged_id())?;
        let last_entry: Option<C::Entry> = decode_optional::<K, _>(contents.last_entry())?;
        let last_log_id = last_entry.map(|entry| entry.log_id()).or(last_purged_log_id.clone());
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> LogReader<C, K> {
        LogReader { contents: self.contents(), newest: self.reader.newest.clone(), ..self.reader }
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        self.write_durably(Record::Vote(K::encode(vote)?.into())).await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<C>>) -> io::Result<()> {
        self.writer.hint_committed(K::encode(&committed)?)?;
        self.committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<C>>> {
        Ok(self.committed.clone())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + Send,
        I::IntoIter: Send,
    {
        let records = entries
            .into_iter()
            .map(|entry| {
                let (index, encoded) = (entry.index(), Encoded::from(K::encode(&entry)?));
                self.reader.newest.keep(&encoded, entry);
                Ok(Record::Entry { index, entry: encoded })
            })
            .collect::<io::Result<_>>()?;
        self.submit(records, Box::new(|result| flushed.io_completed(result)))
    }

    async fn truncate_after(&mut self, last_kept: Option<LogIdOf<C>>) -> io::Result<()> {
        self.write_durably(Record::Truncate { from: last_kept.next_index() }).await
    }

    async fn purge(&mut self, id: LogIdOf<C>) -> io::Result<()> {
        self.write_durably(Record::Purge { through: id.index, id: K::encode(&id)?.into() }).await
    }
}

impl<C: RaftTypeConfig<Entry: Clone>, K: Codec> LogReader<C, K> {
    fn read(&self, range: impl RangeBounds<u64>, max_bytes: usize) -> io::Result<Vec<C::Entry>> {
        // Decoding happens after the lock is released, so that it never delays an append.
        let encoded = self.contents.lock().entries(range, max_bytes);
        encoded.iter().map(|it| self.newest.find(it).map_or_else(|| K::decode(it), Ok)).collect()
    }
}

impl<C: RaftTypeConfig<Entry: Clone>, K: Codec> RaftLogReader<C> for LogReader<C, K> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read(range, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        self.read(start..end, self.replication_bytes)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        decode_optional::<K, _>(self.contents.lock().vote())
    }
}

fn decode_optional<K: Codec, T: serde::de::DeserializeOwned>(
    bytes: Option<impl AsRef<[u8]>>,
) -> io::Result<Option<T>> {
    bytes.map(|bytes| K::decode(bytes.as_ref())).transpose()
}
