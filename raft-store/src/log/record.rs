//! One change to the log, stored as `kind: u8 | index: u64 | payload length: u64 | payload`.
//!
//! Payloads are the codec's bytes. The index sits outside them, so that recovery and purging need
//! to decode nothing.

use std::sync::Arc;

use crate::format::Cursor;

pub(crate) type Encoded = Arc<[u8]>;

const ENTRY: u8 = 1;
const VOTE: u8 = 2;
const TRUNCATE: u8 = 3;
const PURGE: u8 = 4;
/// No log gets this far, and counting on from here cannot overflow.
const MAX_INDEX: u64 = u64::MAX / 2;

#[derive(Clone)]
pub(crate) enum Record {
    Entry { index: u64, entry: Encoded },
    Vote(Encoded),
    Truncate { from: u64 },
    Purge { through: u64, id: Encoded },
}

impl Record {
    pub(crate) fn write_to(&self, out: &mut Vec<u8>) {
        let (kind, index, payload): (u8, u64, &[u8]) = match self {
            Self::Entry { index, entry } => (ENTRY, *index, entry),
            Self::Vote(vote) => (VOTE, 0, vote),
            Self::Truncate { from } => (TRUNCATE, *from, &[]),
            Self::Purge { through, id } => (PURGE, *through, id),
        };
        out.push(kind);
        out.extend(index.to_le_bytes());
        out.extend((payload.len() as u64).to_le_bytes());
        out.extend(payload);
    }

    pub(crate) fn read_from(bytes: &mut Cursor) -> Option<Self> {
        let ([kind], index, length) = (bytes.array()?, bytes.u64()?, bytes.u64()?);
        let payload = bytes.take(length).filter(|_| index <= MAX_INDEX)?.into();
        match kind {
            ENTRY => Some(Self::Entry { index, entry: payload }),
            VOTE => Some(Self::Vote(payload)),
            TRUNCATE => Some(Self::Truncate { from: index }),
            PURGE => Some(Self::Purge { through: index, id: payload }),
            _ => None,
        }
    }
}
