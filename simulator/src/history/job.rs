//! A job's work and speed, worked out from the attempts that it really had.
//!
//! Its work is the time for which it made progress that it kept, times its speed then. So a
//! replay at the same sizes takes the same time, whether the job succeeded, failed, was cancelled
//! or still runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::codec::Json;
use godwit_events::spec::JobSpec;
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{
    AttemptOutcome, Event, Portion, Progress, Seat, StopManner, TenantName, Timestamp,
};

use super::on_clock;
use crate::GpuTime;
use crate::engine::{
    Behaviour, Habits, Job, JobRecord, Manners, Reporting, Stretch, seconds, span,
};
use crate::summary::mean;

/// At a size that it never ran at, a job's speed is taken to go as its GPUs to this power.
const SCALING: f64 = 0.8;

pub(super) struct PastJob {
    tenant: TenantName,
    spec: Json<JobSpec>,
    /// When nothing but the scheduler kept it from its first start.
    arrival: Timestamp,
    /// Later suspensions and backoffs are no policy's doing, so they do not count as waiting.
    paused: Span,
    paused_since: Option<Timestamp>,
    attempts: Vec<PastAttempt>,
    /// As it was last measured on a shared card.
    is_heavy: Option<bool>,
}

#[derive(Default)]
struct PastAttempt {
    /// Cards, and what those count for.
    gpus: u32,
    amount: GpuAmount,
    placed: Timestamp,
    /// When its last member did.
    started: Option<Timestamp>,
    first_report: Option<(Timestamp, Progress)>,
    last_report: Option<(Timestamp, Progress)>,
    told_to_save: Option<Timestamp>,
    /// When its newest checkpoint was taken.
    saved: Option<Timestamp>,
    ended: Option<Timestamp>,
    outcome: Option<AttemptOutcome>,
}

impl PastJob {
    pub(super) fn new(tenant: TenantName, spec: Json<JobSpec>, arrival: Timestamp) -> Self {
        let (paused, attempts) = (Span::ZERO, Vec::new());
        Self { tenant, spec, arrival, paused, paused_since: None, attempts, is_heavy: None }
    }

    pub(super) fn gpus_in_use(&self) -> GpuAmount {
        let running = self.attempts.last().filter(|attempt| attempt.ended.is_none());
        running.map_or(GpuAmount(0), |attempt| attempt.amount)
    }

    pub(super) fn least_amount(&self) -> GpuAmount {
        self.attempts.iter().map(|attempt| attempt.amount).min().unwrap_or_default()
    }

    pub(super) fn add(&mut self, event: &Event, now: Timestamp, origin: Timestamp) {
        match event {
            Event::JobSuspended { .. } | Event::JobBackedOff { .. } => {
                self.paused_since.get_or_insert(now.max(origin));
            }
            Event::JobReleased { .. } | Event::JobResumed { .. } => {
                let since = self.paused_since.take().unwrap_or(now);
                match self.attempts.is_empty() {
                    true => self.arrival = now,
                    false => self.paused += now.since(since),
                }
            }
            Event::AttemptPlaced { seats, .. } => {
                let gpus = seats.iter().map(|seat| seat.gpus.len() as u32).sum();
                let amount = GpuAmount(seats.iter().map(thousandths).sum());
                self.attempts.push(PastAttempt { gpus, amount, placed: now, ..Default::default() });
            }
            Event::IntensityMeasured { heavy, .. } => self.is_heavy = Some(*heavy),
            _ => self.attempts.last_mut().into_iter().for_each(|attempt| attempt.add(event, now)),
        }
    }

    /// The job to replay and what really became of it, if it did any work from `origin` to `end`.
    pub(super) fn rebuild(&self, origin: Timestamp, end: Timestamp) -> Option<(Job, JobRecord)> {
        let speeds = self.speeds();
        let (mut steps, mut spent, mut starts) = (0.0, GpuTime::default(), 0);
        for (number, attempt) in (1..).zip(&self.attempts) {
            let moments = attempt.moments(number == self.attempts.len(), end);
            let [restarting, kept, redone, saving] = [0, 1, 2, 3]
                .map(|phase| seconds(moments[phase + 1].since(moments[phase].max(origin))));
            let gpus = attempt.amount.as_f64();
            steps += kept * speeds.at(attempt.gpus);
            spent.restarting_gpu_s += gpus * restarting;
            spent.useful_gpu_s += gpus * kept;
            spent.redone_gpu_s += gpus * redone;
            spent.saving_gpu_s += gpus * saving;
            starts += u32::from(moments[4] >= origin);
        }
        let last = self.attempts.last().filter(|_| steps > 0.0)?;
        let range = self.spec.gpu_range();
        // What its neighbours cost it is already in its speed.
        let manners = self.is_heavy.map(|is_heavy| Manners {
            sort: 0,
            busy_percent: if is_heavy { 100 } else { 0 },
            keeps: Arc::default(),
        });
        let job = Job {
            name: self.spec.display_name().into(),
            arrival: on_clock(self.arrival, origin),
            tenant: self.tenant.clone(),
            spec: (*self.spec).clone(),
            habits: self.habits(steps, last),
            behaviour: Arc::new(Observed { steps, speeds, manners }),
            usual_layout: vec![self.spec.gpus_preferred.unwrap_or(range.min)],
        };
        let record = JobRecord {
            arrival: job.arrival + self.paused,
            finish: on_clock(last.ended.unwrap_or(end), origin),
            seconds_alone: job.seconds_alone(),
            restarts: starts - 1,
            spent,
        };
        Some((job, record))
    }

