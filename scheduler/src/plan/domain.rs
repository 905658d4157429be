//! The sets of nodes that one gang may span: one region, one model of GPU, since a gang moves at
//! the pace of its slowest card, and either agents or one Kubernetes cluster.

use std::collections::BTreeMap;

use godwit_events::spec::{Spot, Within};
use godwit_events::units::GpuAmount;
use godwit_events::{Berth, Hold, HoldKind, NodeName, Seat, Share, Timestamp};

use super::devices;
use super::lines::Line;

use crate::State;
use crate::demand::Demand;
use crate::state::{Attempt, Class, ClassIndex, Job};

/// Where a job could go, before particular GPUs are chosen.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    /// Empty for a job that needs no GPU.
    pub model: String,
    /// By rank.
    pub shares: Vec<Share>,
    /// For a job that needs part of a card.
    pub berth: Option<Berth>,
}

impl Layout {
    pub(crate) fn of(hold: &Hold) -> Self {
        Self { model: hold.model.clone(), shares: hold.shares.clone(), berth: hold.berth.clone() }
    }

    pub(crate) fn whole(model: &str, shares: Vec<Share>) -> Self {
        Self { model: model.into(), shares, berth: None }
    }

    pub(crate) fn part(model: &str, node: &NodeName, berth: Berth) -> Self {
        let shares = vec![Share { node: node.clone(), gpus: 1 }];
        Self { model: model.into(), shares, berth: Some(berth) }
    }

    pub(crate) fn held(self, kind: HoldKind, expires: Timestamp) -> Hold {
        Hold { kind, model: self.model, shares: self.shares, berth: self.berth, expires }
    }

    /// Whether the job could start here now.
    pub(crate) fn is_free_for(&self, state: &State, job: &Job) -> bool {
        let kept =
            job.running().filter(|_| job.is_growing()).map_or(0, |attempt| attempt.amount().0);
        state
            .bound(job, &self.model, None)
            .is_none_or(|bound| bound.left >= Some(kept + self.amount().0))
            && self.shares.iter().all(|share| {
                state.nodes.get(&share.node).filter(|node| node.is_ready()).is_some_and(|node| {
                    node.free(node.cards(&self.model)).covers(job.demand().member(share.gpus))
                        && self.berth.iter().all(|berth| state.is_vacant(node, berth, job.id))
                })
            })
    }

    pub(crate) fn gpus(&self) -> u32 {
        self.shares.iter().map(|share| share.gpus).sum()
    }

    pub(crate) fn amount(&self) -> GpuAmount {
        self.berth
            .as_ref()
            .map_or(GpuAmount::whole(self.gpus()), |berth| GpuAmount(berth.portion.milli().into()))
    }

    /// Whether the attempt already has these shares, in any order, and of this model.
    pub(crate) fn is_where(&self, attempt: &Attempt) -> bool {
        let has = |share: &Share| {
            attempt
                .crew()
                .any(|m| m.seat.node == share.node && m.seat.gpus.len() == share.gpus as usize)
        };
        let is_on = |berth: &Berth| {
            attempt.member(0).seat.gpus == [berth.gpu] && attempt.portion() == Some(&berth.portion)
        };
        self.model == attempt.model
            && self.berth.iter().all(is_on)
            && self.shares.len() == attempt.crew().count()
            && self.shares.iter().all(has)
    }

    /// Whether the job could change to this without a restart: it is live, and keeps its launcher and
    /// at least its minimum all along.
    pub(crate) fn is_live_change_for(&self, job: &Job) -> bool {
        job.running().filter(|attempt| attempt.is_live && attempt.model == self.model).is_some_and(
            |attempt| {
                let nodes = attempt.nodes();
                let mut kept = self.shares.iter().filter(|share| nodes.contains(&share.node));
                kept.clone().map(|share| share.gpus).sum::<u32>() >= job.demand().gpus.min
                    && kept.any(|share| share.node == nodes[0])
            },
        )
    }

    /// Chooses the GPUs, which must be free.
    pub(crate) fn seats(&self, state: &State) -> Vec<Seat> {
        let seat = |share: &Share| Seat {
            node: share.node.clone(),
            gpus: match &self.berth {
                Some(berth) => vec![berth.gpu],
                None => devices::choose(state.node(&share.node), &self.model, share.gpus),
            },
            portion: self.berth.as_ref().map(|berth| berth.portion.clone()),
        };
        self.shares.iter().map(seat).collect()
    }
}

