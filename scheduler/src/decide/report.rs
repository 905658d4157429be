//! An agent reports on its members.
//!
//! A report repeats all that the agent knows, so each part of it is taken only if it is news,
//! and only from the node and incarnation that the job's current attempt has there.

use std::sync::Arc;

use godwit_events::agent::{Load, MemberReport, Report, Warning};
use godwit_events::limits::MAX_TAIL_BYTES;
use godwit_events::planted::Bug;
use godwit_events::spec::RunOn;
use godwit_events::units::Span;
use godwit_events::{
    AttemptId, Event, Exit, ExitStatus, NodeName, Progress, Rank, StopReason, Timestamp,
};

use crate::state::Attempt;
use crate::{Draft, State};

/// Progress enters the log often while an attempt is young and its speed unknown, then rarely.
const FINEST_GRAIN: Span = Span::from_secs(5);
const COARSEST_GRAIN: Span = Span::from_secs(60);

/// The gap between the two keeps a job that hovers near either from filling the log.
const HEAVY_PERCENT: u8 = 60;
const LIGHT_PERCENT: u8 = 30;
const SHORTEST_WATCH: Span = Span::from_secs(30);

impl State {
    /// True only if the report would make no event. Most heartbeats are so, and need not queue.
    pub fn is_routine(&self, name: &NodeName, report: &Report, now: Timestamp) -> bool {
        let Report { members, faults, warning, incarnation: _, applied: _ } = report;
        let Some(node) = self.nodes.get(name).filter(|node| node.lost.is_none()) else {
            return false;
        };
        let is_as_known = |report: &MemberReport| {
            let MemberReport {
                attempt,
                started,
                load,
                stall,
                progress,
                mark,
                part,
                exit,
                isolation: _,
            } = report;
            let (attempt, rank) = (self.current(*attempt)?, node.usage.members.get(&attempt.job)?);
            let member = attempt.member(*rank);
            let has_news = (*started && !member.started)
                || (load.is_some() && member.seat.portion.is_some())
                || part.as_ref().is_some_and(|part| attempt.awaits_part(*rank, part.save))
                || progress.is_some_and(|progress| attempt.has_progressed(progress, false, now));
            let is_plain = mark.is_none() && exit.is_none();
            (is_plain && !has_news && stall.or(member.stall).is_none()).then_some(())
        };
        let is_calm =
            warning.as_ref().is_none_or(|it| *it == Warning::Withdrawn && !node.has_own_notice());
        is_calm && faults.is_empty() && members.iter().all(|it| is_as_known(it).is_some())
    }
}

impl Attempt {
    fn has_progressed(&self, progress: Progress, is_last: bool, now: Timestamp) -> bool {
        let grain = (now.since(self.placed_at) / 4).clamp(FINEST_GRAIN, COARSEST_GRAIN);
        self.progress.is_none_or(|(at, before)| {
            progress.step > before.step && (is_last || now.since(at) >= grain)
        })
    }
}

