//! A job hangs without exiting. Each agent sees only its own member, and a member may well be still
//! because it waits for another, so the verdict is on the gang as a whole.

use godwit_events::spec::RunOn;
use godwit_events::{AttemptId, Event, Rank, Stall, StopReason};

use crate::Draft;
use crate::state::Job;

impl Draft<'_> {
    pub(super) fn take_stall(&mut self, id: AttemptId, rank: Rank, stall: Option<Stall>) {
        let job = self.state.job(id.job);
        if job.spec.stall_timeout.is_none() || job.is_stopping() {
            return;
        }
        if job.current().is_some_and(|attempt| attempt.member(rank).stall != stall) {
            self.emit(Event::MemberStalled { attempt: id, rank, stall });
        }
        if let Some(rank) = stall.and_then(|_| self.stalled_rank(self.state.job(id.job))) {
            self.terminate(id, StopReason::Stalled { rank });
        }
    }

    fn stalled_rank(&self, job: &Job) -> Option<Rank> {
        let attempt = job.running()?;
        // Until the last member has restored and started, the others can only wait for it.
        if self.now < attempt.started_at? + job.spec.stall_timeout? {
            return None;
        }
        let on_all = job.spec.run_on == RunOn::All;
        let working = || {
            attempt.ranks().filter(|(rank, member)| member.is_active() && (on_all || *rank == 0))
        };
        // The others stand at a barrier while the first writes a long save.
        let first = attempt.member(0);
        let is_first_busy = first.is_active() && first.stall.is_none();
        let stuck = working().find(|(_, member)| member.stall == Some(Stall::NoProgress));
        let all_quiet = working().all(|(_, member)| member.stall.is_some());
        let stalled = stuck.filter(|_| !is_first_busy).or(working().next().filter(|_| all_quiet));
        stalled.map(|(rank, _)| rank)
    }
}
