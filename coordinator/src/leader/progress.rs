//! The newest progress and load of each running attempt. They change too often to be worth a commit.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use godwit_events::agent::{Load, MemberReport, Report};
use godwit_events::api::{JobView, MemberView};
use godwit_events::{AttemptId, NodeName, Progress};

use crate::lock;

/// Kept by node, so that no node can speak for an attempt that runs elsewhere.
#[derive(Default)]
pub(crate) struct LiveProgress(Mutex<HashMap<NodeName, (Instant, Vec<Member>)>>);

#[derive(Clone, Copy)]
struct Member {
    attempt: AttemptId,
    progress: Option<Progress>,
    load: Option<Load>,
}

impl LiveProgress {
    pub(super) fn note(&self, node: &NodeName, report: &Report, now: Instant) {
        let member =
            |&MemberReport { attempt, progress, load, .. }| Member { attempt, progress, load };
        lock(&self.0).insert(node.clone(), (now, report.members.iter().map(member).collect()));
    }

    pub(super) fn forget_older_than(&self, age: Duration, now: Instant) {
        lock(&self.0).retain(|_, (heard, _)| now - *heard < age);
    }

    /// What `node` last said of its member of this attempt.
    fn member(&self, attempt: AttemptId, node: &NodeName) -> Option<Member> {
        lock(&self.0).get(node)?.1.iter().find(|member| member.attempt == attempt).copied()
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
