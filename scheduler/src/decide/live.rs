//! A job that resizes live gains and loses members within one attempt.
//!
//! Its first member runs the launcher, and stays. The others only lend their GPUs to workers that
//! the launcher starts there, so they can come and go while the job runs on.

use godwit_events::spec::CheckpointSpec;
use godwit_events::{
    AttemptId, Event, Interruption, JobId, Rank, StopManner, StopOrder, StopReason, Timestamp,
};

use crate::Draft;
use crate::plan::domain::Layout;

impl Draft<'_> {
    /// Has a live job carry on without a member, if it can. Otherwise it must be stopped whole.
    pub(crate) fn shed(
        &mut self,
        id: AttemptId,
        rank: Rank,
        cause: &Interruption,
        latest: Option<Timestamp>,
    ) -> bool {
        let Some(attempt) = self.state.current(id).filter(|a| a.is_live && rank > 0) else {
            return false;
        };
        let member = attempt.member(rank);
        let least = self.state.job(id.job).demand().gpus.min + member.seat.gpus.len() as u32;
        let can_spare =
            member.dismissal.is_some() || (attempt.stop.is_none() && attempt.gpus() >= least);
        if can_spare {
            self.dismiss(id, rank, cause, latest);
        }
        can_spare
    }

    /// The launcher gets the job's grace to take its workers off the node, unless `latest` is sooner.
    fn dismiss(
        &mut self,
        id: AttemptId,
        rank: Rank,
        cause: &Interruption,
        latest: Option<Timestamp>,
    ) {
        let terms = self.state.job(id.job).spec.checkpoint.as_ref();
        let grace = terms.map_or_else(|| CheckpointSpec::default().grace, |terms| terms.grace);
        let deadline = (self.now + grace).min(latest.unwrap_or(Timestamp::MAX));
        let reason = match self
            .state
            .current(id)
            .and_then(|attempt| attempt.member(rank).dismissal.as_ref())
        {
            Some(earlier) if earlier.deadline <= deadline => return,
            Some(earlier) => earlier.reason.clone(),
            None => StopReason::Interrupted(cause.clone()),
        };
        let order = StopOrder { reason, manner: StopManner::Save, deadline };
        self.emit(Event::MemberDismissed { attempt: id, rank, order });
    }

    /// Dismisses the members that the layout leaves out. Returns what the job has yet to gain.
    pub(crate) fn trim_to(
        &mut self,
        id: AttemptId,
        mut layout: Layout,
        cause: &Interruption,
    ) -> Option<Layout> {
        let attempt = self.state.current(id)?.clone();
        for (rank, member) in attempt.ranks().filter(|(_, member)| member.dismissal.is_none()) {
            match layout.shares.iter().position(|share| share.node == member.seat.node) {
                Some(kept) => drop(layout.shares.remove(kept)),
                None => self.dismiss(id, rank, cause, None),
            }
        }
        (!layout.shares.is_empty()).then_some(layout)
    }

    /// What it was about to gain would not do as the whole of its next attempt.
    pub(crate) fn stop_growing(&mut self, job: JobId) {
        if self.state.job(job).is_growing() {
            self.release_hold(job);
        }
    }
}
