//! Messages larger than NATS allows, as a run of parts.
//!
//! Each part has a header `Godwit-Part: ID OFFSET TOTAL`. NATS keeps one sender's messages in
//! order, so a part out of turn means that one was lost, and the whole message is dropped.
//! Parts join only those on the same subject, which is what vouches for their sender.
//! A message that fits travels as it is, which is all that other clients ever need to send.

use std::collections::VecDeque;

use async_nats::HeaderMap;
use bytes::Bytes;
use uuid::Uuid;

use crate::sender::Sender;

const HEADER: &str = "Godwit-Part";

/// Messages being assembled at once. Beyond this, the sender that has most loses its oldest.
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
    partial: VecDeque<Partial>,
}

struct Partial {
    subject: String,
    id: String,
    bytes: Vec<u8>,
}

impl Assembler {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, partial: VecDeque::new() }
    }

    pub(crate) fn push(
        &mut self,
        subject: &str,
        headers: Option<&HeaderMap>,
        payload: Bytes,
    ) -> Assembled {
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
        let known =
            self.partial.iter().position(|other| other.id == id && other.subject == subject);
        let known = known.and_then(|position| self.partial.remove(position));
        let mut bytes = known.map(|known| known.bytes).unwrap_or_default();
        if bytes.len() != offset || offset + payload.len() > total {
            return Assembled::Nothing;
        }
        bytes.extend_from_slice(&payload);
        if bytes.len() == total {
            return Assembled::Whole(bytes.into());
        }
        self.partial.push_back(Partial { subject: subject.into(), id: id.into(), bytes });
        if self.partial.len() > MAX_PARTIAL_MESSAGES {
            self.drop_one();
        }
        Assembled::Nothing
    }

    fn drop_one(&mut self) {
        let senders: Vec<_> = self.partial.iter().map(|it| Sender::of(&it.subject).inbox).collect();
        let held = |at: &usize| senders.iter().filter(|other| **other == senders[*at]).count();
        let oldest_of_most = (0..senders.len()).rev().max_by_key(held);
        self.partial.remove(oldest_of_most.unwrap_or(0));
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
        deliver_on(assembler, "godwit.v1.node.a.report", parts)
    }

    fn deliver_on(
        assembler: &mut Assembler,
        subject: &str,
        parts: Vec<(HeaderMap, Bytes)>,
    ) -> Vec<Bytes> {
        let whole = |(headers, payload)| match assembler.push(subject, Some(&headers), payload) {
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
    fn another_sender_can_neither_finish_a_message_nor_crowd_it_out() {
        let (message, mut assembler) = (Bytes::from("abcdef"), Assembler::new(100));
        let mut first = split(&message, 3);
        let last = first.split_off(1);
        deliver(&mut assembler, first);

        assert!(deliver_on(&mut assembler, "godwit.v1.node.b.report", last.clone()).is_empty());
        for kind in 0..2 * MAX_PARTIAL_MESSAGES {
            let unfinished = split(&message, 3)[..1].to_vec();
            deliver_on(&mut assembler, &format!("godwit.v1.node.b.{kind}"), unfinished);
        }
        assert_eq!(assembler.partial.len(), MAX_PARTIAL_MESSAGES);
        assert_eq!(deliver(&mut assembler, last), [message]);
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
