//! How much of each node a job may take.
//!
//! Placing a job and explaining its wait both ask here, so the two cannot disagree.

use std::cell::RefCell;
use std::collections::BTreeMap;

use godwit_events::units::GpuAmount;
use godwit_events::{GpuIndex, Hold, HoldKind, JobId, NodeName, Timestamp};

use super::domain::{Domain, domains};
use super::lines::Line;
use super::pack::Offer;
use crate::State;
use crate::demand::{Demand, Resources};
use crate::state::{GpuSet, Job, Node};

pub(crate) struct Room<'a> {
    pub(super) state: &'a State,
    supposing: Supposing<'a>,
    pub(super) home: Vec<NodeName>,
    line: Option<&'a Line>,
}

enum Supposing<'a> {
    /// Every node is empty.
    Empty,
    /// Nothing is held for anyone, and no tenant has a limit.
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

    /// The most of this model that the tenant's terms leave for the job. `None` if it may not start.
    pub(super) fn allowance(&self, demand: &Demand, model: &str) -> Option<GpuAmount> {
        let left = match self.supposing {
            Supposing::Empty => {
                self.state.gpu_limits(&demand.tenant, model).map(|(.., limit)| limit.0).min()
            }
            Supposing::NoHolds => None,
            Supposing::Actual { job, now, .. } => match self.state.bound(job, model, Some(now)) {
                Some(bound) => Some(bound.left?),
                None => None,
            },
        };
        Some(GpuAmount(left.unwrap_or(u64::MAX)))
    }

    /// The domains in which the job may have this many GPUs.
    pub(super) fn domains_for(&self, demand: &Demand, gpus: u32) -> Vec<Domain<'a>> {
        let mut domains = self.domains(demand);
        domains.retain(|domain| {
            self.allowance(demand, domain.model) >= Some(demand.least_amount(gpus))
        });
        domains
    }

    /// The job that is to be placed, unless this is a supposition about any job.
    pub(super) fn job(&self) -> Option<&'a Job> {
        match self.supposing {
            Supposing::Actual { job, .. } => Some(job),
            _ => None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self.supposing, Supposing::Empty)
    }

    /// Every node of the domain that could take a member.
    pub(crate) fn offers(&self, domain: &Domain<'a>, demand: &Demand) -> Vec<Offer<'a>> {
        let nodes = self.candidates(domain, demand.least_on_a_node()).into_iter().flatten();
        self.offers_among(nodes, domain, demand)
    }

    pub(super) fn offers_among(
        &self,
        nodes: impl IntoIterator<Item = &'a NodeName>,
        domain: &Domain<'a>,
        demand: &Demand,
    ) -> Vec<Offer<'a>> {
        let offer = |name| self.offer(name, domain.model, demand, demand.least_on_a_node());
        nodes.into_iter().filter_map(offer).collect()
    }

    pub(super) fn candidates<'d>(
        &self,
        domain: &'d Domain<'a>,
        gpus: u32,
    ) -> Vec<Box<dyn Iterator<Item = &'a NodeName> + 'd>> {
        match self.supposing {
            Supposing::Empty => domain.with_size(gpus).map(|nodes| Box::new(nodes) as _).collect(),
            _ => domain.with_free(gpus).map(|nodes| Box::new(nodes) as _).collect(),
        }
    }

    pub(super) fn offer(
        &self,
        name: &'a NodeName,
        model: &str,
        demand: &Demand,
        least: u32,
    ) -> Option<Offer<'a>> {
        let node = self.state.node(name);
        if !demand.hosts.admit(&node.info) {
            return None;
        }
        let cards = node.cards(model);
        let room = match self.supposing {
            Supposing::Empty => node.capacity(cards),
            Supposing::NoHolds => node.free(cards),
            Supposing::Actual { now, .. } => self.spare(node, cards, now),
        };
        let offer = Offer {
            name,
            info: &node.info,
            gpus: demand.gpus_within(room),
            is_home: self.home.contains(name),
            is_anchor: self.job().is_some_and(Job::is_live) && self.home.first() == Some(name),
        };
        room.covers(demand.member(least)).then_some(offer)
    }

    /// The cards of a node that the job may take a part of, as far as CPUs, memory and holds go.
    pub(super) fn open_cards(&self, name: &'a NodeName, model: &str, demand: &Demand) -> GpuSet {
        let Some(offer) = self.offer(name, model, demand, 0) else { return GpuSet::default() };
        let node = self.state.node(name);
        let (holds, cards) = (self.binding_holds(node), node.cards(model));
        let reserved = holds.iter().filter(|(_, hold, _)| hold.kind == HoldKind::Reservation);
        let reserved = reserved.filter_map(|(_, hold, _)| Some(hold.berth.as_ref()?.gpu));
        let open = node.healthy(model).without(reserved.collect());
        // A newcomer must not keep a card from coming free for a job that waits for whole ones.
        let awaited = |kind| {
            holds.iter().any(|(_, h, _)| h.kind == kind && h.berth.is_none() && h.model == model)
        };
        let is_awaited = |gpu: &GpuIndex| {
            let mut lodgers = node.lodgers(*gpu).map(|(at, _)| at).peekable();
            match lodgers.peek() {
                None => offer.gpus == 0,
                Some(_) if offer.gpus == 0 && awaited(HoldKind::Reservation) => true,
                Some(_) => {
                    awaited(HoldKind::Destination)
                        && lodgers.all(|at| !at.is_booking && self.state.job(at.job).is_stopping())
                }
            }
        };
        open.without(cards.iter().filter(is_awaited).collect())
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
        let departures = self.state.departures(node, cards, |job, member| {
            !job.is_stopping() && member.dismissal.is_none()
        });
        let leaving = departures.into_iter().filter(|(stays, _)| !stays);
        free.least(leaving.fold(free, |sum, (_, frees)| sum + frees) - promised)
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
            Some((holder, holder.hold.as_deref()?, *gpus))
        });
        let binds = |(holder, hold, _): &(&Job, &Hold, u32)| match hold.kind {
            HoldKind::Destination => true,
            HoldKind::Reservation => !self.state.passes(job, holder) && !is_gone_in_time(holder),
        };
        holds.filter(binds).collect()
    }
}
