//! A member's output as a byte stream of frames, the same on the node, in the store and on the
//! bus. A reader's only cursor is a byte offset, so it can move between those without a repeat.
//!
//! A frame is a tag byte, the time in milliseconds (8 bytes), a length (4 bytes), a CRC-32 of
//! all the rest (4 bytes) and the data.
//! Integers are little-endian. The tag's high half is the format version, its low half the stream.

use crate::Timestamp;

const HEADER_BYTES: usize = 17;

/// The most data in one frame.
pub const MAX_FRAME_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Stream {
    Stdout = 0x11,
    Stderr = 0x12,
    /// Godwit's own remark, such as that output was dropped for want of disk.
    Note = 0x13,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub stream: Stream,
    /// By the node's clock.
    pub at: Timestamp,
    pub data: Vec<u8>,
}

/// Appends `data` to `out` as one or more frames.
pub fn write_frames(out: &mut Vec<u8>, stream: Stream, at: Timestamp, data: &[u8]) {
    for piece in data.chunks(MAX_FRAME_BYTES) {
        let start = out.len();
        out.push(stream as u8);
        out.extend(at.0.to_le_bytes());
        out.extend((piece.len() as u32).to_le_bytes());
        out.extend(checksum(&out[start..], piece));
        out.extend(piece);
    }
}

fn checksum(fields: &[u8], data: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(fields);
    hasher.update(data);
    hasher.finalize().to_le_bytes()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the output is damaged, or was written by a newer release")]
pub struct DamagedOutput;

/// Turns bytes that arrive in any pieces back into frames.
#[derive(Debug, Default)]
pub struct FrameReader {
    partial: Vec<u8>,
}

impl FrameReader {
    /// How many bytes wait for the rest of their frame.
    pub fn held(&self) -> usize {
        self.partial.len()
    }

    /// The frames that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Frame>, DamagedOutput> {
        self.partial.extend(bytes);
        let mut frames = Vec::new();
        let mut rest = self.partial.as_slice();
        while let Some((header, body)) = rest.split_first_chunk::<HEADER_BYTES>() {
            let [fields @ .., c0, c1, c2, c3] = *header;
            let [tag, at @ .., l0, l1, l2, l3] = fields;
            let streams = [Stream::Stdout, Stream::Stderr, Stream::Note];
            let stream = streams.into_iter().find(|s| *s as u8 == tag).ok_or(DamagedOutput)?;
            let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
            if length > MAX_FRAME_BYTES {
                return Err(DamagedOutput);
            }
            let Some((data, after)) = body.split_at_checked(length) else { break };
            if checksum(&fields, data) != [c0, c1, c2, c3] {
                return Err(DamagedOutput);
            }
            frames.push(Frame { stream, at: Timestamp(u64::from_le_bytes(at)), data: data.into() });
            rest = after;
        }
        self.partial.drain(..self.partial.len() - rest.len());
        Ok(frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_with_a_flipped_bit_is_never_shown() {
        let mut bytes = Vec::new();
        write_frames(&mut bytes, Stream::Stdout, Timestamp(7), b"loss 0.25");
        assert_eq!(FrameReader::default().push(&bytes).unwrap()[0].data, b"loss 0.25");
        for position in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[position] ^= 1;
            assert_eq!(FrameReader::default().push(&flipped).unwrap_or_default(), []);
        }
    }
}
