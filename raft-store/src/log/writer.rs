//! Group commit. One thread takes everything that queued up during the previous sync and makes it
//! durable with the next, so a lone write waits for one sync and a thousand writes share one.
//!
//! The first failure is final: after a failed sync nobody knows what the disk holds, and a later
//! success would leave a hole behind it.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::committed::CommittedHint;
use super::record::Record;
use super::segments::Segments;
use crate::folder::FolderLock;

/// Bounds how long the first request of a group waits for the others to be gathered.
const MAX_GROUP_REQUESTS: usize = 4096;

/// Told once whether the records are durable.
pub(crate) type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

enum Request {
    Write(Vec<Record>, Done),
    HintCommitted(Vec<u8>),
}

pub(crate) struct Writer {
    // Fields drop in order: closing the queue is what ends the thread.
    queue: Sender<Request>,
    _thread: JoinOnDrop,
    _lock: Arc<FolderLock>,
}

impl Writer {
    pub(crate) fn spawn(
        segments: Segments,
        hint: CommittedHint,
        lock: Arc<FolderLock>,
    ) -> io::Result<Self> {
        let (queue, requests) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("raft-log".into())
            .spawn(move || serve(&requests, segments, &hint))?;
        Ok(Self { queue, _thread: JoinOnDrop(Some(thread)), _lock: lock })
    }

    pub(crate) fn write(&self, records: Vec<Record>, done: Done) -> io::Result<()> {
        self.send(Request::Write(records, done))
    }

    /// Goes through the queue, so that the hint never gets ahead of the entries on disk.
    pub(crate) fn hint_committed(&self, id: Vec<u8>) -> io::Result<()> {
        self.send(Request::HintCommitted(id))
    }

    fn send(&self, request: Request) -> io::Result<()> {
        self.queue.send(request).map_err(|_| io::Error::other("the log's writer has stopped"))
    }
}

fn serve(requests: &Receiver<Request>, mut segments: Segments, hint: &CommittedHint) {
    let mut health: io::Result<()> = Ok(());
    while let Ok(first) = requests.recv() {
        let (mut group, mut waiting, mut committed) = (Vec::new(), Vec::new(), None);
        for request in [first].into_iter().chain(requests.try_iter()).take(MAX_GROUP_REQUESTS) {
            match request {
                Request::Write(records, done) => {
                    group.extend(records);
                    waiting.push(done);
                }
                Request::HintCommitted(id) => committed = Some(id),
            }
        }
        if health.is_ok() && !group.is_empty() {
            health = segments.append(&group);
        }
        for done in waiting {
            done(health.as_ref().copied().map_err(|e| io::Error::new(e.kind(), e.to_string())));
        }
        if let (Ok(()), Some(id)) = (&health, committed)
            && let Err(error) = hint.overwrite(&id)
        {
            tracing::warn!(%error, "cannot note the committed log id");
        }
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}
