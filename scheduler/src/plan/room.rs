//! How much of each node a job may take.
//!
//! Placing a job and explaining its wait both ask here, so the two cannot disagree.

use std::cell::RefCell;
use std::collections::BTreeMap;

use godwit_events::spec::Within;
use godwit_events::{Hold, HoldKind, JobId, NodeName, Timestamp};

use super::domain::{Domain, Layout, domains};
use super::lines::Line;
use super::pack::{Offer, pack, scatter};
use crate::State;
use crate::demand::{Demand, Resources};
use crate::state::{GpuSet, Job, Node};

pub(crate) struct Room<'a> {
    state: &'a State,
    supposing: Supposing<'a>,
    home: Vec<NodeName>,
    line: Option<&'a Line>,
}

enum Supposing<'a> {
    /// Every node is empty.
    Empty,
    /// Nothing is held for anyone.
    NoHolds,
    /// Things are as they are, for this job. The map caches when each hold comes due.
    Actual { job: &'a Job, now: Timestamp, windows: RefCell<BTreeMap<JobId, Timestamp>> },
}

impl<'a> Room<'a> {
    pub(crate) fn for_job(state: &'a State, job: &'a Job, now: Timestamp) -> Self {
        Self::new(state, Supposing::Actual { job, now, windows: RefCell::default() })
    }

    pub(crate) fn ignoring_holds(state: &'a State) -> Self {
        Self::new(state, Supposing::NoHolds)
    }

    pub(crate) fn if_empty(state: &'a State) -> Self {
        Self::new(state, Supposing::Empty)
    }

    fn new(state: &'a State, supposing: Supposing<'a>) -> Self {
        Self { state, supposing, home: Vec::new(), line: None }
    }

    /// Among equally compact places, choose the one with most of these nodes.
    pub(crate) fn preferring(self, home: Vec<NodeName>) -> Self {
        Self { home, ..self }
    }

    pub(crate) fn within(self, line: Option<&'a Line>) -> Self {
        Self { line, ..self }
    }

