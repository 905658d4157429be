//! Which jobs with `on_disconnect: stop` may still run on a node that the cluster has given up.
//!
//! The state holds only the order of events. The waiting is the leader's, on a clock that cannot
//! be set.

use godwit_events::agent::Renew;
use godwit_events::spec::Lease;
use godwit_events::{AttemptId, Event, JobId, NodeName, Seq};

use super::State;

/// A job, and the event by which one of its members was last cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CutOff {
    pub job: JobId,
    pub seq: Seq,
}

impl State {
    /// The jobs that may have no new attempt until a lease is over.
    pub fn cut_off(&self) -> impl Iterator<Item = (CutOff, Lease)> {
        self.index.cut_off.iter().filter_map(|cut| Some((*cut, self.job(cut.job).spec.lease()?)))
    }

    pub fn may_renew(&self, node: &NodeName, request: &Renew) -> bool {
        let is_same_machine = self.node_stamp(node).is_some_and(|(incarnation, stamp)| {
            let theirs = request.stamp;
            (incarnation, stamp.cluster, stamp.epoch)
                == (request.incarnation, theirs.cluster, theirs.epoch)
        });
        let attempt = self.current(request.attempt).filter(|attempt| attempt.silenced.is_none());
        let member = attempt.and_then(|attempt| attempt.members.get(request.rank as usize));
        is_same_machine && member.is_some_and(|it| it.seat.node == *node && it.is_active())
    }

    /// Call before an event about a current attempt is recorded.
    pub(super) fn track_leases(&mut self, id: AttemptId, event: &Event) {
        let job = self.job(id.job);
        let Some(attempt) = job.current().filter(|_| job.spec.lease().is_some()) else { return };
        let is_active = |rank| attempt.members.get(rank as usize).is_some_and(|it| it.is_active());
        let cut_off = match *event {
            Event::AttemptSilenced { .. } => Some(self.head.seq),
            // A silent one has had no renewal since it fell silent.
            Event::MemberLost { rank, .. } if attempt.silenced.is_none() && is_active(rank) => {
                Some(self.head.seq)
            }
            Event::AttemptRecovered { .. } => None,
            _ => return,
        };
        self.edit_job(id.job, |job| job.cut_off = cut_off);
    }
}
