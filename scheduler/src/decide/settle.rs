//! An attempt ends, and its job succeeds, fails or queues again.
//!
//! The job is blamed last. Nothing is concluded until every member has exited or been lost, so a
//! rank that crashed because its peer's machine vanished is seen for what it is.

use std::sync::Arc;

use godwit_events::spec::RunOn;
use godwit_events::units::Span;
use godwit_events::{
    AttemptId, AttemptOutcome, Event, ExitStatus, Interruption, JobId, JobOutcome, StopReason,
};

use crate::Draft;
use crate::state::{Attempt, Job};

/// For this long after a member had to leave, a live job's failure is put down to that.
const AFTERSHOCK: Span = Span::from_secs(60);

impl Draft<'_> {
    /// Ends the attempt if nothing of it is left to wait for.
    pub(crate) fn settle(&mut self, id: AttemptId) {
        self.abandon_hopeless_upload(id);
        let Some(attempt) = self.state.current(id).map(Arc::clone) else { return };
        if attempt.active_members() > 0 || attempt.upload.is_some() {
            return;
        }
        let outcome = self.judge(self.state.job(id.job), &attempt);
        self.emit(Event::AttemptEnded { attempt: id, outcome: outcome.clone() });
        self.decide_what_follows(&attempt, &outcome);
    }

    fn judge(&self, job: &Job, attempt: &Attempt) -> AttemptOutcome {
        if job.cancelling {
            return AttemptOutcome::Cancelled;
        }
        if has_succeeded(job, attempt) {
            return AttemptOutcome::Succeeded;
        }
        let first_failed = match attempt.stop.as_ref().map(|order| &order.reason) {
            Some(StopReason::TimeLimit) => return AttemptOutcome::TimedOut,
            Some(StopReason::Interrupted(cause)) => {
                return AttemptOutcome::Interrupted(cause.clone());
            }
            Some(StopReason::MemberFailed { rank }) => Some(attempt.culprit(*rank)),
            Some(StopReason::Stalled { rank }) => Some(*rank),
            _ => None,
        };
        if let Some(cause) = self.excuse(attempt) {
            return AttemptOutcome::Interrupted(cause);
        }
        let mut failed = attempt.ranks().filter(|(_, member)| !member.exited_well());
        AttemptOutcome::Failed { rank: first_failed.or(failed.next().map(|(r, _)| r)).unwrap_or(0) }
    }

    /// Anything outside the job that could explain its failure.
    fn excuse(&self, attempt: &Attempt) -> Option<Interruption> {
        // A launcher may not survive the loss of a member after all.
        let dismissals = attempt.members.iter().flat_map(|member| &member.dismissal);
        let mut recent = dismissals.filter(|order| self.now < order.deadline + AFTERSHOCK);
        if let Some(StopReason::Interrupted(cause)) = recent.next_back().map(|order| &order.reason)
        {
            return Some(cause.clone());
        }
        attempt.crew().filter(|member| !member.exited_well()).find_map(|member| {
            let node = member.seat.node.clone();
            let has_notice = self.state.nodes.get(&node).is_some_and(|node| node.notice.is_some());
            if has_notice {
                Some(Interruption::Notice { node })
            } else if let Some((gpu, detail)) = self.quarantined_gpu(&member.seat) {
                Some(Interruption::GpuFault { node, gpu, detail })
            } else if member.lost {
                Some(Interruption::NodeLost { node })
            } else {
                attempt.fault_of(member)
            }
        })
    }

    fn decide_what_follows(&mut self, attempt: &Attempt, outcome: &AttemptOutcome) {
        let id = attempt.id.job;
        let job = Arc::clone(self.state.job(id));
        let spent_limit = job.spec.time_limit.filter(|limit| job.running_time(self.now) >= *limit);
        let reason = match (outcome, spent_limit) {
            (AttemptOutcome::Succeeded, _) => return self.finish_job(id, JobOutcome::Succeeded),
            (AttemptOutcome::Cancelled, _) => return self.finish_cancelled(id),
            (AttemptOutcome::Failed { rank }, _) if job.failures() > job.spec.retries => {
                attempt.describe_failure(*rank)
            }
            (_, Some(limit)) => format!("it reached its time limit of {limit}"),
            _ if attempt.resume.is_some() && job.checkpoints.is_empty() => {
                "every checkpoint that was kept is damaged, and starting over would hide that"
                    .into()
            }
            _ if job.breaks_gpus() && !job.suspended => {
                self.release_hold(id);
                return self.emit(Event::JobSuspended { job: id });
            }
            (AttemptOutcome::Failed { .. }, None) => return self.back_off(id, job.failures()),
            _ => {
                // One fault is the node's. A run of them may well be the job's doing.
                let faults = job.outcomes().rev().take_while(|outcome| {
                    matches!(
                        outcome,
                        AttemptOutcome::Interrupted(
                            Interruption::NodeFault { .. } | Interruption::NeighbourOverran { .. }
                        )
                    )
                });
                return self.back_off(id, (faults.count() as u32).saturating_sub(1));
            }
        };
        self.finish_job(id, JobOutcome::Failed { reason });
    }

    fn back_off(&mut self, job: JobId, setbacks: u32) {
        let Some(doublings) = setbacks.checked_sub(1) else { return };
        let pause = self.settings.retry_backoff * 2_u64.saturating_pow(doublings);
        let until = self.now + pause.min(self.settings.max_retry_backoff);
        self.release_hold(job);
        self.emit(Event::JobBackedOff { job, until });
    }
}

/// A job that was told to stop and exits 0 has merely obeyed, unless it says that it finished.
fn has_succeeded(job: &Job, attempt: &Attempt) -> bool {
    let workers = match job.spec.run_on {
        RunOn::All => &attempt.members[..],
        RunOn::First => &attempt.members[..1],
    };
    let exits = || workers.iter().filter_map(|member| member.exit.as_ref());
    exits().filter(|exit| exit.status == ExitStatus::Code(0)).count() == workers.len()
        && (exits().all(|exit| !exit.stopped) || exits().any(|exit| exit.finished))
}
