//! A reader's place in a job's output. The client keeps it, so any coordinator can go on from it.

use std::collections::BTreeMap;
use std::mem;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use godwit_events::limits::MAX_JOB_NODES;
use godwit_events::{AttemptId, Rank, codec};
use serde::{Deserialize, Serialize};

/// Beyond any real output, and far from overflowing a sum.
const MAX_OFFSET: u64 = 1 << 56;

#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    pub(super) attempt: AttemptId,
    pub(super) ranks: BTreeMap<Rank, Place>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    /// Of the start of a frame.
    pub(super) offset: u64,
    pub(super) ended: bool,
    pub(super) stdout: Decoder,
    pub(super) stderr: Decoder,
}

/// Turns bytes into text. It holds the start of a character that the end of a frame has cut.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Decoder(Vec<u8>);

impl Cursor {
    pub(super) fn at(attempt: AttemptId) -> Self {
        Self { attempt, ranks: BTreeMap::new() }
    }

    pub(super) fn to_text(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(codec::encode(self))
    }

    pub(super) fn from_text(text: &str) -> Option<Self> {
        let cursor: Self = codec::decode(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let is_sound = cursor.ranks.len() <= MAX_JOB_NODES as usize
            && cursor.ranks.values().all(|place| place.offset < MAX_OFFSET);
        is_sound.then_some(cursor)
    }
}

impl Decoder {
    pub(super) fn push(&mut self, bytes: &[u8]) -> String {
        let mut all = mem::take(&mut self.0);
        all.extend(bytes);
        let last = all.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
            self.0 = all.split_off(all.len() - last.len());
        }
        String::from_utf8_lossy(&all).into_owned()
    }

    /// What is left when no more will come.
    pub(super) fn finish(&mut self) -> String {
        String::from_utf8_lossy(&mem::take(&mut self.0)).into_owned()
    }
}