    fn domains(&self, demand: &Demand) -> Vec<Domain<'a>> {
        let mut domains = domains(self.state, demand);
        domains.retain(|d| {
            self.line.is_none_or(|(model, region)| d.model == model && d.region == region)
        });
        domains
    }

    /// A place for the largest of the job's sizes from `floor` to `most` that has one.
    pub(crate) fn find_largest(&self, demand: &Demand, most: u32, floor: u32) -> Option<Layout> {
        let (free, step) = (self.domains(demand).iter().map(Domain::free).max()?, demand.gpus.step);
        let steps = most.min(free).checked_sub(floor)? / step;
        // Every size near the floor is tried, but only some of the very large ones.
        let tries = std::iter::successors(Some(steps), |steps| steps.checked_sub(1 + steps / 64));
        tries.into_iter().find_map(|steps| self.find(demand, floor + steps * step))
    }

    /// A place on the roomiest nodes, however many, for a job that does not say how it is spread.
    pub(crate) fn find_scattered(&self, demand: &Demand, gpus: u32) -> Option<Layout> {
        if demand.per_node.is_some() || demand.within != Within::Region {
            return None;
        }
        self.domains(demand).iter().find_map(|domain| {
            Some(Layout {
                model: domain.model.into(),
                shares: scatter(self.offers(domain, demand), gpus)?,
            })
        })
    }

    /// The tightest place for a job of this size.
    pub(crate) fn find(&self, demand: &Demand, gpus: u32) -> Option<Layout> {
        let fits = self.domains(demand).into_iter().filter_map(|domain| {
            let count = domain.node_count(demand, gpus)?;
            let offers = match count {
                1 => self.best_offers(&domain, demand, gpus),
                _ => self.offers(&domain, demand),
            };
            let packed = pack(&offers, demand, gpus, count)?;
            let layout = Layout { model: domain.model.into(), shares: packed.shares };
            Some(((domain.tier, count, packed.looseness), layout))
        });
        fits.min_by_key(|(cost, _)| *cost).map(|(_, layout)| layout)
    }

    /// Every node of the domain that could take a member.
    pub(crate) fn offers(&self, domain: &Domain<'a>, demand: &Demand) -> Vec<Offer<'a>> {
        let least = demand.per_node.unwrap_or(1).min(demand.gpus.max);
        let offer = |name| self.offer(name, domain.model, demand, least);
        self.candidates(domain, least).into_iter().flatten().filter_map(offer).collect()
    }

    /// For a job of one node, the index has each class's tightest fit first.
    fn best_offers(&self, domain: &Domain<'a>, demand: &Demand, gpus: u32) -> Vec<Offer<'a>> {
        let offer = |name| self.offer(name, domain.model, demand, gpus);
        let classes = self.candidates(domain, gpus).into_iter();
        if gpus > 0 || matches!(self.supposing, Supposing::Empty) {
            let homes = self.home.iter().filter(|name| domain.has(name));
            let homes = homes.filter_map(|name| offer(self.state.nodes.get_key_value(name)?.0));
            let tightest = classes.filter_map(|nodes| nodes.filter_map(offer).find(|o| !o.is_home));
            return tightest.chain(homes).collect();
        }
        // Jobs that need no GPU may reserve nothing at all, and would crowd onto one node.
        let crowding = |offer: &Offer| {
            let node = self.state.node(offer.name);
            let jobs_per_cpu = u64::from(node.usage.taken.slots) * 1000 / node.info.cpus.0.max(1);
            (jobs_per_cpu, node.info.gpus.len() as u32 - node.usage.busy.len())
        };
        classes.flatten().filter_map(offer).min_by_key(crowding).into_iter().collect()
    }

    fn candidates<'d>(
        &self,
        domain: &'d Domain<'a>,
        gpus: u32,
    ) -> Vec<Box<dyn Iterator<Item = &'a NodeName> + 'd>> {
        match self.supposing {
            Supposing::Empty => domain.with_size(gpus).map(|nodes| Box::new(nodes) as _).collect(),
            _ => domain.with_free(gpus).map(|nodes| Box::new(nodes) as _).collect(),
        }
    }

    fn offer(
        &self,
        name: &'a NodeName,
        model: &str,
        demand: &Demand,
        least: u32,
    ) -> Option<Offer<'a>> {
        let node = self.state.node(name);
        let cards = node.cards(model);
        let room = match self.supposing {
            Supposing::Empty => node.capacity(cards),
            Supposing::NoHolds => node.free(cards),
            Supposing::Actual { now, .. } => self.spare(node, cards, now),
        };
        let offer =
            Offer { name, info: &node.info, gpus: room.gpus, is_home: self.home.contains(name) };
        room.covers(demand.member(least)).then_some(offer)
    }

    /// What is free now, and will not be missed when the node's holds come due.
    fn spare(&self, node: &Node, cards: GpuSet, now: Timestamp) -> Resources {
        let holds = self.binding_holds(node);
        let mut spare = self.beside_destinations(node, cards, &holds);
        if holds.iter().all(|(_, hold, _)| hold.kind == HoldKind::Destination) {
            return spare;
        }
        let mut held: BTreeMap<&str, Resources> = BTreeMap::new();
        for (holder, hold, gpus) in holds {
            let total = held.entry(&hold.model).or_default();
            *total = *total + holder.demand().member(gpus);
        }
        for (model, need) in held {
            let held_cards = node.cards(model);
            let mut surplus = self.state.outlook(node, held_cards, need, now).room - need;
            if held_cards != cards {
                surplus.gpus = spare.gpus;
            }
            spare = spare.least(surplus);
        }
        spare
    }

    /// A destination is a promise, so it counts only on what is free or is being given up.
    fn beside_destinations(
        &self,
        node: &Node,
        cards: GpuSet,
        holds: &[(&Job, &Hold, u32)],
    ) -> Resources {
        let free = node.free(cards);
        let arrivals = holds.iter().filter(|(_, hold, _)| hold.kind == HoldKind::Destination);
        let promised = arrivals.fold(Resources::default(), |sum, (holder, hold, gpus)| {
            sum + holder.demand().member(if node.cards(&hold.model) == cards { *gpus } else { 0 })
        });
        if free.covers(promised) {
            return free - promised;
        }
        let leaving = node.usage.members.iter().filter_map(|(id, rank)| {
            let job = self.state.job(*id);
            let member = job.current().filter(|attempt| attempt.stop.is_some())?.member(*rank);
            let gpus = cards.among(member.seat.gpus.iter().copied().collect()).len();
            member.is_active().then(|| job.demand().member(gpus))
        });
        free.least(leaving.fold(free, |sum, frees| sum + frees) - promised)
    }

    /// The holds on a node that this job must respect, each with its holder and its GPUs there.
    pub(crate) fn binding_holds(&self, node: &Node) -> Vec<(&'a Job, &'a Hold, u32)> {
        let Supposing::Actual { job, now, windows } = &self.supposing else { return Vec::new() };
        let is_gone_in_time = |holder: &Job| {
            job.gone_by(*now).is_some_and(|gone| {
                let window = || self.state.hold_outlook(holder, *now).not_before;
                gone <= *windows.borrow_mut().entry(holder.id).or_insert_with(window)
            })
        };
        let holds = node.usage.holds.iter().filter(|(holder, _)| **holder != job.id);
        let holds = holds.filter_map(|(holder, gpus)| {
            let holder = &**self.state.job(*holder);
            Some((holder, holder.hold.as_ref()?, *gpus))
        });
        let binds = |(holder, hold, _): &(&Job, &Hold, u32)| match hold.kind {
            HoldKind::Destination => true,
            HoldKind::Reservation => holder.turn() < job.turn() && !is_gone_in_time(holder),
        };
        holds.filter(binds).collect()
    }
}
