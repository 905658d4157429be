//! Where the links leave the leader's sets, and the passes leave what there is to report.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::agent::{Assignment, AssignmentSet, MemberReport};
use godwit_events::{ClusterId, Exit, NodeName};
use tokio::sync::watch;
use tokio::time::Instant;

/// What one node should be doing.
#[derive(Debug)]
pub(crate) struct Duty {
    /// Its name in Kubernetes.
    pub(crate) host: String,
    pub(crate) region: String,
    pub(crate) set: AssignmentSet,
    pub(crate) received: Instant,
}

impl Duty {
    /// The deadline of a member's order to stop, by this machine's clock.
    pub(crate) fn stop_by(&self, member: &Assignment) -> Option<Instant> {
        Some(self.received + member.stop.as_ref()?.deadline.since(self.set.sent_at).as_duration())
    }
}

/// Of the nodes that are ready.
pub(crate) type Duties = BTreeMap<NodeName, Arc<Duty>>;
pub(crate) type Reports = Vec<(NodeName, MemberReport)>;

pub(crate) struct Board {
    duties: watch::Sender<Option<Duties>>,
    reports: watch::Sender<BTreeMap<NodeName, Vec<MemberReport>>>,
}

impl Default for Board {
    fn default() -> Self {
        Self { duties: watch::Sender::new(None), reports: watch::Sender::default() }
    }
}

impl Board {
    /// `None` until every node has had its set. A job would seem to have no place until then.
    pub(crate) fn duties(&self) -> Option<Duties> {
        self.duties.borrow().clone()
    }

    /// Unknown while there is no node.
    pub(crate) fn cluster(&self) -> Option<ClusterId> {
        Some(self.duties.borrow().as_ref()?.values().next()?.set.stamp.cluster)
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Option<Duties>> {
        self.duties.subscribe()
    }

    pub(super) fn hand_out(&self, duties: Duties) {
        self.duties.send_replace(Some(duties));
    }

    pub(crate) fn post(&self, reports: Reports) {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        reports
            .into_iter()
            .for_each(|(node, report)| by_node.entry(node).or_default().push(report));
        self.reports.send_if_modified(|posted| std::mem::replace(posted, by_node) != *posted);
    }

    pub(super) fn reports(&self) -> watch::Receiver<BTreeMap<NodeName, Vec<MemberReport>>> {
        self.reports.subscribe()
    }
}

pub(crate) fn report_of(member: &Assignment, exit: Option<Exit>) -> MemberReport {
    MemberReport { exit, ..MemberReport::new(member.attempt) }
}
