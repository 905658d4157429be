//! A running attempt is told to end.

use std::sync::Arc;

use godwit_events::{AttemptId, Event, StopManner, StopOrder, StopReason, Timestamp};

use crate::Draft;

impl Draft<'_> {
    /// Stops it as gently as it allows, by `latest` if that is given: a job that can save gets
    /// its grace to do so.
    pub(crate) fn stop(&mut self, id: AttemptId, reason: StopReason, latest: Option<Timestamp>) {
        let spec = &self.state.job(id.job).spec;
        let (manner, grace) = match (&spec.checkpoint, spec.workload()) {
            (Some(checkpoint), _) => (StopManner::Save, checkpoint.grace),
            (None, Some(workload)) => (StopManner::Terminate, workload.grace),
            (None, None) => (StopManner::Terminate, self.settings.kill_grace),
        };
        let deadline = (self.now + grace).min(latest.unwrap_or(Timestamp::MAX));
        self.order_stop(id, StopOrder { reason, manner, deadline });
    }

    /// Stops it with no chance to save, because a save would be unwanted or could not commit.
    pub(crate) fn terminate(&mut self, id: AttemptId, reason: StopReason) {
        let deadline = self.now + self.settings.kill_grace;
        self.order_stop(id, StopOrder { reason, manner: StopManner::Terminate, deadline });
    }

    pub(crate) fn kill(&mut self, id: AttemptId, reason: StopReason) {
        self.order_stop(
            id,
            StopOrder { reason, manner: StopManner::Terminate, deadline: self.now },
        );
    }

    /// The first reason stands. A later order can only make the stop sooner or harder.
    fn order_stop(&mut self, id: AttemptId, mut order: StopOrder) {
        let Some(attempt) = self.state.current(id).map(Arc::clone) else { return };
        if attempt.silenced.is_some() {
            return self.give_up(id);
        }
        self.stop_growing(id.job);
        if let Some(earlier) = &attempt.stop {
            order.reason = earlier.reason.clone();
            order.deadline = order.deadline.min(earlier.deadline);
            if earlier.manner == StopManner::Terminate {
                order.manner = StopManner::Terminate;
            }
        }
        if attempt.active_members() > 0 && attempt.stop.as_ref() != Some(&order) {
            self.emit(Event::StopRequested { attempt: id, order });
        }
    }

    /// Stops waiting for a silent attempt. If its node comes back, the agent kills it.
    pub(crate) fn give_up(&mut self, id: AttemptId) {
        let Some(attempt) = self.state.current(id).map(Arc::clone) else { return };
        // Also one that has exited, or its last upload would be awaited for ever.
        for (rank, _) in attempt.ranks().filter(|(_, member)| !member.lost) {
            self.emit(Event::MemberLost { attempt: id, rank });
        }
        self.settle(id);
    }
}
