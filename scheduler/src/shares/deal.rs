//! Dealing GPUs out one at a time, from the top of the tree down: first to guarantees, then to
//! whichever branch would be least far ahead.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use godwit_events::tenants::Quota;
use godwit_events::units::GpuAmount;

use super::Division;
use super::weights::lead;
use crate::state::Branch;

/// A GPU that a branch already has counts for this much. Without the margin, weights that drift
/// across a rounding would have two tenants pass one GPU back and forth.
const INCUMBENCY: f64 = 0.95;

/// One tenant's part in a division, in GPUs.
pub(super) struct Claim {
    pub path: Vec<Branch>,
    /// Positions among the bids.
    pub bids: Vec<usize>,
    pub current: u32,
    pub least: u32,
    pub most: u32,
}

impl Division<'_> {
    /// The most of the supply that the branch's limits allow it, given what it has of it now.
    pub(super) fn ceiling(&self, branch: &Branch, current: u32) -> u32 {
        let limits = self.state.tenants().terms(&branch.tenant).limit.0.iter();
        let limits =
            limits.filter(|(pattern, _)| !branch.is_own && Quota::covers(pattern, self.model));
        let settled = &self.state.index.ledger.of(branch).settled;
        let left = |(pattern, limit): (&String, &GpuAmount)| {
            cards((limit.0 + GpuAmount::whole(current).0).saturating_sub(settled.matching(pattern)))
        };
        limits.map(left).min().unwrap_or(u32::MAX)
    }

    /// One part for each claim.
    pub(super) fn divide(&self, claims: &[Claim], gpus: u32) -> Vec<u32> {
        let mut parts = vec![0; claims.len()];
        let everyone = (0..claims.len()).collect();
        self.deal(&self.groups(claims, everyone, 0), gpus, &mut parts);
        parts
    }

    /// The branches at this depth that these claims lie under.
    fn groups<'c>(&self, claims: &'c [Claim], among: Vec<usize>, depth: usize) -> Vec<Group<'c>> {
        let mut members: BTreeMap<&Branch, Vec<usize>> = BTreeMap::new();
        for index in among {
            if let Some(branch) = claims[index].path.get(depth) {
                members.entry(branch).or_default().push(index);
            }
        }
        let group = |(branch, members): (&'c Branch, Vec<usize>)| {
            let (first, claim) = (members[0], &claims[members[0]]);
            let current = members.iter().map(|index| claims[*index].current).sum();
            let children = self.groups(claims, members, depth + 1);
            let (least, most) = match branch.is_own {
                true => (claim.least, claim.most),
                false => children.iter().fold((0, 0_u32), |(least, most), child| {
                    (least + child.least, most.saturating_add(child.most))
                }),
            };
            Group {
                branch,
                first,
                current,
                least,
                most: most.min(self.ceiling(branch, current)).max(least),
                children,
            }
        };
        members.into_iter().map(group).collect()
    }

    fn deal(&self, groups: &[Group], gpus: u32, parts: &mut [u32]) {
        let standing = |group: &Group| {
            let cover = self.state.cover_without(
                group.branch,
                self.model,
                GpuAmount::whole(group.current).0,
            );
            (cover.borrowed(), cover.unused(self.model), self.weights.of(group.branch))
        };
        let standings: Vec<_> = groups.iter().map(standing).collect();
        let next = |index: usize, has: u32| {
            let (group, (borrowed, unused, weight)) = (&groups[index], standings[index]);
            let beyond = GpuAmount::whole(has + 1).0.saturating_sub(unused);
            let weight = if has < group.current { weight / INCUMBENCY } else { weight };
            let cost = if beyond == 0 { 0 } else { lead(borrowed + beyond, weight) };
            (has < group.most).then_some(Reverse((
                cost,
                has >= group.current,
                has,
                group.first,
                index,
            )))
        };
        let mut dealt: Vec<u32> = groups.iter().map(|group| group.least).collect();
        let mut offers: BinaryHeap<_> =
            (0..groups.len()).filter_map(|index| next(index, dealt[index])).collect();
        for _ in dealt.iter().sum()..gpus {
            let Some(Reverse((.., index))) = offers.pop() else { break };
            dealt[index] += 1;
            offers.extend(next(index, dealt[index]));
        }
        for (group, gpus) in groups.iter().zip(dealt) {
            match group.branch.is_own {
                true => parts[group.first] = gpus,
                false => self.deal(&group.children, gpus, parts),
            }
        }
    }
}

/// The claims under one branch, added up.
struct Group<'c> {
    branch: &'c Branch,
    /// The claim with the oldest job.
    first: usize,
    current: u32,
    least: u32,
    most: u32,
    children: Vec<Group<'c>>,
}

/// Rounds up, because a job that needs part of a card bids for a whole one.
pub(super) fn cards(milli: u64) -> u32 {
    milli.div_ceil(GpuAmount::WHOLE.into()).try_into().unwrap_or(u32::MAX)
}
