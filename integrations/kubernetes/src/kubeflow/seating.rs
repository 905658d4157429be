//! Which of a job's pods go to which nodes.
//!
//! Those with GPUs take the seats that the leader chose. The others, such as launchers and parameter
//! servers, are its companions, and go wherever there is room.

use std::collections::BTreeMap;

use super::order::Order;
use crate::cluster::{Host, Pod, Room, View};
use crate::nodes::{is_going, is_spot};

/// The pods of one job that are neither ended nor ending, against its seats.
pub(super) struct Seating<'a> {
    /// Those that are bound to a seat, and those that are bound beyond the seats.
    pub(super) seated: Vec<&'a Pod>,
    pub(super) surplus: Vec<&'a Pod>,
    /// Those that are not bound, each with the node of a seat that is free.
    pub(super) arriving: Vec<(&'a Pod, &'a str)>,
    pub(super) companions: Vec<&'a Pod>,
}

impl<'a> Seating<'a> {
    /// `pods` are in order of precedence, so it is the last workers that lose their seats.
    pub(super) fn of(order: &Order<'a>, pods: &[&'a Pod]) -> Self {
        let live = pods.iter().copied().filter(|pod| !pod.has_ended() && !pod.is_leaving());
        let (bound, unbound): (Vec<_>, Vec<_>) = live.partition(|pod| pod.node.is_some());
        let mut free: Vec<_> =
            order.seats.iter().filter_map(|(host, seats)| Some(((*host)?, *seats))).collect();
        let mut claim = |wanted: Option<&str>| {
            let suits = |(host, left): &&mut (&'a str, u32)| {
                *left > 0 && wanted.is_none_or(|it| it == *host)
            };
            free.iter_mut().find(suits).map(|(host, left)| {
                *left -= 1;
                *host
            })
        };
        let workers = bound.into_iter().filter(|pod| pod.has_devices());
        let (seated, surplus) = workers.partition(|pod| claim(pod.node.as_deref()).is_some());
        let (workers, companions): (Vec<_>, Vec<_>) =
            unbound.into_iter().filter(|pod| !pod.is_gated).partition(|pod| pod.has_devices());
        let arriving = workers.into_iter().map_while(|pod| Some((pod, claim(None)?))).collect();
        Self { seated, surplus, arriving, companions }
    }

    pub(super) fn has_unbound(&self) -> bool {
        !self.arriving.is_empty() || !self.companions.is_empty()
    }
}

/// Why a gang cannot be bound now.
pub(super) struct Obstacle {
    pub(super) why: String,
    pub(super) outlook: Outlook,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    /// Pods that are being deleted may be all that is in the way.
    Clearing,
    /// Another place, or a later try, may do.
    Blocked,
    /// The fault is the job's, and would follow it anywhere.
    Hopeless,
}

impl Outlook {
    pub(super) fn clearing_if(has_leavers: bool) -> Self {
        if has_leavers { Self::Clearing } else { Self::Blocked }
    }
}

/// A node for every pod that has none, or else for none of them. `rooms` has those of the nodes that
/// have been read afresh; any other's is taken from the view.
pub(super) fn arrange<'a>(
    seating: &Seating<'a>,
    order: &Order,
    view: &'a View,
    rooms: &BTreeMap<&'a str, Room>,
) -> Result<Vec<(&'a Pod, &'a Host)>, Obstacle> {
    let mut rooms = rooms.clone();
    let mut residents = BTreeMap::<&str, Vec<&Pod>>::new();
    for pod in view.pods.values().filter(|pod| pod.takes_room()) {
        residents.entry(pod.node.as_deref().unwrap_or_default()).or_default().push(pod);
    }
    for host in view.hosts.values() {
        let there = residents.remove(host.name.as_str()).unwrap_or_default();
        rooms.entry(&host.name).or_insert_with(|| Room::on(host, there));
    }
    let mut places = Vec::new();
    for (pod, host) in &seating.arriving {
        let refuse =
            |why: String, outlook| Obstacle { why: format!("pod {} {why}", pod.name), outlook };
        let Some((host, room)) = view.hosts.get(*host).zip(rooms.get_mut(host)) else {
            return Err(refuse(format!("was to go to {host}, which has gone"), Outlook::Blocked));
        };
        // Its template may have been edited since the job was admitted, and counted against a quota.
        let seat =
            host.devices_for(order.first().portion.as_ref(), order.workload.gpus_per_pod.max(1));
        if pod.needs.devices.iter().any(|(resource, count)| seat.get(resource) < Some(count)) {
            let why = "asks for other GPUs than its job was admitted with; make the job anew";
            return Err(refuse(why.into(), Outlook::Hopeless));
        }
        if is_going(host)
            || host.cordoned
            || !pod.needs.rules.clone().for_gpus().admit(&host.labels, &host.taints)
        {
            return Err(refuse(
                format!("may not go to {}, by its labels or taints", host.name),
                Outlook::Blocked,
            ));
        }
        if let Some(lack) = room.lack(&pod.needs) {
            return Err(refuse(
                format!("finds too little {lack} free on {}", host.name),
                Outlook::clearing_if(room.has_leavers),
            ));
        }
        room.take(&pod.needs);
        places.push((*pod, &**host));
    }
    for pod in &seating.companions {
        let suits = |host: &&Host| {
            !is_going(host) && !host.cordoned && pod.needs.rules.admit(&host.labels, &host.taints)
        };
        let suited = || view.hosts.values().map(|host| &**host).filter(suits);
        // Its loss ends the job. So it shuns spot nodes, and failing that shares the first worker's fate.
        let merit = |host: &&Host| {
            let rank = order.seats.iter().position(|(seat, _)| *seat == Some(host.name.as_str()));
            (is_spot(host), rank.unwrap_or(usize::MAX), !host.devices.is_empty())
        };
        let roomy = suited().filter(|host| rooms[host.name.as_str()].lack(&pod.needs).is_none());
        let Some(host) = roomy.min_by_key(merit) else {
            let is_clearing = |host: &Host| {
                order.seats_on(&host.name).is_some() && rooms[host.name.as_str()].has_leavers
            };
            let (lack, outlook) =
                match view.hosts.values().any(|it| pod.needs.rules.select(&it.labels)) {
                    true => (
                        "no node that suits it has room for it",
                        Outlook::clearing_if(suited().any(is_clearing)),
                    ),
                    false => ("no node has the labels that it asks for", Outlook::Hopeless),
                };
            return Err(Obstacle {
                why: format!("pod {} has no GPU, and {lack}", pod.name),
                outlook,
            });
        };
        rooms.entry(&host.name).and_modify(|room| room.take(&pod.needs));
        places.push((*pod, host));
    }
    Ok(places)
}
