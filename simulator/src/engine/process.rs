//! The processes of one attempt: what they are truly doing, and where their GPU-time goes.

use std::mem;

use godwit_events::units::{GpuAmount, Span};
use godwit_events::{Exit, ExitStatus, Interruption, StopManner, StopOrder, StopReason, Timestamp};

use super::scenario::{Job, OnStop, Stretch, seconds};
use crate::GpuTime;

const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

/// How far a job has come, and the GPU-seconds of work that took it there.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub step: f64,
    pub gpu_s: f64,
}

/// What outlives an attempt.
#[derive(Default)]
pub(super) struct Ledger {
    /// All work counts as redone until the job finishes, when the part that it kept is known.
    pub spent: GpuTime,
    /// A checkpoint's entry is named after its place here.
    pub saves: Vec<Position>,
    /// State that was kept in memory for the next attempt.
    pub carried: Option<Position>,
    pub finished: Option<Timestamp>,
    pub attempts: u32,
    pub held: Span,
    /// The lowest step that it has been at since the last job arrived.
    pub early_steps: Option<f64>,
}

enum Phase {
    Restarting {
        ends: Timestamp,
    },
    /// Where rounding shortens the stretch, it `ends` before it is `seen` to.
    Working {
        stretch: Stretch,
        ends: Timestamp,
        seen: Timestamp,
    },
    Saving {
        ends: Timestamp,
    },
    /// A peer has vanished, and the others wait for it.
    Stalled,
    Exited(Exit),
}

pub(super) struct Process<'a> {
    job: &'a Job,
    pub ledger: Ledger,
    layout: Vec<u32>,
    /// Those on nodes that are still there.
    gpus: u32,
    /// The thousandths that it has of each.
    milli: u32,
    /// The part of its speed that its neighbours leave it.
    pace: f64,
    phase: Phase,
    /// When the phase began, and the position then.
    since: Timestamp,
    position: Position,
    /// When its restart was over.
    pub working_since: Option<Timestamp>,
    owes_save: bool,
    stop: Option<StopOrder>,
    /// The newest save that the scheduler has not yet asked for.
    pub unclaimed_save: Option<usize>,
}

impl<'a> Process<'a> {
    pub(super) fn start(
        job: &'a Job,
        mut ledger: Ledger,
        layout: Vec<u32>,
        milli: u32,
        checkpoint: Option<usize>,
        now: Timestamp,
    ) -> Self {
        let (position, delay) = match (ledger.carried.take(), job.habits.on_stop) {
            (Some(carried), OnStop::Regroup(pause)) => (carried, pause),
            _ => {
                (checkpoint.map(|save| ledger.saves[save]).unwrap_or_default(), job.habits.restart)
            }
        };
        ledger.attempts += 1;
        // Its node may have vanished after its last step, before the exit was reported.
        ledger.finished = None;
        ledger.spent.redone_gpu_s += mem::take(&mut ledger.spent.useful_gpu_s);
        Self {
            job,
            ledger,
            gpus: layout.iter().sum(),
            layout,
            milli,
            pace: 1.0,
            phase: Phase::Restarting { ends: now + delay },
            since: now,
            position,
            working_since: None,
            owes_save: false,
            stop: None,
            unclaimed_save: None,
        }
    }

    /// When it next does something by itself.
    pub(super) fn due(&self) -> Option<Timestamp> {
        let ends = match self.phase {
            Phase::Restarting { ends } | Phase::Saving { ends } => Some(ends),
            Phase::Working { seen, .. } => Some(seen),
            Phase::Stalled => None,
            Phase::Exited(_) => return None,
        };
        ends.into_iter().chain(self.stop.as_ref().map(|order| order.deadline)).min()
    }

    /// Does all that is due. Returns whether its agents have something to tell at once.
    pub(super) fn advance(&mut self, now: Timestamp) -> bool {
        let mut has_news = false;
        while let Some(due) = self.due().filter(|due| *due <= now) {
            has_news |= !matches!(self.phase, Phase::Working { .. });
            match self.phase {
                Phase::Restarting { ends } if ends == due => {
                    self.working_since = Some(due);
                    self.carry_on(due);
                }
                Phase::Working { stretch, ends, seen } if seen == due => {
                    self.account(ends);
                    self.position.step = stretch.last_step;
                    self.owes_save |= self.job.habits.saves_each_stretch;
                    self.carry_on(ends);
                }
                Phase::Saving { ends } if ends == due => {
                    self.unclaimed_save = Some(self.ledger.saves.len());
                    self.ledger.saves.push(self.position);
                    match self.stop {
                        Some(_) => self.end(ExitStatus::Code(0), due),
                        None => self.carry_on(due),
                    }
                }
                _ => self.end(ExitStatus::Signal(SIGKILL), due),
            }
            has_news |= self.exit().is_some();
        }
        has_news
    }

    pub(super) fn ask_to_save(&mut self, now: Timestamp) {
        match self.phase {
            Phase::Restarting { .. } => self.owes_save = true,
            Phase::Working { .. } => self.save(now),
            Phase::Saving { .. } | Phase::Stalled | Phase::Exited(_) => {}
        }
    }

