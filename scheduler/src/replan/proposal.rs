//! The moves that a re-optimisation asks for, and how the leader carries them out.
//!
//! The cluster has moved on since the snapshot. So the moves are split into groups that share no
//! node, and each group is checked against the present and then made whole or dropped whole. A
//! dropped group changes nothing: nobody is stopped for a job that can no longer start.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::{AttemptId, Interruption, JobId, NodeName, StopReason};

use super::Board;
use crate::plan::domain::Layout;
use crate::{Draft, State};

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub(super) groups: Vec<Vec<Move>>,
}

#[derive(Clone, Debug)]
pub(super) struct Move {
    pub job: JobId,
    /// The attempt to stop, with its nodes and its number of GPUs.
    pub from: Option<(AttemptId, Vec<NodeName>, u32)>,
    pub to: Option<Layout>,
}

impl Move {
    fn old_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.from.iter().flat_map(|(_, nodes, _)| nodes)
    }

    fn new_nodes(&self) -> impl Iterator<Item = &NodeName> + Clone {
        self.to.iter().flat_map(|layout| &layout.shares).map(|share| &share.node)
    }
}

impl Proposal {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub(super) fn between(before: &State, board: &Board) -> Self {
        let moves = board.moves().filter_map(|(job, to)| {
            let attempt = before.job(job).running();
            let is_change = match (attempt, to) {
                (Some(attempt), Some(layout)) => !layout.is_where(attempt),
                (attempt, to) => attempt.is_some() || to.is_some(),
            };
            let from = attempt.map(|attempt| (attempt.id, attempt.nodes(), attempt.gpus()));
            is_change.then(|| Move { job, from, to: to.cloned() })
        });
        let mut groups = split(moves.collect());
        // A policy may leave a job out for one that then lands elsewhere. Nothing is gained by that.
        groups.retain(|group| group.iter().any(|step| step.to.is_some()));
        Self { groups }
    }
}

/// The connected groups, where two moves are connected if they touch one node.
fn split(moves: Vec<Move>) -> Vec<Vec<Move>> {
    let mut touching: BTreeMap<NodeName, Vec<usize>> = BTreeMap::new();
    for (index, step) in moves.iter().enumerate() {
        for node in step.old_nodes().chain(step.new_nodes()) {
            touching.entry(node.clone()).or_default().push(index);
        }
    }
    let count = moves.len();
    let mut moves: Vec<Option<Move>> = moves.into_iter().map(Some).collect();
    let group_of = |first: usize| {
        let (mut group, mut open) = (Vec::new(), vec![first]);
        while let Some(index) = open.pop() {
            let Some(step) = moves[index].take() else { continue };
            let nodes = step.old_nodes().chain(step.new_nodes());
            open.extend(nodes.filter_map(|node| touching.remove(node)).flatten());
            group.push(step);
        }
        group.sort_by_key(|step| step.job);
        group
    };
    (0..count).map(group_of).filter(|group| !group.is_empty()).collect()
}

impl Draft<'_> {
    pub(crate) fn carry_out(&mut self, proposal: Proposal) {
        for group in proposal.groups {
            if !self.still_holds(&group) {
                continue;
            }
            for step in &group {
                if let Some((attempt, _, gpus)) = &step.from {
                    let cause = cause_of(step, *gpus, &group);
                    self.stop(*attempt, StopReason::Interrupted(cause), None);
                }
            }
            for step in group {
                if let Some(layout) = step.to {
                    self.hold_destination(step.job, layout);
                }
            }
        }
    }

    fn still_holds(&self, group: &[Move]) -> bool {
        let is_as_it_was = |step: &Move| {
            self.state.jobs.get(&step.job).is_some_and(|job| match &step.from {
                Some((id, ..)) => job.running().is_some_and(|a| a.id == *id && a.stop.is_none()),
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
        let is_stopping =
            |id: &JobId| self.state.job(*id).running().is_some_and(|a| a.stop.is_some());
        residents.filter(|id| is_stopping(id)).chain(&leaving).for_each(|id| board.vacate(*id));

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
        arrivals.into_iter().all(|(id, layout)| {
            board.vacate(id);
            board.has_room(id, &layout).then(|| board.occupy(id, layout)).is_some()
        })
    }
}

fn cause_of(step: &Move, from: u32, group: &[Move]) -> Interruption {
    match step.to.as_ref().map(Layout::gpus) {
        Some(to) if to == from => Interruption::Migrated,
        Some(to) => Interruption::Resized { from, to },
        None => {
            let takes_over =
                |other: &&Move| other.new_nodes().any(|n| step.old_nodes().any(|o| o == n));
            let heir = group.iter().filter(takes_over).min_by_key(|other| other.from.is_some());
            Interruption::Preempted { by: heir.map(|other| other.job) }
        }
    }
}
