//! What the records add up to: the vote, the purge point and the entries after it.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard};

use super::record::{Encoded, Record};

#[derive(Default)]
pub(crate) struct Contents {
    vote: Option<Encoded>,
    purged: Option<(u64, Encoded)>,
    entries: BTreeMap<u64, Held>,
}

struct Held {
    entry: Encoded,
    /// A running total, which turns the size of any suffix into one subtraction.
    bytes_before: u64,
}

impl Contents {
    pub(crate) fn apply(&mut self, record: Record) {
        match record {
            Record::Entry { index, entry } => {
                self.entries.insert(index, Held { entry, bytes_before: self.running_total() });
            }
            Record::Vote(vote) => self.vote = Some(vote),
            Record::Truncate { from } => drop(self.entries.split_off(&from)),
            Record::Purge { through, id } => {
                self.entries = self.entries.split_off(&(through + 1));
                self.purged = Some((through, id));
            }
        }
    }

    pub(crate) fn vote(&self) -> Option<&Encoded> {
        self.vote.as_ref()
    }

    pub(crate) fn purged_id(&self) -> Option<&Encoded> {
        self.purged.as_ref().map(|(_, id)| id)
    }

    /// The index after the purge point.
    pub(crate) fn first_index(&self) -> u64 {
        self.purged.as_ref().map_or(0, |(through, _)| through + 1)
    }

    pub(crate) fn last_entry(&self) -> Option<&Encoded> {
        self.entries.values().next_back().map(|held| &held.entry)
    }

    /// The leading entries of `range` that fit in `max_bytes`, and always the first.
    pub(crate) fn entries(&self, range: impl RangeBounds<u64>, max_bytes: usize) -> Vec<Encoded> {
        // `BTreeMap::range` panics on a backwards range, so it is given only the start.
        let from_start = self.entries.range((range.start_bound(), Bound::Unbounded));
        let (mut found, mut bytes) = (Vec::new(), 0);
        for (_, held) in from_start.take_while(|(index, _)| range.contains(index)) {
            bytes += held.entry.len();
            if bytes > max_bytes && !found.is_empty() {
                break;
            }
            found.push(held.entry.clone());
        }
        found
    }

    pub(crate) fn bytes_from(&self, index: u64) -> u64 {
        let first = self.entries.range(index..).next();
        first.map_or(0, |(_, held)| self.running_total() - held.bytes_before)
    }

    /// The first index that is neither purged nor held, although a later one is held.
    pub(crate) fn first_hole(&self) -> Option<u64> {
        let expected = self.first_index()..;
        expected.zip(self.entries.keys()).find(|(wanted, held)| wanted != *held).map(|pair| pair.0)
    }

    fn running_total(&self) -> u64 {
        let last = self.entries.values().next_back();
        last.map_or(0, |held| held.bytes_before + held.entry.len() as u64)
    }
}

#[derive(Clone)]
pub(crate) struct SharedContents(Arc<Mutex<Contents>>);

impl SharedContents {
    pub(crate) fn new(contents: Contents) -> Self {
        Self(Arc::new(Mutex::new(contents)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("nothing panics while it holds the log's contents")
    }
}
