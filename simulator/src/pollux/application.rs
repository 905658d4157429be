//! How one model trains: its work in each epoch, and how much of it a step at some batch does.
//!
//! Work is counted in steps at the smallest validated batch. A larger batch does more in one
//! step, but less than in proportion, by a gain that the gradient's noise decides.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::step_time::StepTimes;
use super::{MAX_BATCH, MAX_GPUS};
use crate::Error;
use crate::csv_file::{self, Header};
use crate::curve::interpolate;
use crate::engine::{Behaviour, Stretch};

/// Reported steps are whole numbers, and a unit of work is too coarse for that.
const STEPS_PER_WORK: f64 = 1000.0;
/// How many batch sizes a job that adapts its batch chooses among.
const CANDIDATES: u32 = 50;

pub(super) struct Application {
    pub name: String,
    times: StepTimes,
    /// By batch, then by epoch: the gradient's squared norm, and its variance.
    gradients: Vec<(f64, Vec<[f64; 2]>)>,
    /// The step at which each epoch ends.
    epoch_ends: Vec<f64>,
    pub smallest_batch: u32,
    pub largest_batch: u32,
}

impl Application {
    pub(super) fn read(name: &str, folder: &Path) -> Result<Self, Error> {
        let mut times = StepTimes::read(folder)?;
        if name == "yolov3" {
            // Measured up to 16, but Pollux's authors run it at no more than 8.
            times.largest_pass = times.largest_pass.min(8);
        }
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(folder).map_err(|error| Error::in_file(folder, error))?.flatten()
        {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let batch = name.strip_prefix("validation-").and_then(|n| n.strip_suffix(".csv"));
            if let Some(batch @ 1..=MAX_BATCH) = batch.and_then(|batch| batch.parse().ok()) {
                files.insert(batch, entry.path());
            }
        }
        let (Some(&smallest_batch), Some(&largest_batch)) =
            (files.keys().min(), files.keys().max())
        else {
            return Err(Error::in_file(folder, "it has no validation-BATCH.csv"));
        };
        let (mut gradients, mut epoch_ends) = (Vec::new(), Vec::new());
        for (batch, path) in &files {
            let (ends, noise) = read_validation(path)?;
            if epoch_ends.is_empty() {
                epoch_ends.clone_from(&ends);
            } else if ends.len() != epoch_ends.len() {
                let (own, others) = (ends.len(), epoch_ends.len());
                let message = format!("it has {own} epochs, and the smaller batches have {others}");
                return Err(Error::in_file(path, message));
            }
            epoch_ends.iter_mut().zip(ends).for_each(|(least, end)| *least = end.min(*least));
            gradients.push((f64::from(*batch), noise));
        }
        Ok(Self { name: name.into(), times, gradients, epoch_ends, smallest_batch, largest_batch })
    }

    /// Pollux's authors keep this one on a single GPU, at its submitted batch.
    pub(super) fn is_rigid(&self) -> bool {
        self.name == "ncf"
    }

    pub(super) fn most_gpus(&self, batch: u32) -> u32 {
        if self.is_rigid() { 1 } else { (batch / self.times.smallest_pass).clamp(1, MAX_GPUS) }
    }

    /// The batch per GPU in each pass, and the passes in each step.
    fn split(&self, batch: u32, gpus: u32) -> (u32, u32) {
        let local = batch.div_ceil(gpus);
        let fewest = if gpus == 1 && batch > self.smallest_batch { 2 } else { 1 };
        let passes = local.div_ceil(self.times.largest_pass).max(fewest);
        (local.div_ceil(passes).min(self.largest_batch / (gpus * passes)).max(1), passes)
    }

    fn gain(&self, batch: f64, epoch: usize) -> f64 {
        let [norm, variance] = interpolate(&self.gradients, batch, |_, epochs| epochs[epoch]);
        (variance + norm) / (variance * f64::from(self.smallest_batch) / batch + norm)
    }

    /// Spaced geometrically, from the smallest that gives each GPU a measured share.
    fn candidates(&self, gpus: u32) -> Vec<u32> {
        let least = self.smallest_batch.max(gpus * self.times.smallest_pass);
        let (least, most) =
            (f64::from(least.min(self.largest_batch)), f64::from(self.largest_batch));
        let at = |index| least * (most / least).powf(f64::from(index) / f64::from(CANDIDATES - 1));
        (0..CANDIDATES).map(|index| at(index).round() as u32).collect()
    }
}

fn read_validation(path: &Path) -> Result<(Vec<f64>, Vec<[f64; 2]>), Error> {
    let (mut ends, mut noise) = (Vec::new(), Vec::new());
    for row in csv_file::read(path, &["progress", "grad_sqr", "grad_var"], Header::Required)? {
        let end = row.number("progress", 0.0..=1e12)? * STEPS_PER_WORK;
        if end <= ends.last().copied().unwrap_or(0.0) {
            return Err(row.error("progress must rise with every epoch"));
        }
        let pair = [row.number("grad_sqr", 0.0..=1e18)?, row.number("grad_var", 0.0..=1e18)?];
        if pair == [0.0; 2] {
            return Err(row.error("grad_sqr and grad_var cannot both be 0"));
        }
        ends.push(end);
        noise.push(pair);
    }
    Ok((ends, noise))
}

/// One job of an application.
pub(super) struct Training {
    pub application: Arc<Application>,
    /// With none, it takes the best for each layout and epoch.
    pub batch: Option<u32>,
}

impl Behaviour for Training {
    fn steps(&self) -> f64 {
        self.application.epoch_ends.last().copied().unwrap_or_default()
    }

    fn stretch(&self, layout: &[u32], step: f64) -> Stretch {
        let application = &*self.application;
        let epoch = application.epoch_ends.partition_point(|end| *end <= step);
        let (gpus, times) = (layout.iter().sum(), application.times.on(layout));
        let rate = |batch| {
            let (per_pass, passes) = application.split(batch, gpus);
            let [pass, sync] = times(per_pass);
            let seconds = pass + f64::from(passes - 1) * (pass - sync);
            application.gain(f64::from(gpus * per_pass * passes), epoch) / seconds
        };
        let best = || application.candidates(gpus).into_iter().map(rate).fold(0.0, f64::max);
        Stretch {
            steps_per_second: self.batch.map_or_else(best, rate) * STEPS_PER_WORK,
            last_step: application.epoch_ends[epoch],
        }
    }
}
