//! Finding a place of whole GPUs, or of none, in the room that a job has.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use godwit_events::spec::Within;
use godwit_events::units::GpuAmount;
use godwit_events::{NodeName, Share};

use super::domain::{Domain, Layout};
use super::pack::{Offer, Packed, pack, scatter};
use super::pods::{build_on, pack_pods};
use super::room::Room;
use crate::demand::Demand;
use crate::packing::{self, Ask};
use crate::state::Class;

/// The level that a place's nodes share, how many of them are new to the job, and then what the
/// placement rule makes of it, or for a gang the GPUs left over. Less is better.
type Merit = (Within, usize, i64);

impl<'a> Room<'a> {
    /// A place for the largest of the job's sizes from `floor` to `most` that has one.
    pub(crate) fn find_largest(&self, demand: &Demand, most: u32, floor: u32) -> Option<Layout> {
        if demand.part.is_some() {
            return self.find(demand, floor).filter(|_| most >= floor);
        }
        let within_reach = |domain: &Domain| {
            let allowed = self.allowance(demand, domain.model)?.0 / u64::from(GpuAmount::WHOLE);
            Some(u64::from(domain.free()).min(allowed) as u32)
        };
        let (free, step) = (
            self.domains_for(demand, floor).iter().filter_map(within_reach).max()?,
            demand.gpus.step,
        );
        let steps = most.min(free).checked_sub(floor)? / step;
        // Every size near the floor is tried, but only some of the very large ones.
        let tries = std::iter::successors(Some(steps), |steps| steps.checked_sub(1 + steps / 64));
        tries.into_iter().find_map(|steps| self.find(demand, floor + steps * step))
    }

    /// A place on the roomiest nodes, however many, for a job that does not say how it is spread.
    pub(crate) fn find_scattered(&self, demand: &Demand, gpus: u32) -> Option<Layout> {
        if demand.per_node.or(demand.per_pod).is_some()
            || demand.part.is_some()
            || demand.within != Within::Region
        {
            return None;
        }
        self.domains_for(demand, gpus).iter().find_map(|domain| {
            Some(Layout::whole(domain.model, scatter(self.offers(domain, demand), gpus)?))
        })
    }

    /// The best place for a job of this size.
    pub(crate) fn find(&self, demand: &Demand, gpus: u32) -> Option<Layout> {
        if let Some(part) = &demand.part {
            return self.find_part(demand, part);
        }
        let fits = self.domains_for(demand, gpus).into_iter().filter_map(|domain| {
            let (merit, shares) = match domain.node_count(demand, gpus)? {
                _ if demand.per_pod.is_some() => self.find_pods(&domain, demand, gpus)?,
                1 => self.find_node(&domain, demand, gpus)?,
                count => self.find_gang(&domain, demand, gpus, count).map(rated)?,
            };
            let count = shares.len();
            let fetch = self.job().map(|job| self.state.fetch_time(job, domain.region));
            let cost = (domain.tier, count, fetch, merit, shares[0].node.clone());
            Some((cost, Layout::whole(domain.model, shares)))
        });
        fits.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, layout)| layout)
    }

    fn find_pods(
        &self,
        domain: &Domain<'a>,
        demand: &Demand,
        gpus: u32,
    ) -> Option<(Merit, Vec<Share>)> {
        let offers = self.offers(domain, demand);
        let last =
            self.job().filter(|job| job.resizes_in_place()).and_then(|job| job.attempts.last());
        let mut had = last.map(|attempt| attempt.shares()).unwrap_or_default();
        had.retain(|share| self.home.contains(&share.node));
        let in_place =
            build_on(&had, &offers, demand, gpus).map(|shares| ((Within::Node, 0, 0), shares));
        in_place
            .or_else(|| self.find_node(domain, demand, gpus))
            .or_else(|| pack_pods(&offers, demand, gpus).map(rated))
    }

    fn find_node(
        &self,
        domain: &Domain<'a>,
        demand: &Demand,
        gpus: u32,
    ) -> Option<(Merit, Vec<Share>)> {
        let offer = |name| self.offer(name, domain.model, demand, gpus);
        let tightest = |offers: Vec<Offer>| pack(&offers, demand, gpus, 1).map(rated);
        let mut anywhere = self.candidates(domain, gpus).into_iter().flatten().filter_map(offer);
        if self.is_empty() {
            return tightest(anywhere.next().into_iter().collect());
        }
        // Jobs that reserve nothing at all would crowd onto one node.
        if gpus == 0 && demand.cpus.0 == 0 && demand.memory.0 == 0 {
            let crowding = |offer: &Offer| {
                let node = self.state.node(offer.name);
                let jobs_per_cpu =
                    u64::from(node.usage.taken.slots) * 1000 / node.info.cpus.0.max(1);
                (jobs_per_cpu, node.info.gpus.len() as u32 - node.in_use().len())
            };
            return tightest(anywhere.min_by_key(crowding).into_iter().collect());
        }
        let homes = self.home.iter().filter(|name| domain.has(name));
        let homes = homes.filter_map(|name| offer(self.state.nodes.get_key_value(name)?.0));
        let (anchor, homes): (Vec<_>, Vec<_>) = homes.partition(|offer| offer.is_anchor);
        tightest(anchor).or_else(|| tightest(homes)).or_else(|| {
            let milli = if gpus == 0 { 0 } else { GpuAmount::WHOLE };
            let member = demand.member(gpus);
            let ask = Ask { cpus: member.cpus, memory: member.memory, gpus, milli };
            let (cost, name, _) =
                self.best_by_rule(domain, |_| Some(ask), |name, _| offer(name))?;
            Some(((Within::Node, 1, cost), vec![Share { node: name.clone(), gpus }]))
        })
    }

    /// Offers nodes to `admit`, each with a size of hole, from the best by the placement rule down.
    /// The rule knows nothing of holds or neighbours, so `admit` has the last word.
    pub(super) fn best_by_rule<T>(
        &self,
        domain: &Domain<'a>,
        ask: impl Fn(&Class) -> Option<Ask>,
        admit: impl Fn(&'a NodeName, u32) -> Option<T>,
    ) -> Option<(i64, &'a NodeName, T)> {
        let (mut groups, mut ways) = (Vec::new(), Vec::new());
        for &(class, nodes) in &domain.classes {
            let Some(ask) = ask(class) else { continue };
            let mut rule = None;
            for ((is_spoken_for, shape), names) in &nodes.by_shape {
                for hole in shape.ways(&ask) {
                    let rule = rule.get_or_insert_with(|| packing::rule(self.state, class));
                    ways.push(Reverse((
                        // These seldom have room, and after a mass reclaim there are thousands.
                        (*is_spoken_for && self.job().is_some(), rule.cost(shape, &ask, hole)),
                        names.get_min()?,
                        hole,
                        groups.len(),
                    )));
                    groups.push(names);
                }
            }
        }
        let mut ways = BinaryHeap::from(ways);
        while let Some(Reverse((cost, name, hole, group))) = ways.pop() {
            if let Some(admitted) = admit(name, hole) {
                return Some((cost.1, name, admitted));
            }
            let next = groups[group].range(name.clone()..).nth(1);
            ways.extend(next.map(|name| Reverse((cost, name, hole, group))));
        }
        None
    }
}

fn rated(packed: Packed) -> (Merit, Vec<Share>) {
    let (level, strangers, left_over) = packed.looseness;
    ((level, strangers, left_over.into()), packed.shares)
}
