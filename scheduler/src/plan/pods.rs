//! Placing a Kubeflow job, which comes in equal pods and may have several on a node.
//!
//! An elastic one keeps the pods that it has, since their workers run on through a resize.

use godwit_events::Share;
use godwit_events::spec::Within;

use super::pack::{Offer, Packed, pack, place_of, scatter};
use crate::demand::Demand;

/// On as few of these nodes as there is room for now. Unlike a job that chooses its own spread,
/// it does not wait for fewer.
pub(super) fn pack_pods(offers: &[Offer], demand: &Demand, gpus: u32) -> Option<Packed> {
    let fewest = scatter(offers.to_vec(), gpus)?.len() as u32;
    let most = (gpus / demand.gpus.step).min(offers.len() as u32);
    (fewest..=most).find_map(|count| pack(offers, demand, gpus, count))
}

/// Keeps what it can of `had`, and takes from its end first, as operators take workers.
/// `None` if it would keep nothing, or the rest has no room close enough.
pub(super) fn build_on(
    had: &[Share],
    offers: &[Offer],
    demand: &Demand,
    gpus: u32,
) -> Option<Vec<Share>> {
    let offer_for = |share: &Share| offers.iter().find(|offer| *offer.name == share.node);
    let homes: Vec<_> =
        had.iter().filter_map(|share| Some((offer_for(share)?, share.gpus))).collect();
    let mut left = gpus;
    let mut take = |most: u32| {
        let taken = most.min(left);
        left -= taken;
        taken
    };
    let kept: Vec<u32> = homes.iter().map(|(offer, had)| take(offer.gpus.min(*had))).collect();
    let topped_up = homes.iter().zip(kept).map(|((offer, _), kept)| Share {
        node: offer.name.clone(),
        gpus: kept + take(offer.gpus - kept),
    });
    let mut shares: Vec<Share> = topped_up.filter(|share| share.gpus > 0).collect();
    let (first, _) = homes.first()?;
    if left > 0 {
        let levels = [Within::Rack, Within::Zone, Within::Region].into_iter();
        let rest = levels.filter(|level| *level <= demand.within).find_map(|level| {
            let place = place_of(first, level)?;
            let is_near = |offer: &&Offer| place_of(offer, level) == Some(place);
            let is_new = |offer: &&Offer| shares.iter().all(|share| share.node != *offer.name);
            let near: Vec<Offer> = offers.iter().filter(is_near).filter(is_new).copied().collect();
            pack_pods(&near, demand, left)
        });
        shares.extend(rest?.shares);
    }
    Some(shares)
}
