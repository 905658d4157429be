//! The log's files. Each group of records is one frame, synced before the next is written, so a
//! crash can tear only the last frame. Frames are numbered without gaps across all segments.
//!
//! A segment opens with a frame that repeats the vote and the purge point. Older segments are
//! therefore needed only for their entries, and go once those are purged.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::record::Record;
use crate::folder::{At, replace_file, sync_parent};
use crate::format::{Frame, Magic};

pub(crate) const MAGIC: Magic = Magic(*b"GDWT-WAL");

/// The open segment grows by up to this many zeros at a time. Syncing an overwrite is quicker
/// than syncing an append, which must also commit the file's new size to the file system's journal.
const GROWTH_BYTES: u64 = 256 << 10;

pub(crate) fn segment_path(folder: &Path, first_frame: u64) -> PathBuf {
    folder.join(format!("{first_frame:020}.wal"))
}

/// What must be known about the stored records to continue the log and to shorten it.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) next_frame: u64,
    /// Oldest first. The last is the one being written.
    segments: VecDeque<Segment>,
    vote: Option<Record>,
    purge: Option<Record>,
}

struct Segment {
    path: PathBuf,
    highest_index: Option<u64>,
}

impl Ledger {
    pub(crate) fn note_segment(&mut self, path: PathBuf) {
        self.segments.push_back(Segment { path, highest_index: None });
    }

    pub(crate) fn note(&mut self, record: &Record) {
        match record {
            Record::Entry { index, .. } => {
                let open = self.segments.back_mut().expect("a record lies in a segment");
                open.highest_index = open.highest_index.max(Some(*index));
            }
            Record::Vote(_) => self.vote = Some(record.clone()),
            Record::Purge { .. } => self.purge = Some(record.clone()),
            Record::Truncate { .. } => {}
        }
    }

    fn next_frame_of<'a>(&mut self, records: impl IntoIterator<Item = &'a Record>) -> Vec<u8> {
        let mut body = Vec::new();
        records.into_iter().for_each(|record| record.write_to(&mut body));
        let head = Frame::head(self.next_frame, &[&body]);
        self.next_frame += 1;
        [head, body].concat()
    }

    /// Creates the next segment, complete with its first frame or not at all.
    pub(crate) fn start_segment(&mut self, folder: &Path) -> io::Result<Tail> {
        let path = segment_path(folder, self.next_frame);
        let repeated = [self.vote.clone(), self.purge.clone()];
        let bytes = [MAGIC.header(), self.next_frame_of(repeated.iter().flatten())].concat();
        let file = replace_file(&path, &[&bytes])?;
        self.note_segment(path.clone());
        Ok(Tail { path, file, used: bytes.len() as u64, length: bytes.len() as u64 })
    }

    fn remove_purged_segments(&mut self) -> io::Result<()> {
        let Some(Record::Purge { through, .. }) = self.purge else { return Ok(()) };
        while self.segments.len() > 1 && self.segments[0].highest_index <= Some(through) {
            let path = &self.segments[0].path;
            fs::remove_file(path).at(path)?;
            // One at a time, or a crash could leave a gap, which looks like lost data.
            sync_parent(path)?;
            self.segments.pop_front();
        }
        Ok(())
    }
}

/// The segment being written: `used` bytes of frames, then zeros up to `length`.
pub(crate) struct Tail {
    path: PathBuf,
    file: File,
    used: u64,
    length: u64,
}

impl Tail {
    /// Continues a segment after its last intact frame.
    pub(crate) fn reopen(path: PathBuf, used: u64) -> io::Result<Self> {
        let file = File::options().write(true).open(&path).at(&path)?;
        // A killed process can leave a frame that is readable but not yet on disk.
        file.set_len(used).and_then(|()| file.sync_all()).at(&path)?;
        sync_parent(&path)?;
        Ok(Self { path, file, used, length: used })
    }

    fn append(&mut self, mut frame: Vec<u8>, growth: usize) -> io::Result<()> {
        let end = self.used + frame.len() as u64;
        if end > self.length {
            frame.resize(frame.len() + growth, 0);
            self.length = self.used + frame.len() as u64;
        }
        let written = self.file.write_all_at(&frame, self.used);
        if let Err(error) = written.and_then(|()| self.file.sync_data()) {
            // Linux keeps serving pages that it failed to sync. A restart must not find them.
            let _ = self.file.set_len(self.used);
            return Err(error).at(&self.path);
        }
        self.used = end;
        Ok(())
    }
}

pub(crate) struct Segments {
    pub(crate) folder: PathBuf,
    pub(crate) segment_bytes: u64,
    pub(crate) ledger: Ledger,
    pub(crate) tail: Tail,
}

impl Segments {
    /// Makes `records` durable with one write and one sync. Must not be called after an error.
    pub(crate) fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let growth = self.segment_bytes.min(GROWTH_BYTES) as usize;
        self.tail.append(self.ledger.next_frame_of(records), growth)?;
        records.iter().for_each(|record| self.ledger.note(record));

        // A purge closes the segment too, so that a quiet log also gives its space back.
        let purged = records.iter().any(|record| matches!(record, Record::Purge { .. }));
        if purged || self.tail.used >= self.segment_bytes {
            self.tail.file.set_len(self.tail.used).at(&self.tail.path)?;
            self.tail = self.ledger.start_segment(&self.folder)?;
            self.ledger.remove_purged_segments()?;
        }
        Ok(())
    }
}
