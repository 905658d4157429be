//! Sharing a bounded queue among senders, so that one's flood neither shuts out nor delays the rest.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use godwit_events::api::ApiError;

use super::unavailable;

/// What a sender may have waiting even when the queue is full.
const ALWAYS: usize = 16;
/// A message takes one more place for every so many bytes.
const PLACE_BYTES: usize = 16 << 10;

/// Whether a sender that has `own` of the `all` places taken may have another.
pub(crate) fn has_room(own: usize, all: usize, limit: usize) -> bool {
    own < limit / 2 && all < if own < ALWAYS { 2 * limit } else { limit }
}

pub(crate) fn too_busy() -> ApiError {
    unavailable("too many requests are waiting; try again in a moment, with fewer at once")
}

/// Senders take turns, and each one's items keep their order.
pub(super) struct FairQueue<K, T> {
    limit: usize,
    places: usize,
    lines: HashMap<K, Line<T>>,
    turns: VecDeque<K>,
}

struct Line<T> {
    places: usize,
    items: VecDeque<(usize, T)>,
}

impl<K: Clone + Eq + Hash, T> FairQueue<K, T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, places: 0, lines: HashMap::new(), turns: VecDeque::new() }
    }

    pub(super) fn places(&self) -> usize {
        self.places
    }

    /// Gives the item back if there is no room for it.
    pub(super) fn push(&mut self, sender: K, bytes: usize, item: T) -> Option<T> {
        let own = self.lines.get(&sender).map_or(0, |line| line.places);
        if !has_room(own, self.places, self.limit) {
            return Some(item);
        }
        if own == 0 {
            self.turns.push_back(sender.clone());
        }
        let line = self.lines.entry(sender).or_insert(Line { places: 0, items: VecDeque::new() });
        let places = 1 + bytes / PLACE_BYTES;
        line.items.push_back((places, item));
        line.places += places;
        self.places += places;
        None
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let sender = self.turns.pop_front()?;
        let line = self.lines.get_mut(&sender)?;
        let (places, item) = line.items.pop_front()?;
        line.places -= places;
        self.places -= places;
        if line.items.is_empty() {
            self.lines.remove(&sender);
        } else {
            self.turns.push_back(sender);
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flood(queue: &mut FairQueue<u32, u32>, sender: u32, bytes: usize) -> usize {
        (0..).take_while(|_| queue.push(sender, bytes, sender).is_none()).count()
    }

    #[test]
    fn a_newcomer_is_served_after_one_item_of_each_flood() {
        let mut queue = FairQueue::new(1_000);
        assert_eq!([1, 2, 3].map(|sender| flood(&mut queue, sender, 0)), [500, 500, ALWAYS]);
        assert_eq!(queue.push(4, 0, 4), None);
        assert_eq!(Vec::from_iter((0..5).flat_map(|_| queue.pop())), [1, 2, 3, 4, 1]);
    }

    #[test]
    fn neither_large_items_nor_many_senders_make_it_unbounded() {
        let mut queue = FairQueue::new(1_000);
        assert_eq!(flood(&mut queue, 0, 99 * PLACE_BYTES), 5);
        (1..1_000).for_each(|sender| _ = flood(&mut queue, sender, 0));
        assert_eq!(queue.places(), 2_000);
        while queue.pop().is_some() {}
        assert_eq!((queue.places(), queue.lines.len()), (0, 0));
    }

    #[test]
    fn a_senders_items_keep_their_order() {
        let mut queue = FairQueue::new(100);
        (0..6).for_each(|item| _ = queue.push(item / 4, 0, item));
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.pop())), [0, 4, 1, 5, 2, 3]);
    }
}
