//! Finding the nodes for a gang.
//!
//! Among few nodes it takes the best place. Among many it takes the first that is as compact as a
//! place can be, so that its cost does not grow with the cluster.

use std::collections::HashMap;

use godwit_events::NodeName;
use godwit_events::spec::Within;

use super::domain::Domain;
use super::pack::{Offer, Packed, pack, place_of};
use super::room::Room;
use crate::demand::Demand;
use crate::state::Job;

impl<'a> Room<'a> {
    pub(super) fn find_gang(
        &self,
        domain: &Domain<'a>,
        demand: &Demand,
        gpus: u32,
        count: u32,
    ) -> Option<Packed> {
        // A live job must keep its launcher's node, which the first place found may lack.
        let is_anchored = self.job().is_some_and(Job::is_live) && !self.home.is_empty();
        if domain.is_large() && !is_anchored {
            return self.first_compact(domain, demand, gpus, count);
        }
        pack(&self.offers(domain, demand), demand, gpus, count)
    }

    fn first_compact(
        &self,
        domain: &Domain<'a>,
        demand: &Demand,
        gpus: u32,
        count: u32,
    ) -> Option<Packed> {
        let on_the_others = (count - 1) * domain.largest_node();
        let least = demand.per_node.unwrap_or(gpus.saturating_sub(on_the_others).max(1));
        let homes = self.home.iter().filter(|name| domain.has(name));
        let homes = homes.filter_map(|name| Some(self.state.nodes.get_key_value(name)?.0));
        let is_new = |name: &&NodeName| !self.home.contains(name);
        let names =
            homes.chain(self.candidates(domain, least).into_iter().flatten().filter(is_new));
        // Whether it could ever fit does not depend on how well.
        let tightest = if self.is_empty() { demand.within } else { Within::Rack };
        let levels = [Within::Rack, Within::Zone, Within::Region];

        let (mut all, mut groups) = (Vec::new(), HashMap::<_, Vec<Offer>>::new());
        for offer in names.filter_map(|name| self.offer(name, domain.model, demand, least)) {
            all.push(offer);
            let mut levels = levels.into_iter().filter(|level| *level >= tightest);
            let group = groups.entry(levels.find_map(|level| place_of(&offer, level))).or_default();
            group.push(offer);
            // A group that fails is tried again only once it has doubled.
            let times = group.len() / count as usize;
            if group.len() % count as usize == 0
                && times.is_power_of_two()
                && let Some(packed) = pack(group, demand, gpus, count)
            {
                return Some(packed);
            }
        }
        pack(&all, demand, gpus, count)
    }
}
