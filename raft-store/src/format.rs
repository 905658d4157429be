//! The layout that every file shares: a header, then checksummed frames.
//!
//! ```text
//! header   magic: 8 bytes | version: u32
//! frame    number: u64 | body length: u64 | body CRC-32: u32 | CRC-32 of those three: u32 | body
//! ```
//!
//! Integers are little-endian. The second checksum lets a reader trust the length, and makes it
//! cheap to search for intact frames beyond a damaged one.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::folder::At;

const VERSION: u32 = 1;
pub(crate) const HEADER_BYTES: usize = 12;
const FRAME_HEAD_BYTES: usize = 24;

/// The eight bytes that say what kind of file this is.
pub(crate) struct Magic(pub(crate) [u8; 8]);

impl Magic {
    pub(crate) fn header(&self) -> Vec<u8> {
        [&self.0[..], &VERSION.to_le_bytes()].concat()
    }

    /// Checks the header of the file at `path`, and returns what follows it.
    pub(crate) fn strip<'a>(&self, path: &Path, file: &'a [u8]) -> io::Result<&'a [u8]> {
        let mut rest = Cursor(file);
        match (rest.array() == Some(self.0)).then(|| rest.u32()).flatten() {
            Some(VERSION) => Ok(rest.0),
            Some(other) => {
                let advice = format!(
                    "format version {other}, but this release reads version {VERSION}; \
                     run the release that wrote it, or a newer one"
                );
                Err(io::Error::new(io::ErrorKind::Unsupported, advice)).at(path)
            }
            None => Err(damaged(path, 0, "the header is not recognised")),
        }
    }
}

pub(crate) struct Frame<'a> {
    pub(crate) number: u64,
    pub(crate) body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The bytes to write before a body made of `parts`.
    pub(crate) fn head(number: u64, parts: &[&[u8]]) -> Vec<u8> {
        let mut checksum = crc32fast::Hasher::new();
        parts.iter().for_each(|part| checksum.update(part));
        let mut head = Vec::with_capacity(FRAME_HEAD_BYTES);
        head.extend(number.to_le_bytes());
        head.extend(parts.iter().map(|part| part.len() as u64).sum::<u64>().to_le_bytes());
        head.extend(checksum.finalize().to_le_bytes());
        head.extend(crc32fast::hash(&head).to_le_bytes());
        head
    }

    /// The frame at the start of `bytes`, if it is whole and both checksums hold.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Cursor(bytes);
        let (number, length) = (rest.u64()?, rest.u64()?);
        let (body_checksum, head_checksum) = (rest.u32()?, rest.u32()?);
        let body = rest.take(length)?;
        let intact = crc32fast::hash(&bytes[..FRAME_HEAD_BYTES - 4]) == head_checksum
            && crc32fast::hash(body) == body_checksum;
        intact.then_some(Self { number, body })
    }

    pub(crate) fn stored_len(&self) -> usize {
        FRAME_HEAD_BYTES + self.body.len()
    }
}

/// Reads fields off the front of a slice. `None` means that the slice ran out.
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(crate) fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N as u64)?.try_into().ok()
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }
}

pub(crate) fn damaged(path: &Path, offset: usize, what: impl Display) -> io::Error {
    data_lost(format_args!("{} is damaged at offset {offset}: {what}", path.display()))
}

/// A replica that forgets its entries or its vote can make the cluster lose committed entries,
/// so it must not come back under the same id.
pub(crate) fn data_lost(what: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}