    fn speeds(&self) -> Speeds {
        let mut sums = BTreeMap::<u32, (f64, f64)>::new();
        for attempt in &self.attempts {
            if let Some(((from, first), (to, last))) = attempt.first_report.zip(attempt.last_report)
                && last.step > first.step
                && to > from
            {
                let (steps, time) = sums.entry(attempt.gpus).or_default();
                *steps += (last.step - first.step) as f64;
                *time += seconds(to.since(from));
            }
        }
        Speeds(sums.into_iter().map(|(gpus, (steps, time))| (gpus, steps / time)).collect())
    }

    fn habits(&self, steps: f64, last: &PastAttempt) -> Habits {
        let starts = self.attempts.iter().filter_map(|a| Some(a.ready()?.since(a.placed)));
        let restart = span(mean(starts.map(seconds)));
        let saved = self.attempts.iter().filter(|attempt| attempt.saved >= attempt.told_to_save);
        let saves = Vec::from_iter(saved.filter_map(|a| Some(a.ended?.since(a.told_to_save?))));
        let save =
            if saves.is_empty() { restart } else { span(mean(saves.into_iter().map(seconds))) };
        // One that was cut short told the scheduler of more steps than it was to do.
        let report = self.attempts.iter().rev().find_map(|attempt| attempt.last_report);
        let is_whole = last.outcome == Some(AttemptOutcome::Succeeded);
        let reporting = report.map_or(Reporting::Nothing, |(_, Progress { step, total })| {
            let undone = |total: u64| if is_whole { 0 } else { total.saturating_sub(step) };
            Reporting::Steps {
                total: total.map(|total| undone(total).saturating_add(steps as u64)),
            }
        });
        Habits { reporting, ..Habits::obedient(restart, save, steps) }
    }
}

fn thousandths(seat: &Seat) -> u64 {
    let of_each = seat.portion.as_ref().map_or(GpuAmount::WHOLE, Portion::milli);
    seat.gpus.len() as u64 * u64::from(of_each)
}

impl PastAttempt {
    fn add(&mut self, event: &Event, now: Timestamp) {
        match event {
            Event::MemberStarted { .. } => self.started = Some(now),
            Event::ProgressReported { progress, .. } => {
                self.first_report.get_or_insert((now, *progress));
                self.last_report = Some((now, *progress));
            }
            Event::StopRequested { order, .. } if order.manner == StopManner::Save => {
                self.told_to_save.get_or_insert(now);
            }
            Event::CheckpointCommitted { checkpoint, .. } => self.saved = Some(checkpoint.taken_at),
            Event::AttemptSilenced { .. } => self.ended = Some(now),
            Event::AttemptRecovered { .. } => self.ended = None,
            Event::AttemptEnded { outcome, .. } => {
                self.ended.get_or_insert(now);
                self.outcome = Some(outcome.clone());
            }
            _ => {}
        }
    }

    /// When its restart was over. A first report tells that only if more followed, because a
    /// short job's only report may be its last.
    fn ready(&self) -> Option<Timestamp> {
        let first = self.first_report.filter(|_| self.first_report != self.last_report);
        first.map(|(at, _)| at).or(self.started)
    }

    /// When it was placed, and when it had done restarting, the work that it kept, the work that
    /// it lost, and saving.
    fn moments(&self, is_last: bool, now: Timestamp) -> [Timestamp; 5] {
        let ended = self.ended.unwrap_or(now);
        let ready = self.ready().unwrap_or(ended).min(ended);
        // A failure would have come under any policy, so the time that led to it counts as work.
        if is_last || matches!(self.outcome, Some(AttemptOutcome::Failed { .. })) {
            return [self.placed, ready, ended, ended, ended];
        }
        let stopped = self.told_to_save.unwrap_or(ended).clamp(ready, ended);
        [self.placed, ready, self.saved.unwrap_or(ready).clamp(ready, stopped), stopped, ended]
    }
}

/// Steps per second, at each size that reports were logged at.
struct Speeds(Vec<(u32, f64)>);

impl Speeds {
    fn at(&self, gpus: u32) -> f64 {
        let ratio = |known: u32| f64::from(gpus.max(1)) / f64::from(known.max(1));
        let distance = |(known, _): &&(u32, f64)| ratio(*known).ln().abs();
        let nearest = self.0.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let (known, speed) = nearest.copied().unwrap_or((1, 1.0));
        speed * ratio(known).powf(SCALING)
    }
}

struct Observed {
    steps: f64,
    speeds: Speeds,
    manners: Option<Manners>,
}

impl Behaviour for Observed {
    fn steps(&self) -> f64 {
        self.steps
    }

    fn stretch(&self, layout: &[u32], _: f64) -> Stretch {
        Stretch { steps_per_second: self.speeds.at(layout.iter().sum()), last_step: self.steps }
    }

    fn manners(&self) -> Option<&Manners> {
        self.manners.as_ref()
    }
}
