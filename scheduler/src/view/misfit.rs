//! Why a job could not start even on an empty cluster.

use std::collections::BTreeSet;

use godwit_events::spec::{Spot, Within};
use godwit_events::units::ByteSize;

use super::hosts::missing_host;
use super::parts::part_wanted;
use super::{counted, listed};
use crate::State;
use crate::demand::Demand;
use crate::plan::domain::domains;
use crate::plan::room::Room;
use crate::state::Class;

impl State {
    pub(crate) fn could_ever_hold(&self, demand: &Demand) -> bool {
        Room::if_empty(self).find(demand, demand.gpus.min).is_some()
    }

    /// One sentence on the first requirement that no usable node meets, if there is one.
    pub(crate) fn misfit(&self, demand: &Demand) -> Option<String> {
        if self.could_ever_hold(demand) {
            return None;
        }
        let sentence = (self.missing_class(demand))
            .or_else(|| self.terms_in_the_way(demand))
            .or_else(|| self.missing_kube_node(demand))
            .or_else(|| self.missing_profile(demand))
            .unwrap_or_else(|| self.missing_size(demand));
        let sentence = sentence + &self.cards_set_aside(demand);
        let totals = self.totals();
        Some(match totals.nodes - totals.nodes_ready {
            0 => sentence,
            1 => format!("{sentence} 1 node is not taking work."),
            away => format!("{sentence} {away} nodes are not taking work."),
        })
    }

    fn missing_class(&self, demand: &Demand) -> Option<String> {
        let mut classes: Vec<&Class> = self.index.classes.keys().collect();
        if classes.is_empty() {
            return Some("No node is ready.".into());
        }
        let regions: BTreeSet<&str> = classes.iter().map(|class| class.region.as_str()).collect();
        classes.retain(|class| demand.accepts_region(class));
        if classes.is_empty() {
            let (wanted, there) = (listed(&demand.regions), listed(regions));
            return Some(format!("No ready node is in {wanted}; the regions are {there}."));
        }
        classes.retain(|class| demand.accepts_market(class));
        if classes.is_empty() {
            let kind = if demand.spot == Spot::Only { "spot" } else { "on-demand" };
            return Some(format!("It runs only on {kind} nodes, and none is ready."));
        }
        let has_agents = classes.iter().any(|class| class.cluster.is_none());
        classes.retain(|class| demand.hosts.include(class));
        if classes.is_empty() {
            return Some(missing_host(&demand.hosts, has_agents));
        }
        if classes.iter().any(|class| demand.accepts_cards(class)) {
            return None;
        }
        classes.retain(|class| !class.model.is_empty());
        let cards: BTreeSet<_> =
            classes.iter().map(|c| format!("{} ({})", c.model, c.memory)).collect();
        Some(if cards.is_empty() {
            "No ready node has a GPU; a job that needs none says `gpus: 0`.".into()
        } else {
            format!(
                "No ready node has {}; the GPUs are {}.",
                cards_wanted(demand, 2),
                listed(cards)
            )
        })
    }

    fn missing_size(&self, demand: &Demand) -> String {
        let domains = domains(self, demand);
        let nodes = || {
            let names = domains.iter().flat_map(|d| d.with_size(0).flatten().map(|n| (d.model, n)));
            names.map(|(model, name)| (model, self.node(name)))
        };
        let cpus = nodes().map(|(_, node)| node.info.cpus).max().unwrap_or_default();
        let memory = nodes().map(|(_, node)| node.info.memory).max().unwrap_or_default();
        let largest = nodes().map(|(model, node)| node.cards(model).len()).max().unwrap_or(0);
        let on_one = match demand.within {
            Within::Node => demand.gpus.min,
            _ => demand.per_node.or(demand.per_pod).unwrap_or(0),
        };
        let room = Room::if_empty(self);
        let usable = domains.iter().map(|d| room.offers(d, demand).iter().map(|o| o.gpus).sum());
        let usable: u32 = usable.max().unwrap_or(0);

        if demand.cpus > cpus {
            format!("It needs {} CPUs on a node, and the largest has {cpus}.", demand.cpus)
        } else if demand.memory > memory {
            format!("It needs {} of memory on a node, and the largest has {memory}.", demand.memory)
        } else if demand.part.is_some() {
            let why = self
                .scattered_slots(demand)
                .unwrap_or("No GPU that takes work can give that.".into());
            format!("It needs {}. {why}", self.need(demand))
        } else if on_one > largest {
            format!(
                "It needs {} on one node, and the largest has {largest}.",
                counted(on_one, "GPU")
            )
        } else if demand.gpus.min > usable {
            format!(
                "It needs {}, and the ready nodes that suit it have at most {usable} of one \
                 model in one region.",
                counted(demand.gpus.min, "GPU")
            )
        } else {
            format!("It needs {}, and the cluster has no such place.", self.need(demand))
        }
    }

    /// Such as `16 h100 GPUs on 2 nodes in one rack, with 8 CPUs on each`.
    pub(super) fn need(&self, demand: &Demand) -> String {
        let gpus = demand.gpus.min;
        let counts = domains(self, demand).into_iter().filter_map(|d| d.node_count(demand, gpus));
        let count = counts.min().unwrap_or(1);
        let mut text = match (gpus, count) {
            (0, _) => "a node".to_owned(),
            (1, _) => match &demand.part {
                Some(part) => format!(
                    "{} {}",
                    part_wanted(part),
                    cards_wanted(&Demand { gpu_memory: ByteSize(0), ..demand.clone() }, 1)
                ),
                None => format!("1 {}", cards_wanted(demand, 1)),
            },
            _ if demand.per_pod.is_some() => format!(
                "{gpus} {} in {}",
                cards_wanted(demand, gpus),
                counted(gpus / demand.gpus.step, "pod")
            ),
            (_, 1) => format!("{gpus} {} on one node", cards_wanted(demand, gpus)),
            _ => format!("{gpus} {} on {count} nodes", cards_wanted(demand, gpus)),
        };
        if count > 1 && demand.within < Within::Region {
            text += &format!(" in one {}", demand.within);
        }
        let cpus = (demand.cpus.0 > 0).then(|| {
            format!("{} CPU{}", demand.cpus, if demand.cpus.0 == 1000 { "" } else { "s" })
        });
        let memory = (demand.memory.0 > 0).then(|| format!("{} of memory", demand.memory));
        let extras: Vec<String> = cpus.into_iter().chain(memory).collect();
        if !extras.is_empty() {
            let each = match demand.per_pod {
                Some(_) => " for each pod",
                None if count > 1 => " on each",
                None => "",
            };
            text += &format!(" with {}{each}", extras.join(" and "));
        }
        text
    }
}

fn cards_wanted(demand: &Demand, count: u32) -> String {
    let noun = if count == 1 { "GPU" } else { "GPUs" };
    let mut text = format!("{} {noun}", demand.models.join(" or ")).trim_start().to_owned();
    if demand.gpu_memory.0 > 0 {
        text += &format!(" of {} or more", demand.gpu_memory);
    }
    text
}
