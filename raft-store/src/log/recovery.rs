//! Reading the segments back, and telling a torn write from damage.
//!
//! Only the last frame of the last segment can be torn, and nobody was told that it was durable,
//! so it is dropped. A bad frame with anything intact after it was once synced and acknowledged:
//! that is damage, and the log refuses to open rather than forget what it promised to keep.

use std::fs;
use std::io;
use std::path::Path;

use super::contents::Contents;
use super::record::Record;
use super::segments::{Ledger, MAGIC, Segments, Tail, segment_path};
use crate::folder::{At, create_folder};
use crate::format::{Cursor, Frame, HEADER_BYTES, damaged, data_lost};

pub(crate) fn recover(
    folder: &Path,
    segment_bytes: u64,
    may_be_new: bool,
) -> io::Result<(Segments, Contents)> {
    create_folder(folder)?;
    let first_frames = list_segments(folder).at(folder)?;
    let (mut ledger, mut contents) = (Ledger::default(), Contents::default());
    let mut last = None;
    for (position, &first_frame) in first_frames.iter().enumerate() {
        let path = segment_path(folder, first_frame);
        ledger.next_frame = first_frame;
        let following = first_frames.get(position + 1).copied();
        let used = replay_segment(&path, following, &mut ledger, &mut contents)?;
        last = Some((path, used));
    }
    if let Some(index) = contents.first_hole() {
        return Err(data_lost(format_args!("{} has lost entry {index}", folder.display())));
    }
    let tail = match last {
        Some((path, used)) => Tail::reopen(path, used as u64)?,
        None if may_be_new => ledger.start_segment(folder)?,
        None => return Err(data_lost(format_args!("{} has lost its segments", folder.display()))),
    };
    Ok((Segments { folder: folder.to_owned(), segment_bytes, ledger, tail }, contents))
}

/// The number of each segment's first frame, in order.
fn list_segments(folder: &Path) -> io::Result<Vec<u64>> {
    let mut first_frames = Vec::new();
    for file in fs::read_dir(folder)? {
        let name = file?.file_name();
        let number = name.to_str().and_then(|name| name.strip_suffix(".wal"));
        first_frames.extend(number.and_then(|number| number.parse::<u64>().ok()));
    }
    first_frames.sort_unstable();
    Ok(first_frames)
}

/// Applies a segment's intact frames and returns the offset at which they end. `following` is the
/// first frame of the next segment, if there is one.
fn replay_segment(
    path: &Path,
    following: Option<u64>,
    ledger: &mut Ledger,
    contents: &mut Contents,
) -> io::Result<usize> {
    let file = fs::read(path).at(path)?;
    MAGIC.strip(path, &file)?;
    ledger.note_segment(path.to_owned());

    let mut offset = HEADER_BYTES;
    while let Some(frame) = Frame::parse(&file[offset..]) {
        if frame.number != ledger.next_frame {
            return Err(damaged(path, offset, "a frame is out of order"));
        }
        let mut body = Cursor(frame.body);
        while !body.0.is_empty() {
            let record = Record::read_from(&mut body)
                .ok_or_else(|| damaged(path, offset, "a record is not recognised"))?;
            ledger.note(&record);
            contents.apply(record);
        }
        ledger.next_frame += 1;
        offset += frame.stored_len();
    }

    let rest = &file[offset..];
    let has_debris = rest.iter().any(|byte| *byte != 0);
    let was_synced = match following {
        Some(first_frame) => first_frame != ledger.next_frame,
        None => offset == HEADER_BYTES || has_debris && holds_frame_after(ledger.next_frame, rest),
    };
    if was_synced {
        return Err(damaged(path, offset, "a synced frame is missing or fails its checksum"));
    }
    if has_debris {
        tracing::warn!(file = %path.display(), offset, "dropping an unfinished write");
    }
    Ok(offset)
}

fn holds_frame_after(number: u64, bytes: &[u8]) -> bool {
    (0..bytes.len()).filter_map(|at| Frame::parse(&bytes[at..])).any(|frame| frame.number > number)
}
