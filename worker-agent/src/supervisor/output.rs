//! The job's output file. It only ever grows, because readers follow it by offset.
//!
//! A full disk neither stops nor blocks the job. The frame that was cut short is finished when
//! there is room again, and a note says how much was dropped in between.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use godwit_events::limits::MAX_TAIL_BYTES;
use godwit_events::output::{Stream, write_frames};

use crate::text;

pub(super) struct Output<W = File> {
    file: W,
    unwritten: Vec<u8>,
    dropped: usize,
    recent: Vec<u8>,
}

impl Output {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        File::options().append(true).create(true).open(path).map(Self::new)
    }
}

/// Adds a remark to the output of an attempt that has no supervisor.
pub(crate) fn note_in(path: &Path, remark: &str) {
    if let Ok(mut output) = Output::open(path) {
        output.note(remark);
    }
}

impl<W: Write> Output<W> {
    fn new(file: W) -> Self {
        Self { file, unwritten: Vec::new(), dropped: 0, recent: Vec::new() }
    }

    pub(super) fn record(&mut self, stream: Stream, data: &[u8]) {
        // Twice the tail, so that the tail can tell whether it starts in the middle of a line.
        let keep = 2 * MAX_TAIL_BYTES;
        self.recent.extend(&data[data.len().saturating_sub(keep)..]);
        self.recent.drain(..self.recent.len().saturating_sub(keep));
        self.append(stream, data);
    }

    pub(super) fn note(&mut self, remark: &str) {
        self.append(Stream::Note, format!("{remark}\n").as_bytes());
    }

    pub(super) fn tail(&self) -> String {
        text::tail(&self.recent)
    }

    pub(super) fn forget_tail(&mut self) {
        self.recent.clear();
    }

    /// Writes what a full disk held back, and says whether all of it went.
    pub(super) fn catch_up(&mut self) -> bool {
        if self.flush() && self.dropped > 0 {
            let lost = std::mem::take(&mut self.dropped);
            let remark = format!("{lost} bytes of output were dropped: the node's disk was full\n");
            self.write(Stream::Note, remark.as_bytes());
        }
        self.unwritten.is_empty()
    }

    fn append(&mut self, stream: Stream, data: &[u8]) {
        if self.catch_up() {
            self.write(stream, data);
        } else {
            self.dropped += data.len();
        }
    }

    fn write(&mut self, stream: Stream, data: &[u8]) {
        write_frames(&mut self.unwritten, stream, SystemTime::now().into(), data);
        self.flush();
    }

    fn flush(&mut self) -> bool {
        while !self.unwritten.is_empty() {
            let Ok(written @ 1..) = self.file.write(&self.unwritten) else { return false };
            self.unwritten.drain(..written);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use godwit_events::output::FrameReader;

    use super::*;

    struct Disk {
        bytes: Vec<u8>,
        capacity: usize,
    }

    impl Write for Disk {
        fn write(&mut self, data: &[u8]) -> io::Result<usize> {
            match data.len().min(self.capacity - self.bytes.len()) {
                0 => Err(io::ErrorKind::StorageFull.into()),
                room => self.bytes.write(&data[..room]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn frames_stay_whole_wherever_the_disk_fills() {
        for capacity in 0..18 {
            let mut output = Output::new(Disk { bytes: Vec::new(), capacity });
            output.record(Stream::Stdout, b"first");
            output.record(Stream::Stderr, b"lost");
            output.file.capacity = usize::MAX;
            output.record(Stream::Stdout, b"last");

            let frames = FrameReader::default().push(&output.file.bytes).unwrap();
            let [first, note, last] = frames.as_slice() else { panic!("{frames:?}") };
            assert_eq!((&first.data[..], &last.data[..]), (&b"first"[..], &b"last"[..]));
            assert!(note.stream == Stream::Note && note.data.starts_with(b"4 bytes"));
            assert_eq!(output.tail(), "firstlostlast");
        }
    }
}
