//! Messages larger than NATS allows, as a run of parts.
//!
//! Each part has a header `Godwit-Part: ID OFFSET TOTAL`. NATS keeps one sender's messages in
//! order, so a part out of turn means that one was lost, and the whole message is dropped.
//! A message that fits travels as it is, which is all that other clients ever need to send.

use std::collections::VecDeque;

use async_nats::HeaderMap;
use bytes::Bytes;
use uuid::Uuid;

const HEADER: &str = "Godwit-Part";

/// Messages being assembled at once. Beyond this the oldest, probably abandoned, is dropped.
const MAX_PARTIAL_MESSAGES: usize = 16;

pub(crate) fn split(payload: &Bytes, part_bytes: usize) -> Vec<(HeaderMap, Bytes)> {
    let (id, total) = (Uuid::new_v4().simple(), payload.len());
    let part = |offset: usize| {
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, format!("{id} {offset} {total}"));
        (headers, payload.slice(offset..total.min(offset + part_bytes)))
    };
    (0..total).step_by(part_bytes).map(part).collect()
}

pub(crate) enum Assembled {
    Whole(Bytes),
    /// Said once, at the first part, with the size that it announces.
    TooLarge(usize),
    Nothing,
}

pub(crate) struct Assembler {
    max_bytes: usize,
    partial: VecDeque<(String, Vec<u8>)>,
}

impl Assembler {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, partial: VecDeque::new() }
    }

    pub(crate) fn push(&mut self, headers: Option<&HeaderMap>, payload: Bytes) -> Assembled {
        let Some(header) = headers.and_then(|headers| headers.get(HEADER)) else {
            return match payload.len() {
                size if size > self.max_bytes => Assembled::TooLarge(size),
                _ => Assembled::Whole(payload),
            };
        };
        let Some((id, offset, total)) = parse(header.as_str()) else { return Assembled::Nothing };
        if total > self.max_bytes {
            return if offset == 0 { Assembled::TooLarge(total) } else { Assembled::Nothing };
        }
        let known = self.partial.iter().position(|(other, _)| other == id);
        let (id, mut bytes) = known
            .and_then(|position| self.partial.remove(position))
            .unwrap_or_else(|| (id.to_owned(), Vec::new()));
        if bytes.len() != offset || offset + payload.len() > total {
            return Assembled::Nothing;
        }
        bytes.extend_from_slice(&payload);
        if bytes.len() == total {
            return Assembled::Whole(bytes.into());
        }
        if self.partial.len() == MAX_PARTIAL_MESSAGES {
            self.partial.pop_front();
        }
        self.partial.push_back((id, bytes));
        Assembled::Nothing
    }
}

fn parse(header: &str) -> Option<(&str, usize, usize)> {
    let mut words = header.split(' ');
    Some((words.next()?, words.next()?.parse().ok()?, words.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deliver(assembler: &mut Assembler, parts: Vec<(HeaderMap, Bytes)>) -> Vec<Bytes> {
        let whole = |(headers, payload)| match assembler.push(Some(&headers), payload) {
            Assembled::Whole(bytes) => Some(bytes),
            _ => None,
        };
        parts.into_iter().filter_map(whole).collect()
    }

    #[test]
    fn interleaved_messages_are_kept_apart() {
        let (first, second) = (Bytes::from("abcdefg"), Bytes::from("1234567"));
        let pairs = split(&first, 3).into_iter().zip(split(&second, 3));
        let parts = pairs.flat_map(|(a, b)| [a, b]).collect();
        assert_eq!(deliver(&mut Assembler::new(100), parts), [first, second]);
    }

    #[test]
    fn a_message_that_lost_a_part_is_dropped() {
        let mut parts = split(&Bytes::from("abcdefghi"), 3);
        parts.remove(1);
        let mut assembler = Assembler::new(100);
        assert!(deliver(&mut assembler, parts).is_empty());
        assert!(assembler.partial.is_empty());
    }
}