    pub(super) fn obey(&mut self, order: &StopOrder, now: Timestamp) {
        if self.exit().is_some() || self.stop.as_ref() == Some(order) {
            return;
        }
        self.stop = Some(order.clone());
        let keeps_running = matches!(
            order.reason,
            StopReason::Interrupted(Interruption::Resized { .. } | Interruption::Migrated)
        );
        match (&self.phase, order.manner, self.job.habits.on_stop) {
            (Phase::Stalled, StopManner::Save, _) => {}
            (_, StopManner::Save, OnStop::Regroup(_)) if keeps_running => {
                self.end(ExitStatus::Code(0), now);
                self.ledger.carried = Some(self.position);
            }
            (Phase::Working { .. }, StopManner::Save, OnStop::Save) => self.save(now),
            (Phase::Saving { .. }, StopManner::Save, OnStop::Save) => {}
            _ => self.end(ExitStatus::Signal(SIGTERM), now),
        }
    }

    pub(super) fn set_pace(&mut self, pace: f64, now: Timestamp) {
        if mem::replace(&mut self.pace, pace) != pace && matches!(self.phase, Phase::Working { .. })
        {
            self.account(now);
            self.carry_on(now);
        }
    }

    /// No step beyond its present one was done before the last job arrived.
    pub(super) fn cap_early_steps(&mut self, now: Timestamp) {
        let step = self.step(now).unwrap_or(self.position.step);
        self.ledger.early_steps = Some(self.ledger.early_steps.map_or(step, |it| it.min(step)));
    }

    /// The node of one member is gone, and with it any save that was under way.
    pub(super) fn lose(&mut self, rank: usize, now: Timestamp) {
        if self.exit().is_none() {
            self.enter(Phase::Stalled, now);
        }
        self.gpus -= self.layout[rank];
    }

    /// The attempt is over, and whatever is left of it is killed.
    pub(super) fn close(mut self, now: Timestamp) -> Ledger {
        self.account(now);
        self.ledger
    }

    pub(super) fn exit(&self) -> Option<&Exit> {
        match &self.phase {
            Phase::Exited(exit) => Some(exit),
            _ => None,
        }
    }

    pub(super) fn gpus_in_use(&self) -> GpuAmount {
        let cards = if self.exit().is_some() { 0 } else { self.gpus };
        GpuAmount(u64::from(cards) * u64::from(self.milli))
    }

    /// It has none to report until its restart is over.
    pub(super) fn step(&self, now: Timestamp) -> Option<f64> {
        self.working_since.map(|_| match self.phase {
            Phase::Working { stretch, .. } => {
                let done = stretch.steps_per_second * seconds(now.since(self.since));
                (self.position.step + done).min(stretch.last_step)
            }
            _ => self.position.step,
        })
    }

    fn carry_on(&mut self, now: Timestamp) {
        let (step, behaviour) = (self.position.step, &self.job.behaviour);
        if step >= behaviour.steps() {
            self.end(ExitStatus::Code(0), now);
            self.ledger.finished = Some(now);
            self.ledger.spent.useful_gpu_s = self.position.gpu_s;
            let redone = &mut self.ledger.spent.redone_gpu_s;
            *redone = (*redone - self.position.gpu_s).max(0.0);
        } else if self.owes_save {
            self.save(now);
        } else {
            let mut stretch = behaviour.stretch(&self.layout, step);
            stretch.steps_per_second *= self.pace;
            let millis = 1000.0 * (stretch.last_step - step) / stretch.steps_per_second;
            let grain = self.job.habits.grain;
            let ends = now + grain * (millis / grain.0 as f64).round_ties_even() as u64;
            let seen = ends.max(now + Span(millis.round() as u64));
            self.enter(Phase::Working { stretch, ends, seen }, now);
        }
    }

    fn save(&mut self, now: Timestamp) {
        self.owes_save = false;
        self.enter(Phase::Saving { ends: now + self.job.habits.save }, now);
    }

    fn end(&mut self, status: ExitStatus, now: Timestamp) {
        let stopped = self.stop.is_some();
        self.enter(
            Phase::Exited(Exit { status, stopped, finished: false, tail: "".into(), error: None }),
            now,
        );
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        self.account(now);
        self.phase = phase;
    }

    /// Books the time since the phase began.
    fn account(&mut self, now: Timestamp) {
        let gpu_s = self.gpus_in_use().as_f64() * seconds(now.since(self.since));
        if self.exit().is_none() {
            self.ledger.held += now.since(self.since);
        }
        self.position.step = self.step(now).unwrap_or(self.position.step);
        self.since = now;
        let spent = &mut self.ledger.spent;
        match self.phase {
            Phase::Restarting { .. } => spent.restarting_gpu_s += gpu_s,
            Phase::Working { .. } => {
                spent.redone_gpu_s += gpu_s;
                self.position.gpu_s += gpu_s;
            }
            Phase::Saving { .. } => spent.saving_gpu_s += gpu_s,
            Phase::Stalled => spent.stalled_gpu_s += gpu_s,
            Phase::Exited(_) => {}
        }
    }
}
