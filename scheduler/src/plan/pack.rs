//! Choosing a gang's nodes: as close together as possible, and leaving large gaps whole.

use std::collections::BTreeMap;

use godwit_events::spec::Within;
use godwit_events::{NodeInfo, NodeName, Share};

use crate::demand::Demand;

/// A node that has the CPUs and memory for one member, and this many GPUs for it.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub name: &'a NodeName,
    pub info: &'a NodeInfo,
    pub gpus: u32,
    /// The job is on this node now, and would rather stay.
    pub is_home: bool,
    /// The launcher of a live job is here, and could not move without a restart.
    pub is_anchor: bool,
}

pub(crate) struct Packed {
    pub shares: Vec<Share>,
    /// The level that the nodes share, how many of them are new to the job, and the GPUs left over
    /// at that level. Less is better.
    pub looseness: (Within, usize, u32),
}

/// Spreads `gpus` over exactly `count` of the offers: in one rack if possible, else in one zone,
/// as far out as the job allows.
pub(crate) fn pack(offers: &[Offer], demand: &Demand, gpus: u32, count: u32) -> Option<Packed> {
    let levels = if count == 1 {
        &[Within::Node][..]
    } else {
        &[Within::Rack, Within::Zone, Within::Region]
    };
    levels.iter().filter(|level| **level <= demand.within).find_map(|&level| {
        let mut groups: BTreeMap<_, Vec<Offer>> = BTreeMap::new();
        for offer in offers {
            if let Some(place) = place_of(offer, level) {
                groups.entry(place).or_default().push(*offer);
            }
        }
        let packed = groups.into_values().filter_map(|group| {
            let offered: u32 = group.iter().map(|offer| offer.gpus).sum();
            let homes: Vec<_> = group.iter().filter(|o| o.is_home).map(|o| o.name).collect();
            let shares = fill(group, demand, gpus, count as usize)?;
            let strangers = shares.iter().filter(|share| !homes.contains(&&share.node)).count();
            Some(Packed { shares, looseness: (level, strangers, offered - gpus) })
        });
        packed.min_by_key(|packed| packed.looseness)
    })
}

/// Takes all it can from the roomiest node, and so on, over however many nodes that needs.
pub(crate) fn scatter(mut offers: Vec<Offer>, gpus: u32) -> Option<Vec<Share>> {
    offers.sort_by_key(|offer| (std::cmp::Reverse(offer.gpus), offer.name));
    let mut left = gpus;
    let shares = offers.iter().map_while(|offer| {
        let gpus = offer.gpus.min(left);
        left -= gpus;
        (gpus > 0).then(|| Share { node: offer.name.clone(), gpus })
    });
    let shares: Vec<Share> = shares.collect();
    (left == 0 && gpus > 0).then_some(shares)
}

/// Nothing is known to be close to a node that names no rack or zone.
pub(super) fn place_of<'a>(offer: &Offer<'a>, level: Within) -> Option<(Option<&'a str>, &'a str)> {
    let zone = offer.info.zone.as_deref();
    match level {
        Within::Node => Some((None, offer.name.as_str())),
        Within::Rack => Some((zone, offer.info.rack.as_deref()?)),
        Within::Zone => Some((None, zone?)),
        Within::Region => Some((None, "")),
    }
}

fn fill(mut offers: Vec<Offer>, demand: &Demand, gpus: u32, count: usize) -> Option<Vec<Share>> {
    let share = |offer: &Offer, gpus| Share { node: offer.name.clone(), gpus };
    offers.sort_by_key(|offer| (!offer.is_anchor, !offer.is_home, offer.gpus, offer.name));
    if let Some(per_node) = demand.per_node.filter(|_| gpus > 0) {
        let tightest = offers.iter().filter(|offer| offer.gpus >= per_node).take(count);
        let shares: Vec<Share> = tightest.map(|offer| share(offer, per_node)).collect();
        return (shares.len() == count).then_some(shares);
    }
    // All but one member take the roomiest nodes whole. The last takes the tightest that will do.
    let mut roomiest = offers.clone();
    roomiest.sort_by_key(|offer| std::cmp::Reverse(offer.gpus));
    let whole = roomiest.get(..count - 1)?;
    let rest = gpus.checked_sub(whole.iter().map(|offer| offer.gpus).sum())?;
    let is_free = |offer: &&Offer| !whole.iter().any(|taken| taken.name == offer.name);
    let last = offers.iter().filter(|offer| offer.gpus >= rest).find(is_free)?;
    Some(whole.iter().map(|offer| share(offer, offer.gpus)).chain([share(last, rest)]).collect())
}
