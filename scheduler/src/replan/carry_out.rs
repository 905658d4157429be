//! The leader acts on a proposal.
//!
//! The cluster has moved on since the snapshot. So each group of moves is checked against the
//! present, and then made whole or dropped whole. A dropped group changes nothing: nobody is
//! stopped for a job that can no longer start.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::{Interruption, JobId, StopReason};

use super::proposal::Move;
use super::{Board, Proposal, is_movable};
use crate::Draft;
use crate::plan::domain::Layout;

impl Draft<'_> {
    pub(crate) fn carry_out(&mut self, proposal: Proposal) {
        let Proposal { groups, policy, tenants, machines } = proposal;
        if policy != *self.state.policy() || tenants != self.state.tenants {
            return;
        }
        for group in groups {
            let is_same = |name| self.state.nodes.get(name).map(|n| &n.info) == machines.get(name);
            if !(group.iter().flat_map(Move::new_nodes).all(is_same) && self.still_holds(&group)) {
                continue;
            }
            let mut destinations = Vec::new();
            for step in &group {
                let mut to = step.to.clone();
                if let Some((attempt, _, gpus)) = &step.from {
                    let cause = cause_of(step, *gpus, &group);
                    match to.take_if(|_| step.is_live) {
                        Some(layout) => to = self.trim_to(*attempt, layout, &cause),
                        None => self.stop(*attempt, StopReason::Interrupted(cause), None),
                    }
                }
                destinations.extend(to.map(|layout| (step.job, layout)));
            }
            destinations.into_iter().for_each(|(job, layout)| self.hold_destination(job, layout));
        }
    }

    fn still_holds(&self, group: &[Move]) -> bool {
        let is_as_it_was = |step: &Move| {
            self.state.jobs.get(&step.job).is_some_and(|job| match &step.from {
                Some((id, nodes, _)) => {
                    self.state.current(*id).is_some_and(|attempt| attempt.nodes() == *nodes)
                        && is_movable(&self.state, job, self.now)
                }
                None => job.is_queued(),
            })
        };
        if !group.iter().all(is_as_it_was) {
            return false;
        }
        let leaving: BTreeSet<JobId> = group.iter().map(|step| step.job).collect();
        let mut board = Board::new(&self.state, self.now);
        let nodes = group.iter().flat_map(Move::new_nodes).filter_map(|n| self.state.nodes.get(n));
        let residents = nodes.clone().flat_map(|node| node.usage.members.keys());
        residents.for_each(|id| board.let_leave(*id));
        leaving.iter().for_each(|id| board.vacate(*id));
        // Room that is promised to others is promised node by node, whatever becomes of the rest.
        let mut arrivals = BTreeMap::new();
        for id in nodes.flat_map(|node| node.usage.holds.keys()) {
            let Some(mut layout) = self.state.job(*id).destination().map(Layout::of) else {
                continue;
            };
            layout
                .shares
                .retain(|share| group.iter().flat_map(Move::new_nodes).any(|n| *n == share.node));
            arrivals.insert(*id, layout);
        }
        arrivals.extend(group.iter().filter_map(|step| Some((step.job, step.to.clone()?))));
        // A part of a card names its card. Whole ones are any that are left.
        let mut arrivals: Vec<_> = arrivals.into_iter().collect();
        arrivals.sort_by_key(|(_, layout)| layout.berth.is_none());
        arrivals.into_iter().all(|(id, layout)| board.arrive(id, layout))
    }
}

fn cause_of(step: &Move, from: u32, group: &[Move]) -> Interruption {
    match step.to.as_ref().map(Layout::gpus) {
        Some(to) if to == from => Interruption::Migrated,
        Some(to) => Interruption::Resized { from, to },
        None => {
            let takes_over =
                |other: &&Move| other.new_nodes().any(|n| step.old_nodes().any(|o| o == n));
            // If nobody takes its nodes, it makes way at its tenant's limit.
            let heirs = group.iter().filter(|other| other.to.is_some());
            let heir = heirs.min_by_key(|other| (!takes_over(other), other.from.is_some()));
            Interruption::Preempted { by: heir.map(|other| other.job) }
        }
    }
}
