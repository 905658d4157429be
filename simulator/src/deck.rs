//! Kinds of job, dealt as from a deck, so that no seed misses the rare and large ones.

use std::iter;

use fastrand::Rng;

pub(crate) struct Deck<K: 'static> {
    all: Vec<&'static K>,
    left: Vec<&'static K>,
}

impl<K> Deck<K> {
    /// With `copies` of each kind.
    pub(crate) fn new(kinds: &'static [K], copies: fn(&K) -> usize) -> Self {
        let all = kinds.iter().flat_map(|kind| iter::repeat_n(kind, copies(kind))).collect();
        Self { all, left: Vec::new() }
    }

    pub(crate) fn deal(&mut self, random: &mut Rng) -> &'static K {
        if self.left.is_empty() {
            self.left.clone_from(&self.all);
            random.shuffle(&mut self.left);
        }
        self.left.pop().expect("some kind has a copy")
    }
}
