//! What the planner believes about a job: its speed at each size, the work it has left, and what
//! it costs to disturb. All of it comes from what jobs report; a job that reports nothing gets
//! plain defaults.

mod cost;
mod fit;
mod service;

use std::rc::Rc;
use std::sync::Arc;

use godwit_events::Timestamp;
use godwit_events::units::Span;

pub(crate) use fit::Fit;
use fit::{QUARTERS, assumed_speed, quarter_of};

use crate::State;
use crate::policy::{Contender, Curve};
use crate::state::{Job, PHASES, phase_of};

/// A job of which nothing is known is taken to need this long at its natural size, or as long
/// again as it has had if that is more.
const ASSUMED_RUN: Span = Span::from_secs(1200);

pub(crate) fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}

impl State {
    /// The job as a policy sees it, on GPUs of this model.
    pub(crate) fn contender(&self, job: &Job, model: &str, now: Timestamp) -> Contender {
        let range = job.demand().gpus;
        let running = job.running();
        let restart = self.restart_cost(job);
        let warm_up_left = running.filter(|attempt| attempt.working_since.is_none());
        let warm_up_left = warm_up_left.map(|attempt| restart - now.since(attempt.placed_at));
        let learned = self.learned_curve(job, model);
        // In a long backlog every job would otherwise be overdue, and they would only take turns.
        let length = learned.as_ref().map_or(0.0, |curve| curve.remaining(range.min.max(1)));
        let patience = self.policy().max_wait.max(Span((1000.0 * length) as u64));
        Contender {
            min: range.min,
            max: range.max,
            step: range.step,
            preferred: job.spec.gpus_preferred,
            current: running.map_or(0, |attempt| attempt.gpus()),
            is_known: learned.is_some(),
            is_overdue: service::is_overdue(job, patience, now),
            restart: seconds(restart),
            tenure: service::tenure(job, now).map(seconds),
            restart_left: seconds(warm_up_left.unwrap_or_default()),
            standing: service::standing(job, self.policy(), now),
            curve: learned.unwrap_or_else(|| self.assumed_curve(job, now)),
        }
    }

    /// Whether jobs of its kind have reported enough for a speed to be known.
    pub(crate) fn knows(&self, job: &Job) -> bool {
        self.kind_of(job).is_some_and(|kind| !kind.samples.is_empty())
    }

    fn learned_curve(&self, job: &Job, model: &str) -> Option<Rc<dyn Curve>> {
        let kind = self.kind_of(job)?;
        let fit = Arc::clone(kind.fit(model)?);
        let reported = job.attempts.iter().rev().find_map(|attempt| Some(attempt.progress?.1));
        let saved = job.checkpoints.last().and_then(|checkpoint| checkpoint.step);
        let step = match job.running().and_then(|attempt| attempt.progress) {
            Some((_, progress)) => progress.step,
            None if job.checkpoints.is_empty() => 0,
            None => saved.or(reported.map(|progress| progress.step)).unwrap_or(0),
        };
        let total =
            reported.map_or(kind.total, |progress| progress.total).filter(|total| *total > 0);
        let phase = usize::from(phase_of(step, total));

        let mut left = [0.0; QUARTERS];
        match total {
            Some(total) => {
                let edge = |phase: usize| total as f64 * (phase as f64 / PHASES as f64).powi(2);
                for later in phase..PHASES {
                    let steps = edge(later + 1) - edge(later).max(step as f64);
                    left[quarter_of(later)] += steps.max(0.0) / fit.pace(later);
                }
            }
            None => {
                let assumed = seconds(ASSUMED_RUN) * fit.scaling(job.natural_size(), 0);
                left[0] = as_long_again(step as f64 / fit.pace(0), assumed);
            }
        }
        Some(Rc::new(Learned { fit, phase, left }))
    }

    fn assumed_curve(&self, job: &Job, now: Timestamp) -> Rc<dyn Curve> {
        let natural = job.natural_size();
        let had = job.gpu_time(now) / natural.into();
        let usual = self.kind_of(job).and_then(|kind| kind.gpu_time).map(|t| t / natural.into());
        let left = match usual {
            Some(usual) if usual > had => usual - had,
            _ => Span(as_long_again(had.0 as f64, ASSUMED_RUN.0 as f64) as u64),
        };
        let limit = job.spec.time_limit.map(|limit| limit - job.running_time(now));
        Rc::new(Assumed { natural, left: seconds(limit.map_or(left, |limit| left.min(limit))) })
    }
}

/// `least`, doubled until it covers what a job has had. An estimate that rose smoothly would have
/// two equal jobs overtake each other at every turn.
fn as_long_again(had: f64, least: f64) -> f64 {
    least * (had / least).max(1.0).log2().ceil().exp2()
}

struct Learned {
    fit: Arc<Fit>,
    phase: usize,
    /// The steps left in each quarter, each divided by the pace of its phase.
    left: [f64; QUARTERS],
}

impl Curve for Learned {
    fn rate(&self, gpus: u32) -> f64 {
        self.fit.pace(self.phase) * self.fit.scaling(gpus, quarter_of(self.phase))
    }

    fn remaining(&self, gpus: u32) -> f64 {
        let quarters = (quarter_of(self.phase)..QUARTERS).filter(|q| self.left[*q] > 0.0);
        quarters.map(|quarter| self.left[quarter] / self.fit.scaling(gpus, quarter)).sum()
    }
}

struct Assumed {
    natural: u32,
    /// Seconds, at the natural size.
    left: f64,
}

impl Curve for Assumed {
    fn rate(&self, gpus: u32) -> f64 {
        assumed_speed(gpus, self.natural)
    }

    fn remaining(&self, gpus: u32) -> f64 {
        self.left / self.rate(gpus)
    }
}
