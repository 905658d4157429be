//! The newest progress and load of each running attempt. They change too often to be worth a commit.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use godwit_events::agent::{Load, Report};
use godwit_events::api::{JobView, MemberView};
use godwit_events::{AttemptId, NodeName, Progress};

use crate::lock;

/// Kept by node, so that no node can speak for an attempt that runs elsewhere.
#[derive(Default)]
pub(crate) struct LiveProgress {
    progress: Reported<Progress>,
    loads: Reported<Option<Load>>,
}

type Reported<T> = Mutex<HashMap<(AttemptId, NodeName), (T, Instant)>>;

impl LiveProgress {
    pub(super) fn note(&self, node: &NodeName, report: &Report, now: Instant) {
        let reported = report
            .members
            .iter()
            .filter_map(|member| Some(((member.attempt, node.clone()), (member.progress?, now))));
        lock(&self.progress).extend(reported);
        let loads = report.members.iter().map(|m| ((m.attempt, node.clone()), (m.load, now)));
        lock(&self.loads).extend(loads);
    }

    /// Every heartbeat repeats the progress, so what is old belongs to an attempt that has ended.
    pub(super) fn forget_older_than(&self, age: Duration, now: Instant) {
        lock(&self.progress).retain(|_, (_, heard)| now - *heard < age);
        lock(&self.loads).retain(|_, (_, heard)| now - *heard < age);
    }

    /// What `node` last said of its member of this attempt.
    pub(crate) fn load(&self, attempt: AttemptId, node: &NodeName) -> Option<Load> {
        lock(&self.loads).get(&(attempt, node.clone()))?.0
    }

    /// Shows the progress of the lowest rank that reports any.
    pub(crate) fn overlay(&self, job: &mut JobView) {
        let Some(attempt) = job.attempts.last().filter(|last| last.ended_at.is_none()) else {
            return;
        };
        let (id, reported) =
            (AttemptId { job: job.id, number: attempt.number }, lock(&self.progress));
        let of = |member: &MemberView| Some(reported.get(&(id, member.node.clone()))?.0);
        job.progress = attempt.members.iter().find_map(of).or(job.progress);
    }
}