impl Draft<'_> {
    pub(crate) fn report(&mut self, name: &NodeName, report: Report) {
        let is_known = self.state.nodes.get(name).is_some_and(|node| {
            node.incarnation == report.incarnation
                && self.state.cluster() == Some(report.applied.cluster)
        });
        if !is_known {
            return;
        }
        self.hear_from(name);
        report.warning.into_iter().for_each(|warning| self.take_warning(name, warning));
        self.take_faults(name, report.faults, report.applied.seq);
        for member in report.members {
            let rank = self.state.node(name).usage.members.get(&member.attempt.job).copied();
            // A node may rejoin a live attempt. Until its agent knows, it speaks of the old member.
            let is_meant = |rank: &Rank| {
                self.state.current(member.attempt).is_some_and(|attempt| {
                    attempt.member(*rank).joined_seq <= Some(report.applied.seq)
                })
            };
            if let Some(rank) = rank.filter(is_meant) {
                self.take_member_report(rank, member);
            } else if Bug::NoAttemptFence.is_planted()
                && let Some(current) =
                    self.state.jobs.get(&member.attempt.job).and_then(|job| job.current())
            {
                self.take_member_report(0, MemberReport { attempt: current.id, ..member });
            }
        }
    }

    fn take_member_report(&mut self, rank: Rank, report: MemberReport) {
        let id = report.attempt;
        let Some(member) = self.state.current(id).map(|a| a.member(rank).clone()) else { return };
        let events = self.event_count();
        if report.started && !member.started {
            self.emit(Event::MemberStarted { attempt: id, rank, isolation: report.isolation });
            self.schedule_save(id);
        }
        if let Some(progress) = report.progress {
            self.take_progress(id, progress, report.exit.is_some() && member.is_active());
        }
        if let Some(load) =
            report.load.filter(|_| member.seat.portion.is_some() && member.is_active())
        {
            self.take_load(id, load);
        }
        if report.exit.is_none() && member.is_active() {
            self.take_stall(id, rank, report.stall);
        }
        if let Some(part) = report.part {
            self.take_part(id, rank, part);
        }
        let may_exit = report.mark.is_none_or(|mark| !self.take_mark(id, rank, mark));
        if let Some(exit) = report.exit.filter(|_| may_exit && member.is_active()) {
            self.take_exit(id, rank, exit);
        }
        if self.event_count() > events {
            self.settle(id);
        }
    }

    fn take_progress(&mut self, id: AttemptId, progress: Progress, is_last: bool) {
        let is_news = |attempt: &Arc<Attempt>| attempt.has_progressed(progress, is_last, self.now);
        if self.state.current(id).is_some_and(is_news) {
            self.emit(Event::ProgressReported { attempt: id, progress });
        }
    }

    fn take_load(&mut self, id: AttemptId, load: Load) {
        let Some(busy) = load.mean_busy_percent.filter(|_| load.watched >= SHORTEST_WATCH) else {
            return;
        };
        let heavy = match self.state.current(id).and_then(|attempt| attempt.is_heavy) {
            None => busy >= HEAVY_PERCENT,
            Some(false) if busy >= HEAVY_PERCENT => true,
            Some(true) if busy < LIGHT_PERCENT => false,
            Some(_) => return,
        };
        self.emit(Event::IntensityMeasured { attempt: id, heavy });
    }

    fn take_exit(&mut self, id: AttemptId, rank: Rank, mut exit: Exit) {
        shorten(&mut exit.tail);
        exit.error.iter_mut().for_each(|error| error.message = one_line(&error.message));
        if let ExitStatus::CannotStart(text)
        | ExitStatus::NodeFault(text)
        | ExitStatus::Overran(text)
        | ExitStatus::CheckpointDamaged(text) = &mut exit.status
        {
            shorten(text);
        }
        self.emit(Event::MemberExited { attempt: id, rank, exit: exit.clone() });

        let job = Arc::clone(self.state.job(id.job));
        let Some(attempt) = job.current() else { return };
        let member = attempt.member(rank);
        match (exit.status, &attempt.resume) {
            (ExitStatus::NodeFault(_), _) if !member.started => {
                self.cool_down(&member.seat.node, self.settings.fault_cooldown);
            }
            (ExitStatus::CheckpointDamaged(reason), Some(resume)) => {
                self.drop_damaged(&job, resume, reason);
            }
            _ => {}
        }
        if let Some(cause) = attempt.fault_of(member) {
            if member.dismissal.is_none() && !self.shed(id, rank, &cause, None) {
                self.terminate(id, StopReason::Interrupted(cause));
            }
        } else if attempt.stop.is_some() || member.dismissal.is_some() {
            // The others may still be saving. Launchers often exit non-zero after a good save.
        } else if !member.exited_well() {
            self.terminate(id, StopReason::MemberFailed { rank });
        } else if job.spec.run_on == RunOn::First {
            self.terminate(id, StopReason::LauncherExited);
        }
    }
}

/// Keeps the end, which is where a program says what went wrong.
pub(super) fn shorten(text: &mut String) {
    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(MAX_TAIL_BYTES)));
}

/// An agent's words, as they may be shown in a table.
pub(super) fn one_line(text: &str) -> String {
    const MAX_CHARS: usize = 300;
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_CHARS).collect()
}
