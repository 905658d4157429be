//! Reserving nodes for the first job in line, so that a stream of small jobs cannot starve it.
//!
//! Each domain has its own line: a wait for one model of GPU does not hold up another.

use std::collections::BTreeSet;
use std::sync::Arc;

use godwit_events::policy::PolicyName;
use godwit_events::units::Span;
use godwit_events::{Event, Hold, HoldKind, JobId, NodeName, Timestamp};

use super::domain::{Domain, Layout};
use super::lines::Line;
use super::pack::{Offer, pack};
use super::pods::pack_pods;
use super::room::Room;
use crate::Draft;
use crate::state::Job;

/// After this a reservation is made afresh, since other nodes may by then be closer to free.
const RESERVATION_LIFE: Span = Span::from_secs(300);
const SHORTLIST: usize = 32;

/// How many of the jobs in the way have no time limit, and when the others will have gone.
type Wait = (u32, Timestamp);

impl Draft<'_> {
    /// `claimed` has the domains in which an earlier job already waits.
    pub(super) fn reserve(&mut self, job: &Job, claimed: &mut BTreeSet<Line>) {
        // The classic policies let small jobs pass, and preempt them later.
        if self.state.policy().name != PolicyName::Goodput {
            return;
        }
        if let Some(hold) = &self.state.job(job.id).hold {
            claimed.insert(self.line_of(hold));
            return;
        }
        let holders = self.state.index.reservers.iter().map(|id| self.state.job(*id));
        let ahead = holders.filter(|other| !self.state.passes(job, other));
        claimed.extend(ahead.filter_map(|other| other.reservation()).map(|it| self.line_of(it)));

        let demand = job.demand();

        // A job that waits for its tenant's limit would leave reserved GPUs idle.
        let mut open =
            Room::for_job(&self.state, job, self.now).domains_for(demand, demand.gpus.min);
        open.retain(|domain| !claimed.contains(&domain.line()));
        // Any GPU that comes free will do for this one, so nothing can slip past it, unless newcomers
        // keep the shared cards from ever coming free.
        let is_easy = demand.gpus.min <= 1 && demand.cpus.0 == 0 && demand.memory.0 == 0;
        if is_easy && demand.part.is_none() && !open.iter().any(Domain::has_shared_cards) {
            return claimed.extend(open.iter().map(Domain::line));
        }
        let holds = open.iter().filter_map(|domain| self.soonest_in(job, domain));
        let Some((_, hold)) = holds.min_by_key(|(wait, _)| *wait) else { return };

        let line = self.line_of(&hold);
        let is_overtaken = |id: &JobId| {
            self.state.job(*id).reservation().is_some_and(|other| self.line_of(other) == line)
        };
        let overtaken: Vec<_> =
            self.state.index.reservers.iter().copied().filter(is_overtaken).collect();
        overtaken.into_iter().for_each(|other| self.release_hold(other));
        self.emit(Event::HoldPlaced { job: job.id, hold });
        claimed.insert(line);
    }

    /// Between tenants, ranks shift while room is gathered. So a reservation that has run out is
    /// made afresh before anyone else can take what it had gathered.
    pub(super) fn renew_reservations(&mut self) {
        for id in std::mem::take(&mut self.just_expired) {
            let job = Arc::clone(self.state.job(id));
            if job.is_queued() && self.state.index.ledger.is_contested() {
                self.reserve(&job, &mut BTreeSet::new());
            }
        }
    }

    fn line_of(&self, hold: &Hold) -> Line {
        (hold.model.clone(), self.state.node(&hold.shares[0].node).info.region.clone())
    }

    /// Where in a domain the job could start soonest. Foretelling is costly, so of a large one only
    /// the freest nodes are compared, unless the job does not fit those.
    fn soonest_in(&self, job: &Job, domain: &Domain) -> Option<(Wait, Hold)> {
        let among = |nodes: Vec<&NodeName>| match job.demand().part {
            Some(_) => self.soonest_berth(job, domain, nodes),
            None => self.soonest(job, domain, nodes),
        };
        let count = domain.node_count(job.demand(), job.demand().gpus.min)? as usize;
        let shortlist = domain.is_large().then(|| domain.freest(SHORTLIST + 2 * count).collect());
        shortlist.and_then(among).or_else(|| among(domain.with_size(0).flatten().collect()))
    }

    fn soonest(&self, job: &Job, domain: &Domain, nodes: Vec<&NodeName>) -> Option<(Wait, Hold)> {
        let (demand, gpus) = (job.demand(), job.demand().gpus.min);
        let count = domain.node_count(demand, gpus)?;
        let wait = |offer: &Offer| {
            let node = self.state.node(offer.name);
            let need = demand.member(demand.per_node.unwrap_or(gpus).min(offer.gpus));
            let outlook = self.state.outlook(node, node.cards(domain.model), need, self.now);
            (outlook.unlimited + self.state.arrivals(node).count() as u32, outlook.not_before)
        };
        let mut offers = Room::if_empty(&self.state).offers_among(nodes, domain, demand);
        offers.sort_by_cached_key(wait);

        // More nodes never make a fit harder, so the shortest prefix that fits can be bisected.
        let fit = |length: usize| match demand.per_pod {
            Some(_) => pack_pods(offers.get(..length)?, demand, gpus),
            None => pack(offers.get(..length)?, demand, gpus, count),
        };
        let lengths: Vec<usize> = (0..=offers.len()).collect();
        let length = lengths.partition_point(|length| fit(*length).is_none());
        let layout = Layout::whole(domain.model, fit(length)?.shares);
        Some((wait(&offers[length - 1]), self.reservation(layout)))
    }

    /// The same for part of a card: the card that should be empty soonest.
    fn soonest_berth(
        &self,
        job: &Job,
        domain: &Domain,
        nodes: Vec<&NodeName>,
    ) -> Option<(Wait, Hold)> {
        let room = Room::if_empty(&self.state);
        let berths = nodes.into_iter().flat_map(|name| {
            let node = self.state.node(name);
            let rest = self.state.outlook(
                node,
                node.cards(domain.model),
                job.demand().member(0),
                self.now,
            );
            room.berths(domain, job.demand(), name).into_iter().map(move |berth| {
                let card = self.state.card_outlook(node, berth.gpu, self.now);
                (
                    (card.unlimited + rest.unlimited, card.not_before.max(rest.not_before)),
                    name,
                    berth,
                )
            })
        });
        let (wait, name, berth) = berths.min_by_key(|(wait, ..)| *wait)?;
        Some((wait, self.reservation(Layout::part(domain.model, name, berth))))
    }

    fn reservation(&self, layout: Layout) -> Hold {
        layout.held(HoldKind::Reservation, self.now + RESERVATION_LIFE)
    }
}
