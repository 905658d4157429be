//! The agents' messages that wait to be read, so that a notice does not wait behind heartbeats.
//!
//! A report says all that its sender knows. So when the leader falls behind, a node's newest takes the
//! place of its older ones, and the backlog is about one message for each node.

use std::collections::{HashMap, VecDeque};

use godwit_bus::Incoming;
use godwit_events::subjects;

/// Up to this many, none is dropped: on Kubernetes, several senders report under one node's name.
const FEW: usize = 1_024;
/// Beyond this many, the rest stay with NATS.
const MOST: usize = 65_536;
/// How a report's JSON spells a notice. Looking for it costs far less than reading the report.
const NOTICE: &[u8] = br#"{"reclaim""#;

#[derive(Default)]
pub(super) struct Unread {
    count: usize,
    by_subject: HashMap<String, Line>,
    /// A subject that has become urgent also keeps its old turn, which may find nothing left.
    turns: VecDeque<String>,
    urgent: VecDeque<String>,
}

#[derive(Default)]
struct Line {
    is_urgent: bool,
    messages: VecDeque<Incoming>,
}

impl Unread {
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn room(&self) -> usize {
        MOST - self.count
    }

    pub(super) fn push(&mut self, message: Incoming) {
        let is_report = message.subject.rsplit('.').next() == Some(subjects::REPORT);
        let payload = message.payload.as_deref().unwrap_or_default();
        let is_notice = is_report && payload.windows(NOTICE.len()).any(|it| it == NOTICE);
        let line = self.by_subject.entry(message.subject.clone()).or_insert_with(|| {
            self.turns.push_back(message.subject.clone());
            Line::default()
        });
        // An older report must not follow a notice, since it would withdraw it.
        if is_notice || (is_report && self.count > FEW) {
            self.count -= std::mem::take(&mut line.messages).len();
        }
        if is_notice && !std::mem::replace(&mut line.is_urgent, true) {
            self.urgent.push_back(message.subject.clone());
        }
        line.messages.push_back(message);
        self.count += 1;
    }

    pub(super) fn pop(&mut self) -> Option<Incoming> {
        let message = self.pop_urgent().or_else(|| self.pop_in_turn())?;
        self.count -= 1;
        Some(message)
    }

    fn pop_urgent(&mut self) -> Option<Incoming> {
        let line = self.by_subject.get_mut(&self.urgent.pop_front()?)?;
        line.is_urgent = false;
        line.messages.pop_front()
    }

    fn pop_in_turn(&mut self) -> Option<Incoming> {
        loop {
            let subject = self.turns.pop_front()?;
            let line = self.by_subject.get_mut(&subject)?;
            let message = line.messages.pop_front();
            match line.messages.is_empty() {
                true => drop(self.by_subject.remove(&subject)),
                false => self.turns.push_back(subject),
            }
            if message.is_some() {
                return message;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use godwit_events::agent::Warning;
    use godwit_events::codec;
    use godwit_events::units::Span;

    use super::*;

    fn push(unread: &mut Unread, node: usize, kind: &str, payload: impl Into<Vec<u8>>) {
        let subject = subjects::from_node(&format!("n{node}").parse().unwrap(), kind);
        unread.push(Incoming { subject, reply: None, payload: Ok(payload.into().into()) });
    }

    fn drain(unread: &mut Unread) -> Vec<Vec<u8>> {
        let all = std::iter::from_fn(|| unread.pop()).map(|it| it.payload.unwrap().to_vec());
        let all = all.collect();
        assert!(unread.is_empty() && unread.by_subject.is_empty());
        all
    }

    #[test]
    fn a_short_backlog_is_read_whole_and_each_nodes_in_order() {
        let mut unread = Unread::default();
        for (node, text) in [(1, "a"), (1, "b"), (2, "c"), (1, "d")] {
            push(&mut unread, node, subjects::REPORT, text);
        }
        assert_eq!(drain(&mut unread).concat(), b"acbd");
    }

    #[test]
    fn a_long_backlog_keeps_each_nodes_newest_report_and_every_join() {
        let (mut unread, nodes) = (Unread::default(), 2 * FEW);
        for text in ["old", "older", "new"] {
            (0..nodes).for_each(|node| push(&mut unread, node, subjects::REPORT, text));
            push(&mut unread, 0, subjects::JOIN, "join");
        }
        let all = drain(&mut unread);
        let count = |text: &[u8]| all.iter().filter(|it| *it == text).count();
        assert_eq!((count(b"new"), count(b"join"), all.len()), (nodes, 3, nodes + 3));
    }

    #[test]
    fn a_notice_is_read_first_and_its_nodes_older_reports_never() {
        let mut unread = Unread::default();
        [1, 2, 3].into_iter().for_each(|node| push(&mut unread, node, subjects::REPORT, "old"));
        let notice = codec::to_json(&Warning::Reclaim { within: Span::ZERO, source: "x".into() });
        (0..2).for_each(|_| push(&mut unread, 3, subjects::REPORT, notice.clone()));
        push(&mut unread, 3, subjects::REPORT, "later");
        assert_eq!(drain(&mut unread), [&notice[..], b"old", b"old", b"later"]);
    }
}
