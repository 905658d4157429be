//! The moves that a re-optimisation asks for. They are split into groups that share no node or limit, so
//! that one which has gone stale does not hold up the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::codec::Json;
use godwit_events::policy::PolicySettings;
use godwit_events::tenants::Tenants;
use godwit_events::{AttemptId, JobId, NodeInfo, NodeName, Seat, TenantName};

use super::Board;
use crate::State;
use crate::plan::domain::Layout;
use crate::state::Attempt;

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub(super) groups: Vec<Vec<Move>>,
    /// What it took for granted: the policy, the tenants, and the machines that jobs are to go to.
    pub(super) policy: PolicySettings,
    pub(super) tenants: Arc<Tenants>,
    pub(super) machines: BTreeMap<NodeName, Json<NodeInfo>>,
}

#[derive(Clone, Debug)]
pub(super) struct Move {
    pub job: JobId,
    /// The attempt to stop, with its nodes and its number of GPUs.
    pub from: Option<(AttemptId, Vec<NodeName>, u32)>,
    pub to: Option<Layout>,
    /// The attempt runs on, and only gains and loses members.
    pub is_live: bool,
}

impl Move {
    pub(super) fn old_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.from.iter().flat_map(|(_, nodes, _)| nodes)
    }

    pub(super) fn new_nodes(&self) -> impl Iterator<Item = &NodeName> + Clone {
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
                (Some(attempt), Some(layout)) => {
                    !layout.is_where(attempt) || has_lost_a_card(board, attempt, layout)
                }
                (attempt, to) => attempt.is_some() || to.is_some(),
            };
            let from = attempt.map(|attempt| (attempt.id, attempt.nodes(), attempt.gpus()));
            let is_live = attempt.zip(to).is_some_and(|(attempt, layout)| {
                layout.is_live_change_for(before.job(job))
                    && !has_lost_a_card(board, attempt, layout)
            });
            is_change.then(|| Move { job, from, to: to.cloned(), is_live })
        });
        let mut groups = split(before, moves.collect());
        // A policy may leave a job out for one that then lands elsewhere. Nothing is gained by that.
        groups.retain(|group| group.iter().any(|step| step.to.is_some()));
        let nodes = groups.iter().flatten().flat_map(Move::new_nodes);
        let machines = nodes.map(|name| (name.clone(), before.node(name).info.clone())).collect();
        Self {
            groups,
            policy: before.policy().clone(),
            tenants: Arc::clone(&before.tenants),
            machines,
        }
    }
}

/// Whether part of a card that the attempt has whole, on a node that it keeps, has gone to another job.
fn has_lost_a_card(board: &Board, attempt: &Attempt, layout: &Layout) -> bool {
    let is_kept = |seat: &&Seat| {
        seat.portion.is_none() && layout.shares.iter().any(|share| share.node == seat.node)
    };
    let mut seats = attempt.crew().map(|member| &member.seat).filter(is_kept);
    seats.any(|seat| {
        seat.gpus.iter().any(|gpu| board.node(&seat.node).lodgers(*gpu).next().is_some())
    })
}

/// Something of which one move may free what another needs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Node(NodeName),
    Limit(TenantName),
}

/// The groups of moves that are connected by links.
fn split(state: &State, moves: Vec<Move>) -> Vec<Vec<Move>> {
    let links = |step: &Move| -> Vec<Link> {
        let limit = state.bounded_ancestor(&state.job(step.job).tenant).cloned().map(Link::Limit);
        step.old_nodes().chain(step.new_nodes()).cloned().map(Link::Node).chain(limit).collect()
    };
    let mut touching: BTreeMap<Link, Vec<usize>> = BTreeMap::new();
    for (index, step) in moves.iter().enumerate() {
        links(step).into_iter().for_each(|link| touching.entry(link).or_default().push(index));
    }
    let count = moves.len();
    let mut moves: Vec<Option<Move>> = moves.into_iter().map(Some).collect();
    let group_of = |first: usize| {
        let (mut group, mut open) = (Vec::new(), vec![first]);
        while let Some(index) = open.pop() {
            let Some(step) = moves[index].take() else { continue };
            open.extend(links(&step).iter().filter_map(|link| touching.remove(link)).flatten());
            group.push(step);
        }
        group.sort_by_key(|step| step.job);
        group
    };
    (0..count).map(group_of).filter(|group| !group.is_empty()).collect()
}
