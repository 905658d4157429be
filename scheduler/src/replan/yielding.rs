//! What the running jobs could give up to one priority.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use godwit_events::TenantName;

use super::Round;
use crate::plan::lines::Line;
use crate::state::Job;

/// In one line.
#[derive(Default)]
pub(super) struct Yielding {
    /// All that each tenant's lower priorities hold.
    pub lower: BTreeMap<TenantName, u32>,
    /// The part of that which they could do without.
    pub lower_surplus: u32,
    pub own_surplus: u32,
}

impl Yielding {
    pub(super) fn lower_total(&self) -> u32 {
        self.lower.values().sum()
    }
}

impl Round<'_> {
    pub(super) fn yielding(&self, tier: &[Arc<Job>]) -> BTreeMap<Line, Yielding> {
        let priority = tier[0].spec.priority;
        let tenants: BTreeSet<_> = tier.iter().map(|job| &job.tenant).collect();
        let mut lines: BTreeMap<Line, Yielding> = BTreeMap::new();
        for job in self.undisturbed().filter(|job| job.spec.priority <= priority) {
            let Some(attempt) = job.running() else { continue };
            // No priority reaches into another tenant's guarantee.
            if !tenants.contains(&job.tenant)
                && !self.board.is_borrowed_by(&self.board.path(&job.tenant), job)
            {
                continue;
            }
            let yielding = lines.entry(self.before.line_of(attempt)).or_default();
            if job.spec.priority < priority {
                *yielding.lower.entry(job.tenant.clone()).or_default() += attempt.gpus();
                yielding.lower_surplus += self.surplus(job);
            } else {
                yielding.own_surplus += self.surplus(job);
            }
        }
        lines
    }

    /// What a running job could give up and still run.
    pub(super) fn surplus(&self, job: &Job) -> u32 {
        let held = job.running().filter(|_| job.can_resize()).map_or(0, |attempt| attempt.gpus());
        held.saturating_sub(self.before.floor(job))
    }
}
