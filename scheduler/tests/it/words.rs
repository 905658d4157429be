//! One line of a script: plain words, `key=value` options, and at most one `{YAML map}` at the end.

use std::fmt::Debug;
use std::str::FromStr;

/// A line that cannot be read is a mistake in the test, so these methods panic.
pub(crate) struct Words<'a> {
    words: Vec<&'a str>,
    /// What is between the braces.
    pub map: &'a str,
}

impl<'a> Words<'a> {
    pub(crate) fn new(line: &'a str) -> Self {
        let (words, map) = line.split_once('{').unwrap_or((line, "}"));
        let map = map.trim_end().strip_suffix('}').expect("a map ends its line");
        Self { words: words.split_whitespace().collect(), map }
    }

    pub(crate) fn next<T: FromStr<Err: Debug>>(&mut self) -> T {
        self.maybe_next().expect("an argument is missing")
    }

    pub(crate) fn maybe_next<T: FromStr<Err: Debug>>(&mut self) -> Option<T> {
        (!self.words.is_empty()).then(|| self.words.remove(0).parse().unwrap())
    }

    pub(crate) fn option<T: FromStr<Err: Debug>>(&mut self, key: &str) -> Option<T> {
        let value = |word: &'a str| word.strip_prefix(key)?.strip_prefix('=');
        let position = self.words.iter().position(|word| value(word).is_some())?;
        value(self.words.remove(position)).map(|value| value.parse().unwrap())
    }

    pub(crate) fn flag(&mut self, flag: &str) -> bool {
        self.words.extract_if(.., |word| *word == flag).count() > 0
    }

    pub(crate) fn finish(self) {
        assert!(self.words.is_empty(), "{:?} means nothing here", self.words);
    }
}