/// Up to this many nodes, a search compares them all.
const LARGE: usize = 256;

pub(crate) struct Domain<'a> {
    /// Domains of a lower tier are tried first.
    pub tier: u8,
    /// Empty for a job that needs no GPU.
    pub model: &'a str,
    pub region: &'a str,
    pub classes: Vec<(&'a Class, &'a ClassIndex)>,
}

/// The domains that a job may use, by tier.
pub(crate) fn domains<'a>(state: &'a State, demand: &Demand) -> Vec<Domain<'a>> {
    let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let is_open = |class: &Class| {
        demand.accepts(class) && state.barred_from(&demand.tenant, &class.region).is_none()
    };
    for (class, nodes) in state.index.classes.iter().filter(|(class, _)| is_open(class)) {
        let model = if demand.wants_gpus() { class.model.as_str() } else { "" };
        let is_preferred = demand.spot == Spot::Prefer && class.spot;
        for tier in u8::from(!is_preferred)..=1 {
            grouped
                .entry((tier, model, class.region.as_str(), &class.cluster))
                .or_default()
                .push((class, nodes));
        }
    }
    let domain = |((tier, model, region, _), classes)| Domain { tier, model, region, classes };
    grouped.into_iter().map(domain).collect()
}

impl<'a> Domain<'a> {
    /// How many nodes a job of this size takes here: those it asks for, else the fewest that
    /// could hold it. It waits for that many and is not scattered over more.
    pub(crate) fn node_count(&self, demand: &Demand, gpus: u32) -> Option<u32> {
        let count = match demand.per_node {
            _ if gpus == 0 || demand.part.is_some() => 1,
            Some(per_node) => gpus / per_node.max(1),
            None => self.fewest_nodes(gpus)?,
        };
        (count == 1 || demand.within != Within::Node).then_some(count)
    }

    pub(crate) fn line(&self) -> Line {
        (self.model.into(), self.region.into())
    }

    pub(crate) fn is_large(&self) -> bool {
        let by_size = self.classes.iter().flat_map(|(_, class)| class.by_size.values());
        by_size.map(|nodes| nodes.len()).sum::<usize>() > LARGE
    }

    pub(super) fn largest_node(&self) -> u32 {
        let largest = self.classes.iter().filter_map(|(_, class)| class.by_size.get_max());
        largest.map(|(gpus, _)| *gpus).max().unwrap_or(0)
    }

    /// Of each class, as many of the nodes that have most GPUs free.
    pub(super) fn freest(&self, each: usize) -> impl Iterator<Item = &'a NodeName> {
        self.classes.iter().flat_map(move |(_, class)| {
            class.by_free.iter().rev().flat_map(|(_, nodes)| nodes).take(each)
        })
    }

    pub(crate) fn free(&self) -> u32 {
        self.classes.iter().map(|(_, class)| class.idle()).sum()
    }

    /// Whether any card has room for a small job, and none for a whole one.
    pub(crate) fn has_shared_cards(&self) -> bool {
        self.classes.iter().any(|(_, class)| {
            class.free_milli > class.idle() * GpuAmount::WHOLE || !class.in_mig_mode.is_empty()
        })
    }

    pub(crate) fn has(&self, name: &NodeName) -> bool {
        self.classes
            .iter()
            .flat_map(|(_, class)| class.by_size.values())
            .any(|nodes| nodes.contains(name))
    }

    fn fewest_nodes(&self, gpus: u32) -> Option<u32> {
        let mut sizes: Vec<_> = self.classes.iter().flat_map(|(_, class)| &class.by_size).collect();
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
        self.classes.iter().map(move |(_, class)| class.by_free.range(gpus..).flat_map(|(_, n)| n))
    }

    /// For each class, its nodes that have at least `gpus`, the smallest first.
    pub(crate) fn with_size(
        &self,
        gpus: u32,
    ) -> impl Iterator<Item = impl Iterator<Item = &'a NodeName>> {
        self.classes.iter().map(move |(_, class)| class.by_size.range(gpus..).flat_map(|(_, n)| n))
    }
}
