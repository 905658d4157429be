//! Describing the cards. The cluster takes a changed description for another machine and gives up
//! its jobs, so neither the agent's own slices nor a card that has failed may change it.

use anyhow::Result;
use godwit_events::{Gpu, Mig, MigProfile};
use uuid::Uuid;

use super::driver::{Driver, Layout};
use super::ledger::Ledger;

/// Brings `ledger.cards` up to date.
pub(super) fn discover(driver: &dyn Driver, ledger: &mut Ledger, boot: Uuid, may_switch: bool) {
    let survey = driver.survey();
    let known = std::mem::take(&mut ledger.cards);
    let same_boot = std::mem::replace(&mut ledger.boot, boot) == boot;
    let mut cards = survey.cards;
    let is_missing = |old: &Gpu| cards.iter().all(|card| card.uuid != old.uuid);
    // A card that is cleanly absent after a reboot has been taken out.
    let may_be_lost = !survey.is_complete || (same_boot && !ledger.simulated);
    if may_be_lost && known.iter().any(is_missing) {
        cards.retain(|card| known.iter().all(|old| old.uuid != card.uuid));
        cards.splice(..0, known.iter().cloned());
    }
    for card in &mut cards {
        let before = known.iter().find(|old| old.uuid == card.uuid && old.model == card.model);
        let before = before.and_then(|old| old.mig.clone());
        card.mig = match mig_of(driver, ledger, card, may_switch) {
            // The driver may list other profiles once the mode is on.
            Ok(Some(now)) if same_boot && now.switchable => {
                before.filter(|old| old.switchable).or(Some(now))
            }
            Ok(now) => now,
            Err(error) => {
                tracing::warn!("cannot ask {} about MIG: {error:#}", card.uuid);
                before
            }
        };
    }
    ledger.faults.retain(|fault| cards.iter().any(|card| card.uuid == fault.gpu));
    ledger.cards = cards;
}

fn mig_of(
    driver: &dyn Driver,
    ledger: &mut Ledger,
    card: &Gpu,
    may_switch: bool,
) -> Result<Option<Mig>> {
    let Some(is_on) = driver.mig_mode(&card.uuid)? else { return Ok(None) };
    if !is_on {
        ledger.switched.remove(&card.uuid);
        ledger.cut.retain(|(gpu, _)| *gpu != card.uuid);
        let asked = driver.layout(&card.uuid).ok().map(|layout| layout.profiles);
        let profiles = asked.filter(|profiles| !profiles.is_empty());
        let profiles = profiles.unwrap_or_else(|| Mig::known_profiles(&card.model));
        let mig = Mig { switchable: true, profiles, fixed: Vec::new() };
        return Ok(Some(mig).filter(|mig| may_switch && can_cut(&mig.profiles)));
    }
    let Layout { mut profiles, mut instances } = driver.layout(&card.uuid)?;
    let own = ledger.cut_on(&card.uuid);
    instances.retain(|instance| !own.contains(&instance.slice));
    instances.sort_by_key(|instance| instance.slice.start);
    let switchable = may_switch && instances.is_empty() && can_cut(&profiles);
    // One without a compute instance is of no use as it is, and only takes up room.
    for unusable in instances.extract_if(.., |instance| instance.devices.is_empty()) {
        for MigProfile { starts, size, .. } in &mut profiles {
            starts.retain(|start| Mig::slots(*start, *size) & unusable.slice.slots() == 0);
        }
    }
    let fixed = instances.into_iter().map(|instance| instance.slice).collect();
    Ok(Some(Mig { switchable, profiles, fixed }))
}

fn can_cut(profiles: &[MigProfile]) -> bool {
    profiles.iter().any(|profile| !profile.starts.is_empty())
}
