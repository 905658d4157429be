//! What a tenant's jobs of one kind have shown of themselves. Sums of integers only: the curve
//! that is fitted to them is the planner's opinion, and never part of the state.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use godwit_events::spec::Intensity;
use godwit_events::units::Span;
use godwit_events::{Progress, TenantName, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Job, State};
use crate::learn::Fit;

/// A job's course is cut into this many phases. Speed drifts most early on, so they are even in
/// the square root of the fraction done.
pub(crate) const PHASES: usize = 32;
/// Beyond this many reports in one cell, the old ones fade.
const MEMORY: u32 = 8;
/// A kind that no job has reported to for this long is forgotten.
const KIND_LIFE: Span = Span::from_secs(30 * 24 * 3600);

pub(crate) type KindKey = (TenantName, String);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kind {
    /// By GPU model, then by size and phase.
    pub samples: BTreeMap<String, BTreeMap<(u32, u8), Sample>>,
    /// The newest job's number of steps.
    pub total: Option<u64>,
    /// The size that the first job to report was written for.
    pub natural_size: u32,
    /// From placement to the first report of progress.
    pub startup: Option<Span>,
    pub save: Option<Span>,
    /// What a job that succeeded typically used, in GPU-time.
    pub gpu_time: Option<Span>,
    /// Whether the last job to be measured worked its part of a card hard.
    pub is_heavy: Option<bool>,
    used_at: Timestamp,
    #[serde(skip)]
    fits: Memo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub steps: u64,
    pub time: Span,
    pub reports: u32,
}

/// Fits are a costly function of the samples, so they are kept until those change.
#[derive(Clone, Debug, Default)]
struct Memo(OnceLock<BTreeMap<String, Arc<Fit>>>);

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

pub(crate) fn phase_of(step: u64, total: Option<u64>) -> u8 {
    let scaled = total
        .and_then(|total| (u128::from(step) * (PHASES * PHASES) as u128).checked_div(total.into()));
    scaled.map_or(0, |scaled| scaled.isqrt().min(PHASES as u128 - 1) as u8)
}

impl Kind {
    /// For this model or, if no job has run on it, for the model that is best known.
    pub(crate) fn fit(&self, model: &str) -> Option<&Arc<Fit>> {
        let fit = |(model, samples): (&String, _)| {
            (model.clone(), Arc::new(Fit::to(samples, self.natural_size)))
        };
        let fits = self.fits.0.get_or_init(|| self.samples.iter().map(fit).collect());
        let best_known = || self.samples.iter().max_by_key(|(_, samples)| samples.len());
        fits.get(model).or_else(|| fits.get(best_known()?.0))
    }

    fn add_sample(&mut self, model: &str, cell: (u32, u8), steps: u64, time: Span) {
        let sample = self.samples.entry(model.into()).or_default().entry(cell).or_default();
        if sample.reports >= MEMORY {
            *sample =
                Sample { steps: sample.steps / 2, time: sample.time / 2, reports: MEMORY / 2 };
        }
        sample.steps = sample.steps.saturating_add(steps);
        sample.time += time;
        sample.reports += 1;
        self.fits = Memo::default();
    }
}

/// A running mean in which the newest value counts for a third.
pub(super) fn blend(mean: &mut Option<Span>, newest: Span) {
    *mean = Some(mean.map_or(newest, |mean| (mean * 2 + newest) / 3));
}

impl Job {
    /// Without a `kind`, `sweep-17` and `sweep-18` are both of kind `sweep`.
    fn kind_key(&self) -> KindKey {
        let from_name = || {
            let name = self.spec.display_name();
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_. ".contains(c));
            if stem.is_empty() { name } else { stem }
        };
        (self.tenant.clone(), self.spec.kind.as_deref().unwrap_or_else(from_name).to_owned())
    }

    /// The size that its author had in mind or, failing that, the middle of its range.
    pub(crate) fn natural_size(&self) -> u32 {
        let range = self.demand().gpus;
        let middle = (u64::from(range.min) * u64::from(range.max)).isqrt() as u32;
        self.spec.gpus_preferred.unwrap_or(middle).max(1)
    }
}

impl State {
    pub(crate) fn kind_of(&self, job: &Job) -> Option<&Arc<Kind>> {
        self.kinds.get(&job.kind_key())
    }

    /// As declared, else as measured on the job, else on its kind.
    pub(crate) fn is_heavy(&self, job: &Job) -> bool {
        let declared = job.spec.gpu_intensity.map(|intensity| intensity == Intensity::Heavy);
        let measured = || job.attempts.iter().rev().find_map(|attempt| attempt.is_heavy);
        declared.or_else(measured).or_else(|| self.kind_of(job)?.is_heavy).unwrap_or(false)
    }

    pub(super) fn edit_kind(&mut self, job: &Job, edit: impl FnOnce(&mut Kind)) {
        let kind = Arc::make_mut(self.kinds.entry(job.kind_key()).or_default());
        kind.used_at = self.time;
        edit(kind);
    }

    /// Call before the report is recorded on the attempt.
    pub(super) fn learn_from_progress(&mut self, job: &Job, progress: Progress) {
        let Some(attempt) = job.current() else { return };
        let (now, model) = (self.time, attempt.model.clone());
        self.edit_kind(job, |kind| {
            kind.total = progress.total.or(kind.total);
            if kind.samples.is_empty() {
                kind.natural_size = job.natural_size();
            }
            match attempt.progress {
                None => blend(&mut kind.startup, now.since(attempt.placed_at)),
                // A job that is stopping spends its time saving, and says nothing of its speed.
                Some((at, before))
                    if progress.step > before.step
                        && now > at
                        && at >= attempt.sized_at()
                        && attempt.stop.is_none() =>
                {
                    let steps = progress.step - before.step;
                    let phase = phase_of(before.step + steps / 2, progress.total);
                    kind.add_sample(&model, (attempt.gpus().max(1), phase), steps, now.since(at));
                }
                Some(_) => {}
            }
        });
    }

    pub(super) fn forget_unused_kinds(&mut self) {
        let unused = self.kinds.iter().filter(|(_, kind)| kind.used_at + KIND_LIFE < self.time);
        for key in unused.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.kinds.remove(&key);
        }
    }
}
