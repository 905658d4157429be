//! Why a job that needs part of a card has none.

use std::collections::BTreeSet;

use godwit_events::spec::GpuPart;
use godwit_events::units::GpuAmount;

use super::{counted, listed};
use crate::State;
use crate::demand::Demand;
use crate::plan::domain::domains;
use crate::state::Node;

/// Such as `0.25 of one`, to go before the kind of card.
pub(super) fn part_wanted(part: &GpuPart) -> String {
    match part {
        GpuPart::Mig(profile) => format!("a {profile} slice of one"),
        GpuPart::AtLeast { milli: 1, memory } if memory.0 > 0 => format!("{memory} of one"),
        GpuPart::AtLeast { milli, memory } if memory.0 > 0 => {
            format!("{} and {memory} of one", GpuAmount((*milli).into()))
        }
        GpuPart::AtLeast { milli, .. } => format!("{} of one", GpuAmount((*milli).into())),
    }
}

impl State {
    fn suited_cards<'a>(
        &'a self,
        demand: &Demand,
    ) -> Vec<(&'a godwit_events::NodeName, &'a Node, u8)> {
        let mut cards = Vec::new();
        for domain in domains(self, demand).iter().filter(|domain| domain.tier > 0) {
            for name in domain.with_size(0).flatten() {
                let node = &**self.node(name);
                cards.extend(node.healthy(domain.model).iter().map(|gpu| (name, node, gpu)));
            }
        }
        cards
    }

    /// If no card could ever be cut to the profile that the job names.
    pub(super) fn missing_profile(&self, demand: &Demand) -> Option<String> {
        let Some(GpuPart::Mig(wanted)) = &demand.part else { return None };
        let migs =
            self.suited_cards(demand).into_iter().flat_map(|(_, node, gpu)| &node.gpu(gpu).mig);
        let profiles: BTreeSet<_> =
            migs.flat_map(|mig| &mig.profiles).map(|profile| &profile.name).collect();
        match profiles.len() {
            0 => Some("No GPU that suits it is in MIG mode, or may be switched to it.".into()),
            _ if profiles.contains(wanted) => None,
            _ => Some(format!(
                "No GPU that suits it has the MIG profile {wanted}; there are {}.",
                listed(profiles)
            )),
        }
    }

    /// If a card has enough slots free for the profile that the job names, but not side by side.
    pub(super) fn scattered_slots(&self, demand: &Demand) -> Option<String> {
        let Some(GpuPart::Mig(profile)) = &demand.part else { return None };
        self.suited_cards(demand).into_iter().find_map(|(name, node, gpu)| {
let card = node.card(gpu, None).filter(|_| node.is_in_mig_mode(gpu))?;
let size = card.gpu.mig.as_ref()?.profile(profile)?.size;
let slots = counted(card.free_slots(), "free slot");
(u32::from(size) <= card.free_slots()).then(|| format!("GPU {gpu} of {name} has {slots}, but not in a place where {profile} can be cut."))
})
    }

    /// A sentence to add on the cards that the job cannot have for their state, if there are any.
    pub(super) fn cards_set_aside(&self, demand: &Demand) -> String {
        let domains = domains(self, demand);
        let (mut quarantined, mut sliced, mut foreign) = (0, 0, 0);
        for domain in domains.iter().filter(|domain| domain.tier > 0 && demand.wants_gpus()) {
            for node in domain.with_size(0).flatten().map(|name| self.node(name)) {
                let (all, healthy) = (
                    node.info.gpus.iter().filter(|gpu| gpu.model == domain.model),
                    node.healthy(domain.model).len(),
                );
                let taken = node
                    .foreign()
                    .iter()
                    .filter(|gpu| node.gpu(*gpu).model == domain.model)
                    .count() as u32;
                foreign += taken;
                quarantined += all.count() as u32 - healthy - taken;
                sliced += healthy - node.cards(domain.model).len();
            }
        }
        let are = |count: u32| {
            format!(" {} {}", counted(count, "GPU"), if count == 1 { "is" } else { "are" })
        };
        let quarantined = (quarantined > 0).then(|| are(quarantined) + " quarantined.");
        let sliced = (sliced > 0 && demand.part.is_none())
            .then(|| are(sliced) + " in MIG mode, for slices only.");
        let foreign = (foreign > 0).then(|| are(foreign) + " held by other schedulers' pods.");
        quarantined.into_iter().chain(sliced).chain(foreign).collect()
    }

    /// What is free, and why it will not do.
    pub(super) fn free_parts(&self, demand: &Demand, part: &GpuPart) -> String {
        let suited = self.suited_cards(demand);
        let cards = suited
            .iter()
            .filter_map(|&(name, node, gpu)| Some((name, node, gpu, node.card(gpu, None)?)));
        let mut roomy = cards.clone().filter(|(.., card)| card.portion(part).is_some()).peekable();
        if roomy.peek().is_some() {
            return match roomy.any(|(.., card)| card.welcomes(self, &demand.tenant)) {
                true => "The cards with room are on nodes that lack the CPUs or memory.".into(),
                false => "The cards with room have other tenants' jobs; to share one, both need `share_gpus`.".into(),
            };
        }
        if let GpuPart::Mig(_) = part {
            return self.scattered_slots(demand).unwrap_or("No card has room for it.".into());
        }
        match cards.map(|(_, node, gpu, _)| node.hole(gpu)).max().unwrap_or(0) {
            0 => "No card has room for it.".into(),
            most => format!("The most that is free of any card is {}.", GpuAmount(most.into())),
        }
    }
}
