//! The newest progress and load of each running attempt. They change too often to be worth a commit.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use godwit_events::agent::{Load, MemberReport};
use godwit_events::api::{JobView, MemberView};
use godwit_events::{AttemptId, NodeName, Progress};

use crate::lock;

/// Kept by node, so that no node can speak for an attempt that runs elsewhere.
#[derive(Default)]
pub(crate) struct LiveProgress(Mutex<HashMap<NodeName, Vec<Member>>>);

#[derive(Clone, Copy)]
struct Member {
    attempt: AttemptId,
    heard: Instant,
    progress: Option<Progress>,
    load: Option<Load>,
}

impl LiveProgress {
    /// On Kubernetes each pod reports for itself, and the bridge too, so a report may be partial.
    pub(super) fn note(&self, node: &NodeName, members: &[MemberReport], heard: Instant) {
        let mut nodes = lock(&self.0);
        let known = nodes.entry(node.clone()).or_default();
        for &MemberReport { attempt, progress, load, .. } in members {
            match known.iter_mut().find(|member| member.attempt == attempt) {
                Some(old) => {
                    let progress = progress.or(old.progress);
                    *old = Member { attempt, heard, progress, load };
                }
                None => known.push(Member { attempt, heard, progress, load }),
            }
        }
    }

    /// Every heartbeat names its members, so what is old belongs to an attempt that has ended.
    pub(super) fn forget_older_than(&self, age: Duration, now: Instant) {
        lock(&self.0).retain(|_, members| {
            members.retain(|member| now - member.heard < age);
            !members.is_empty()
        });
    }

    /// What `node` last said of its member of this attempt.
    fn member(&self, attempt: AttemptId, node: &NodeName) -> Option<Member> {
        lock(&self.0).get(node)?.iter().find(|member| member.attempt == attempt).copied()
    }

    pub(crate) fn load(&self, attempt: AttemptId, node: &NodeName) -> Option<Load> {
        self.member(attempt, node)?.load
    }

    /// Shows the progress of the lowest rank that reports any.
    pub(crate) fn overlay(&self, job: &mut JobView) {
        let Some(attempt) = job.attempts.last().filter(|last| last.ended_at.is_none()) else {
            return;
        };
        let id = AttemptId { job: job.id, number: attempt.number };
        let of = |member: &MemberView| self.member(id, &member.node)?.progress;
        job.progress = attempt.members.iter().find_map(of).or(job.progress);
    }
}

#[cfg(test)]
mod tests {
    use godwit_events::JobId;

    use super::*;

    #[test]
    fn one_reporter_on_a_node_erases_nothing_of_anothers() {
        let (live, node, began) = (LiveProgress::default(), "n".parse().unwrap(), Instant::now());
        let [a, b] = [1, 2].map(|job| AttemptId { job: JobId(job), number: 1 });
        let progress = Some(serde_json::from_str(r#"{"step": 7}"#).unwrap());
        let later = began + Duration::from_secs(5);
        live.note(
            &node,
            &[a, b].map(|it| MemberReport { progress, ..MemberReport::new(it) }),
            began,
        );
        live.note(&node, &[MemberReport::new(b)], later);
        let shown = || [a, b].map(|attempt| live.member(attempt, &node)?.progress);
        assert_eq!(shown(), [progress, progress]);
        live.forget_older_than(Duration::from_secs(1), later);
        assert_eq!(shown(), [None, progress]);
    }
}
