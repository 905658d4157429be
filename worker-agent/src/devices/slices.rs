//! Cutting and destroying MIG slices, and switching the mode. Callers hold the card's lock.

use anyhow::{Context, Result, ensure};
use godwit_events::MigSlice;
use godwit_events::units::ByteSize;

use super::driver::{Driver, InUse};
use super::gpus::{Card, Gpus, lock};
use super::ledger::Ledger;

const UNRECORDED: &str = "cannot record a change to a GPU";

impl Gpus {
    /// The devices and the memory of a slice, which is cut unless it is a fixed one.
    pub(super) fn provide(&self, card: &Card, slice: &MigSlice) -> Result<(Vec<String>, ByteSize)> {
        let gpu = &card.gpu.uuid;
        let failure = || format!("cannot provide {} of {gpu}", name(slice));
        let mig = card.gpu.mig.as_ref().context("MIG is off").with_context(failure)?;
        let overlaps = |other: &MigSlice| other.slots() & slice.slots() != 0;
        if !self.holds(|hold| hold.is_on(gpu) && hold.slice().is_none_or(overlaps)).is_empty() {
            return Err(InUse).with_context(failure);
        }
        if !mig.fixed.contains(slice) {
            self.destroy_leftovers(card, slice.slots())?;
            if mig.switchable {
                self.switch(card, true)?;
            }
            self.cut(gpu, slice).with_context(failure)?;
        }
        let layout = self.driver.layout(gpu).with_context(failure)?;
        let instance = layout.instances.into_iter().find(|instance| instance.slice == *slice);
        let devices = instance.map(|instance| instance.devices).filter(|all| !all.is_empty());
        let profile = layout.profiles.iter().find(|profile| profile.name == slice.profile);
        (devices.zip(profile.map(|profile| profile.memory)))
            .context("it is gone; restart the agent after changing a card's slices")
            .with_context(failure)
    }

    /// Whatever a failure leaves behind is in the ledger, and so is destroyed later.
    fn cut(&self, gpu: &str, slice: &MigSlice) -> Result<()> {
        let instances = self.driver.layout(gpu)?.instances;
        ensure!(
            instances.iter().all(|other| other.slice.slots() & slice.slots() == 0),
            "a slice that the agent did not cut is in the way; restart the agent to offer that one"
        );
        self.amend_ledger(|ledger| ledger.cut.insert((gpu.into(), slice.clone())))
            .context(UNRECORDED)?;
        self.driver.cut(gpu, slice)
    }

    /// Readies a card to be used whole, or in fractions.
    pub(super) fn make_whole(&self, card: &Card) -> Result<()> {
        let Some(mig) = &card.gpu.mig else { return Ok(()) };
        ensure!(mig.switchable, "{} is in MIG mode, and may not be switched", card.gpu.uuid);
        self.destroy_leftovers(card, u8::MAX)?;
        self.switch(card, false)
    }

    fn switch(&self, card: &Card, on: bool) -> Result<()> {
        let gpu = &card.gpu.uuid;
        let failure =
            || format!("cannot switch {gpu} {} MIG mode", if on { "to" } else { "out of" });
        if self.driver.mig_mode(gpu).with_context(failure)? == Some(on) {
            return Ok(());
        }
        if !self.holds(|hold| hold.is_on(gpu)).is_empty() {
            return Err(InUse).with_context(failure);
        }
        if !on {
            // Leaving the mode would destroy them.
            let is_bare = self.driver.layout(gpu).with_context(failure)?.instances.is_empty();
            ensure!(is_bare, "{}: it has slices that the agent did not cut", failure());
        }
        // The switch loses whatever events are pending.
        self.check_health([card]);
        card.mps.stop();
        if on {
            self.amend_ledger(|ledger| ledger.switched.insert(gpu.clone())).context(UNRECORDED)?;
        }
        self.driver.set_mig_mode(gpu, on).with_context(failure)?;
        if !on {
            self.amend_ledger(|ledger| ledger.switched.remove(gpu)).context(UNRECORDED)?;
        }
        Ok(())
    }

    /// Destroys the agent's own slices in these slots that no member holds.
    pub(super) fn destroy_leftovers(&self, card: &Card, slots: u8) -> Result<()> {
        let gpu = &card.gpu.uuid;
        let is_held = |slice: &MigSlice| {
            !self.holds(|hold| hold.is_on(gpu) && hold.slice() == Some(slice)).is_empty()
        };
        let destroy = |slice: &MigSlice| {
            let failure = || format!("cannot destroy {} of {gpu}", name(slice));
            self.driver.destroy(gpu, slice).with_context(failure)?;
            let entry = (gpu.clone(), slice.clone());
            self.amend_ledger(|ledger| ledger.cut.remove(&entry)).map(drop).context(UNRECORDED)
        };
        let own = lock(&self.ledger).cut_on(gpu);
        let leftovers = own.iter().filter(|slice| slice.slots() & slots != 0 && !is_held(slice));
        // One that is busy must not keep the others.
        leftovers.map(destroy).collect::<Vec<_>>().into_iter().collect()
    }
}

/// For an agent that may no longer switch: puts back the idle cards that an earlier one switched.
pub(super) fn undo_switches(
    driver: &dyn Driver,
    ledger: &mut Ledger,
    is_held: impl Fn(&str) -> bool,
) {
    for gpu in ledger.switched.clone().iter().filter(|gpu| !is_held(gpu)) {
        let undo = || -> Result<()> {
            if driver.mig_mode(gpu)? == Some(true) {
                ledger.cut_on(gpu).iter().try_for_each(|slice| driver.destroy(gpu, slice))?;
                ensure!(driver.layout(gpu)?.instances.is_empty(), "it has other slices");
                driver.set_mig_mode(gpu, false)?;
            }
            Ok(())
        };
        if let Err(error) = undo() {
            tracing::warn!("{gpu} stays in MIG mode: {error:#}");
        }
    }
}

fn name(slice: &MigSlice) -> String {
    format!("the {} slice at slot {}", slice.profile, slice.start)
}
