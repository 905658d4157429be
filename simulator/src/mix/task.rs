//! One job of a mix, and what became of it.

use std::sync::Arc;

use godwit_events::spec::{Every, Gpus};
use godwit_events::units::{GpuAmount, Span};
use godwit_events::{TenantName, Timestamp};

use super::GPUS_PER_NODE;
use crate::engine::{self, Behaviour, Habits, Job, Manners, Reporting, Stretch};

pub(super) struct Task {
    pub name: String,
    pub kind: String,
    /// A place in the mix's teams.
    pub team: usize,
    pub arrival: Timestamp,
    /// What it asks for: a part of one card, or whole ones.
    pub size: GpuAmount,
    pub start: Span,
    /// A job that cannot save reports no progress either.
    pub save: Option<Span>,
    pub work: Arc<Work>,
}

pub(super) struct Work {
    pub steps: f64,
    /// With its cards to itself.
    pub steps_per_second: f64,
    pub manners: Option<Manners>,
}

/// What a job that asks for a fraction is given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cards {
    Shared,
    Whole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Fate {
    pub finish: Timestamp,
    /// All the time from its arrival to its finish in which it held no GPU.
    pub waited: Span,
    pub restarts: u32,
    /// Those done by the last arrival, and never done again.
    pub steps_in_window: f64,
}

impl Task {
    pub(super) fn cards(&self) -> u32 {
        self.size.0.div_ceil(GpuAmount::WHOLE.into()) as u32
    }

    pub(super) fn is_fraction(&self) -> bool {
        self.size < GpuAmount::whole(1)
    }

    /// What all of its work is worth, however it is run.
    pub(super) fn gpu_s(&self) -> f64 {
        self.size.as_f64() * self.work.seconds()
    }

    pub(super) fn job(&self, tenant: &TenantName, cards: Cards) -> Job {
        let count = self.cards();
        let milli = (self.is_fraction() && cards == Cards::Shared).then_some(self.size.0 as u32);
        let mut spec = engine::training_spec(&self.kind, [count; 3], Every::Auto);
        spec.gpus = Some(Gpus { min: count, max: count, milli, model: None });
        let save = self.save.unwrap_or_default();
        let mut habits = Habits::obedient(self.start, save, self.work.steps);
        if self.save.is_none() {
            (spec.checkpoint, habits.reporting) = (None, Reporting::Nothing);
        }
        Job {
            name: self.name.clone(),
            arrival: self.arrival,
            tenant: tenant.clone(),
            spec,
            behaviour: self.work.clone(),
            habits,
            usual_layout: engine::packed(count, GPUS_PER_NODE),
        }
    }
}

impl Work {
    pub(super) fn seconds(&self) -> f64 {
        self.steps / self.steps_per_second
    }
}

impl Behaviour for Work {
    fn steps(&self) -> f64 {
        self.steps
    }

    fn stretch(&self, _: &[u32], _: f64) -> Stretch {
        Stretch { steps_per_second: self.steps_per_second, last_step: self.steps }
    }

    fn manners(&self) -> Option<&Manners> {
        self.manners.as_ref()
    }
}
