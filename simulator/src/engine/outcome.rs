//! What comes out of one simulation. All of it is the truth, not the scheduler's own account.

use godwit_events::Timestamp;
use godwit_events::units::{GpuAmount, Span};

use super::seconds;
use crate::{Error, GpuTime};

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub name: String,
    /// Those that finished.
    pub jobs: Vec<JobRecord>,
    /// The name of each of the others, and what kept it.
    pub stranded: Vec<(String, String)>,
    pub usage: Vec<Usage>,
    /// For each of the scenario's jobs.
    pub service: Vec<Service>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Service {
    /// How long it had its GPUs, over all attempts.
    pub held: Span,
    /// Those that it had done when the last job was submitted, and never had to do again.
    pub steps_by_last_arrival: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct JobRecord {
    pub arrival: Timestamp,
    pub finish: Timestamp,
    pub seconds_alone: f64,
    pub restarts: u32,
    pub spent: GpuTime,
}

/// The cluster's GPUs from this moment to the next one recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub at: Timestamp,
    pub in_use: GpuAmount,
    pub capacity: u32,
}

impl Outcome {
    /// Figures that leave jobs out would flatter the policy that starved them.
    pub(crate) fn complete(mut self) -> Result<Self, Error> {
        let stranded = self.stranded.drain(..).next();
        match stranded {
            Some((job, why)) => Err(Error::NeverFinishes { workload: self.name, job, why }),
            None => Ok(self),
        }
    }
}

impl JobRecord {
    pub(crate) fn completion_s(&self) -> f64 {
        seconds(self.finish.since(self.arrival))
    }
}

impl Usage {
    pub(crate) fn record(series: &mut Vec<Self>, next: Self) {
        let counts = |usage: &Self| (usage.in_use, usage.capacity);
        if series.last().map(counts) != Some(counts(&next)) {
            series.push(next);
        }
    }
}
