//! Finding a place for a job that needs part of a card.
//!
//! Cards that are already shared are filled first, so that whole ones stay whole.

use godwit_events::spec::GpuPart;
use godwit_events::units::GpuAmount;
use godwit_events::{Berth, GpuIndex, NodeName, Portion};

use super::berth::{Card, fraction_of};
use super::domain::{Domain, Layout};
use super::room::Room;
use crate::demand::Demand;
use crate::packing::Ask;
use crate::state::{Class, Node};

/// One search, in one domain.
struct Search<'s, 'a> {
    room: &'s Room<'a>,
    domain: &'s Domain<'a>,
    demand: &'s Demand,
    part: &'s GpuPart,
    /// Pass over fractions of cards that a heavy job is on.
    shuns_heavy: bool,
}

struct Found<'a> {
    node: &'a NodeName,
    berth: Berth,
    /// It would be the first on a card that could be had whole.
    opens_card: bool,
    cost: i64,
}

impl<'a> Room<'a> {
    pub(super) fn find_part(&self, demand: &Demand, part: &GpuPart) -> Option<Layout> {
        let is_heavy = self.job().is_some_and(|job| self.state.is_heavy(job));
        let apart = is_heavy.then(|| self.search_part(demand, part, true)).flatten();
        apart.or_else(|| self.search_part(demand, part, false))
    }

    pub(crate) fn search_part(
        &self,
        demand: &Demand,
        part: &GpuPart,
        shuns_heavy: bool,
    ) -> Option<Layout> {
        let domains = self.domains_for(demand, 1);
        let found = domains.iter().filter_map(|domain| {
            Some((domain, Search { room: self, domain, demand, part, shuns_heavy }.best()?))
        });
        let (domain, found) =
            found.min_by_key(|(domain, found)| (domain.tier, found.cost, found.node))?;
        Some(Layout::part(domain.model, found.node, found.berth))
    }

    /// Each card of a node that would hold the part, with the berth that it would give.
    pub(super) fn berths(
        &self,
        domain: &Domain<'a>,
        demand: &Demand,
        name: &'a NodeName,
    ) -> Vec<Berth> {
        let Some(part) = &demand.part else { return Vec::new() };
        let search = Search { room: self, domain, demand, part, shuns_heavy: false };
        search.on_node(name, |_, _| true).map(|found| found.berth).collect()
    }
}

impl<'a> Search<'_, 'a> {
    fn best(&self) -> Option<Found<'a>> {
        if self.room.is_empty() {
            let mut nodes = self.domain.with_size(0).flatten();
            return nodes.find_map(|name| self.on_node(name, |_, _| true).next());
        }
        match self.fraction() {
            Some(fraction) if fraction.opens_card => self.slice().or(Some(fraction)),
            fraction => fraction.or_else(|| self.slice()),
        }
    }

    fn fraction(&self) -> Option<Found<'a>> {
        let GpuPart::AtLeast { milli, memory } = *self.part else { return None };
        let ask = |class: &Class| {
            let milli = fraction_of(class.memory, milli, memory)?;
            Some(Ask { cpus: self.demand.cpus.0, memory: self.demand.memory.0, gpus: 1, milli })
        };
        let admit = |name, hole| self.on_node(name, move |node, gpu| node.hole(gpu) == hole).next();
        let (cost, _, found) = self.room.best_by_rule(self.domain, ask, admit)?;
        Some(Found { cost, ..found })
    }

    /// Only a job that names a profile has a card switched to MIG for it.
    fn slice(&self) -> Option<Found<'a>> {
        let may_switch = matches!(self.part, GpuPart::Mig(_));
        let is_cuttable = |node: &Node, gpu| may_switch || node.is_in_mig_mode(gpu);
        let on_node = |name| self.on_node(name, is_cuttable);
        let classes = self.domain.classes.iter().map(|(_, nodes)| *nodes);
        if !self.domain.is_large() {
            let nodes =
                classes.flat_map(|it| if may_switch { &it.with_mig } else { &it.in_mig_mode });
            return nodes.flat_map(on_node).min_by_key(|found| found.cost);
        }
        // Among many nodes, the first with room on a card that is cut, or else the fullest.
        let uncut = self.domain.with_free(1).flatten().take_while(|_| may_switch);
        let mut nodes = classes.flat_map(|it| &it.with_room_for_slices).chain(uncut);
        nodes.find_map(|name| on_node(name).min_by_key(|found| found.cost))
    }

    fn on_node(
        &self,
        name: &'a NodeName,
        is_wanted: impl Fn(&Node, GpuIndex) -> bool,
    ) -> impl Iterator<Item = Found<'a>> {
        let (room, node) = (self.room, self.room.state.node(name));
        let allowance = room.allowance(self.demand, self.domain.model);
        let open = room.open_cards(name, self.domain.model, self.demand);
        open.iter().filter(move |gpu| is_wanted(node, *gpu)).filter_map(move |gpu| {
            let card = match room.is_empty() {
                true => Card::empty(node, gpu),
                false => node.card(gpu, room.job().map(|job| job.id))?,
            };
            let (portion, loss) = card.portion(self.part)?;
            let is_crowded = self.shuns_heavy
                && matches!(portion, Portion::Fraction { .. })
                && node.lodgers(gpu).any(|(at, _)| room.state.is_heavy(room.state.job(at.job)));
            if is_crowded
                || allowance < Some(GpuAmount(portion.milli().into()))
                || !card.welcomes(room.state, &self.demand.tenant)
            {
                return None;
            }
            let idle = node.idle(node.cards(self.domain.model));
            let opens_card = idle.has(gpu);
            // For slices: the smallest, on a card that is cut already or else on the fullest node.
            let opening = if opens_card { idle.len() } else { 0 };
            let cost =
                i64::from((portion.milli() * GpuAmount::WHOLE + opening) * GpuAmount::WHOLE + loss);
            Some(Found { node: name, berth: Berth { gpu, portion }, opens_card, cost })
        })
    }
}
