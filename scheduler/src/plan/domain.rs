//! The sets of nodes that one gang may span: one region, and one model of GPU, since a gang
//! moves at the pace of its slowest card.

use std::collections::BTreeMap;

use godwit_events::spec::{Spot, Within};
use godwit_events::{Hold, NodeName, Seat, Share};

use super::devices;

use crate::State;
use crate::demand::Demand;
use crate::state::{Attempt, ClassIndex};

/// Where a job could go, before particular GPUs are chosen.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    /// Empty for a job that needs no GPU.
    pub model: String,
    /// By rank.
    pub shares: Vec<Share>,
}

impl Layout {
    pub(crate) fn of(hold: &Hold) -> Self {
        Self { model: hold.model.clone(), shares: hold.shares.clone() }
    }

    pub(crate) fn gpus(&self) -> u32 {
        self.shares.iter().map(|share| share.gpus).sum()
    }

    /// Whether the attempt already has these shares, in any order, and of this model.
    pub(crate) fn is_where(&self, state: &State, attempt: &Attempt) -> bool {
        let has = |share: &Share| {
            attempt
                .members
                .iter()
                .any(|m| m.seat.node == share.node && m.seat.gpus.len() == share.gpus as usize)
        };
        self.model == state.model_of(attempt)
            && self.shares.len() == attempt.members.len()
            && self.shares.iter().all(has)
    }

    /// Chooses the GPUs, which must be free.
    pub(crate) fn seats(&self, state: &State) -> Vec<Seat> {
        let seat = |share: &Share| Seat {
            node: share.node.clone(),
            gpus: devices::choose(state.node(&share.node), &self.model, share.gpus),
            portion: None,
        };
        self.shares.iter().map(seat).collect()
    }
}

pub(crate) struct Domain<'a> {
    /// Domains of a lower tier are tried first.
    pub tier: u8,
    /// Empty for a job that needs no GPU.
    pub model: &'a str,
    pub region: &'a str,
    classes: Vec<&'a ClassIndex>,
}

/// The domains that a job may use, by tier.
pub(crate) fn domains<'a>(state: &'a State, demand: &Demand) -> Vec<Domain<'a>> {
    let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (class, nodes) in state.index.classes.iter().filter(|(class, _)| demand.accepts(class)) {
        let model = if demand.wants_gpus() { class.model.as_str() } else { "" };
        let is_preferred = demand.spot == Spot::Prefer && class.spot;
        for tier in u8::from(!is_preferred)..=1 {
            grouped.entry((tier, model, class.region.as_str())).or_default().push(nodes);
        }
    }
    let domain = |((tier, model, region), classes)| Domain { tier, model, region, classes };
    grouped.into_iter().map(domain).collect()
}

impl<'a> Domain<'a> {
    /// How many nodes a job of this size takes here: those it asks for, else the fewest that
    /// could hold it. It waits for that many and is not scattered over more.
    pub(crate) fn node_count(&self, demand: &Demand, gpus: u32) -> Option<u32> {
        let count = match demand.per_node {
            _ if gpus == 0 => 1,
            Some(per_node) => gpus / per_node.max(1),
            None => self.fewest_nodes(gpus)?,
        };
        (count == 1 || demand.within != Within::Node).then_some(count)
    }

    pub(crate) fn free(&self) -> u32 {
        let groups = self.classes.iter().flat_map(|class| &class.by_free);
        groups.map(|(gpus, nodes)| gpus * nodes.len() as u32).sum()
    }

    pub(crate) fn has(&self, name: &NodeName) -> bool {
        self.classes
            .iter()
            .flat_map(|class| class.by_size.values())
            .any(|nodes| nodes.contains(name))
    }

    fn fewest_nodes(&self, gpus: u32) -> Option<u32> {
        let mut sizes: Vec<_> = self.classes.iter().flat_map(|class| &class.by_size).collect();
        sizes.sort_by_key(|(size, _)| std::cmp::Reverse(**size));
        let (mut left, mut count) = (gpus, 0);
        for (&size, nodes) in sizes.into_iter().filter(|(size, _)| **size > 0) {
            let taken = left.div_ceil(size).min(nodes.len() as u32);
            (left, count) = (left.saturating_sub(taken * size), count + taken);
        }
        (left == 0).then_some(count)
    }

    /// For each class, its nodes that have at least `gpus` free, the fullest first.
    pub(crate) fn with_free(
        &self,
        gpus: u32,
    ) -> impl Iterator<Item = impl Iterator<Item = &'a NodeName>> {
        self.classes.iter().map(move |class| class.by_free.range(gpus..).flat_map(|(_, n)| n))
    }

    /// For each class, its nodes that have at least `gpus`, the smallest first.
    pub(crate) fn with_size(
        &self,
        gpus: u32,
    ) -> impl Iterator<Item = impl Iterator<Item = &'a NodeName>> {
        self.classes.iter().map(move |class| class.by_size.range(gpus..).flat_map(|(_, n)| n))
    }
}
