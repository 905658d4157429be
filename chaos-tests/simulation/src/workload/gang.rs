//! How the ranks of one attempt keep in step and agree on when to save, as a collective would.

use std::collections::BTreeMap;

use godwit_events::Rank;

#[derive(Default)]
pub(super) struct Gang {
    /// The last step of each rank that has started.
    steps: BTreeMap<Rank, u64>,
    /// The steps after which all are to save, and how many have.
    saves: BTreeMap<u64, usize>,
    /// The save after which all exit.
    stop_after: Option<u64>,
}

impl Gang {
    pub(super) fn reach(&mut self, rank: Rank, step: u64) {
        self.steps.insert(rank, step);
    }

    /// A rank that the others have to wait for before they go beyond `step`.
    pub(super) fn laggard(&self, ranks: Rank, step: u64) -> Option<Rank> {
        (0..ranks).find(|rank| self.steps.get(rank).is_none_or(|own| *own < step))
    }

    /// Picks a step that no rank has yet taken.
    pub(super) fn plan_save(&mut self) -> u64 {
        let step = self.steps.values().max().map_or(1, |furthest| furthest + 1);
        self.saves.entry(step).or_default();
        step
    }

    pub(super) fn plan_stop(&mut self) {
        if self.stop_after.is_none() {
            self.stop_after = Some(self.plan_save());
        }
    }

    /// If a save is due after `step`, counts the caller in and says how many that makes.
    pub(super) fn join_save(&mut self, step: u64) -> Option<usize> {
        let joined = self.saves.get_mut(&step)?;
        *joined += 1;
        Some(*joined)
    }

    pub(super) fn stops_after(&self, step: u64) -> bool {
        self.stop_after == Some(step)
    }
}
