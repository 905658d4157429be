//! What must hold after every batch, checked from the records and not from the indexes.

use std::collections::BTreeMap;

use godwit_events::Portion;
use godwit_events::api::TaskCounts;
use godwit_events::units::GpuAmount;

use super::{Gate, State};

impl State {
    /// Says what is wrong with this state, if anything is. It reads all of it, and so is slow.
    pub fn audit(&self) -> Result<(), String> {
        let rebuilt = Self::from_snapshot(&self.to_snapshot()).map_err(|error| error.message)?;
        if rebuilt != *self {
            return Err("an index differs from the records that it is derived from".into());
        }
        for job in self.jobs.values() {
            let id = job.id;
            if job.finished.is_some() && (job.current().is_some() || job.hold.is_some()) {
                return Err(format!("job {id} is finished, yet has an attempt or a hold"));
            }
            if job.current().is_some_and(|a| a.active_members() == 0 && a.upload.is_none()) {
                return Err(format!("job {id} has an attempt that nothing will end"));
            }
            if !job.checkpoints.is_sorted_by(|older, newer| older.id < newer.id) {
                return Err(format!("the checkpoints of job {id} do not advance"));
            }
            let mut held = job.hold.iter().flat_map(|hold| &hold.shares);
            if held.any(|share| !self.nodes.get(&share.node).is_some_and(|node| node.is_ready())) {
                return Err(format!("job {id} has a hold on a node that takes no work"));
            }
            if let Some(tasks) = job.tasks() {
                let (mut counts, mut gated) = (TaskCounts::default(), 0);
                for task in self.runnables(id) {
                    *counts.of(task.state()) += 1;
                    gated += u32::from(task.gate == Some(Gate::Array));
                }
                if (counts, gated) != (tasks.counts, tasks.gated) {
                    return Err(format!("array {id} has lost count of its tasks"));
                }
            }
        }
        Ok(())
    }

    /// Every GPU in use exists, and has one owner, or several whose portions fit side by side.
    pub(super) fn check_ownership(&self) -> Result<(), String> {
        let mut owners: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for attempt in self.jobs.values().filter_map(|job| job.current()) {
            for seat in attempt.members.iter().filter(|m| m.is_active()).map(|m| &m.seat) {
                let (id, name) = (attempt.id, &seat.node);
                let node = self.nodes.get(name).ok_or(format!("{id} is on unknown {name}"))?;
                for &gpu in &seat.gpus {
                    if usize::from(gpu) >= node.info.gpus.len() {
                        return Err(format!("{id} has GPU {gpu} of {name}, which has none such"));
                    }
                    let portions = owners.entry((name, gpu)).or_default();
                    portions.push(seat.portion.as_ref());
                    if !fit_together(portions) {
                        return Err(format!(
                            "{id} and another attempt both own GPU {gpu} of {name}"
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}

/// `None` is a whole card.
fn fit_together(portions: &[Option<&Portion>]) -> bool {
    let (mut milli, mut slots) = (0, 0);
    for portion in portions {
        match portion {
            None => milli += GpuAmount::WHOLE,
            Some(Portion::Fraction { milli: more }) => milli += more,
            Some(Portion::Mig(slice)) if slots & slice.slots() == 0 => slots |= slice.slots(),
            Some(Portion::Mig(_)) => return false,
        }
    }
    milli <= GpuAmount::WHOLE && (milli == 0 || slots == 0)
}
