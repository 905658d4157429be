//! Foretelling when a node will have room, from the time limits of the jobs on it.

use godwit_events::{GpuIndex, JobId, Timestamp};

use crate::State;
use crate::demand::Resources;
use crate::state::{GpuSet, Job, Member, Node};

/// When some capacity will be free, going by the time limits of the jobs that use it.
#[derive(Clone, Copy)]
pub(crate) struct Outlook {
    /// What will be free then.
    pub room: Resources,
    /// The latest end among the awaited jobs that have one.
    pub not_before: Timestamp,
    /// The job that ends last.
    pub last: Option<JobId>,
    /// How many of the awaited jobs have no time limit.
    pub unlimited: u32,
}

impl Outlook {
    fn await_too(&mut self, other: Self) {
        self.unlimited += other.unlimited;
        if other.last.is_some() && other.not_before >= self.not_before {
            (self.not_before, self.last) = (other.not_before, other.last);
        }
    }
}

impl State {
    /// A node's active members in this order, each with what its leaving would add to what is free.
    /// A shared card comes free with the last of its lodgers.
    pub(super) fn departures<K: Ord>(
        &self,
        node: &Node,
        cards: GpuSet,
        order: impl Fn(&Job, &Member) -> K,
    ) -> Vec<(K, Resources)> {
        let members = node.usage.members.iter().filter_map(|(id, rank)| {
            let job = self.job(*id);
            let member = job.current()?.member(*rank);
            member.is_active().then(|| (order(job, member), job, &member.seat))
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| b.0.cmp(&a.0));
        let mut unclaimed = cards.without(node.booked());
        let departures = members.into_iter().map(|(key, job, seat)| {
            let frees = unclaimed.among(seat.gpus.iter().copied().collect());
            unclaimed = unclaimed.without(frees);
            (key, Resources { gpus: frees.len(), ..job.demand().member(0) })
        });
        let mut departures: Vec<_> = departures.collect();
        departures.reverse();
        departures
    }

    /// When everything that is on a card now will have left it.
    pub(super) fn card_outlook(&self, node: &Node, gpu: GpuIndex, now: Timestamp) -> Outlook {
        let mut outlook =
            Outlook { room: Resources::default(), not_before: now, last: None, unlimited: 0 };
        for (id, rank) in &node.usage.members {
            let job = self.job(*id);
            let member = job.current().map(|attempt| attempt.member(*rank));
            if member.is_some_and(|member| member.is_active() && member.seat.gpus.contains(&gpu)) {
                let end = job.gone_by(now);
                let unlimited = u32::from(end.is_none());
                outlook.await_too(Outlook {
                    not_before: end.unwrap_or(now),
                    last: Some(*id),
                    unlimited,
                    ..outlook
                });
            }
        }
        outlook
    }

    /// Counts a node's jobs off in the order they should end, until `need` would be free.
    pub(crate) fn outlook(
        &self,
        node: &Node,
        cards: GpuSet,
        need: Resources,
        now: Timestamp,
    ) -> Outlook {
        let order = |job: &Job, member: &Member| {
            let placed_at = job.current().map(|attempt| attempt.placed_at);
            let dismissed = member.dismissal.as_ref().map(|order| order.deadline);
            (
                job.gone_by(now).into_iter().chain(dismissed).min().unwrap_or(Timestamp::MAX),
                placed_at,
                job.id,
            )
        };
        let members = self.departures(node, cards, order);
        let mut outlook =
            Outlook { room: node.free(cards), not_before: now, last: None, unlimited: 0 };
        for ((end, _, id), frees) in members {
            let missing = need - outlook.room;
            if missing.least(frees) == Resources::default() {
                continue;
            }
            outlook.room = outlook.room + frees;
            outlook.last = Some(id);
            match end {
                Timestamp::MAX => outlook.unlimited += 1,
                end => outlook.not_before = outlook.not_before.max(end),
            }
        }
        outlook
    }

    /// The jobs that are on their way to a node, and whose stay no outlook covers yet.
    pub(crate) fn arrivals<'s>(&'s self, node: &'s Node) -> impl Iterator<Item = JobId> + 's {
        node.usage.holds.keys().copied().filter(|id| self.job(*id).destination().is_some())
    }

    /// The outlook of a job's hold, over all its nodes.
    pub(crate) fn hold_outlook(&self, holder: &Job, now: Timestamp) -> Outlook {
        let mut whole =
            Outlook { room: Resources::default(), not_before: now, last: None, unlimited: 0 };
        let Some(hold) = &holder.hold else { return whole };
        for share in &hold.shares {
            let (node, need) = (self.node(&share.node), holder.demand().member(share.gpus));
            let here = self.outlook(node, node.cards(&hold.model), need, now);
            whole.room = whole.room + here.room;
            whole.await_too(here);
            if let Some(berth) = &hold.berth {
                whole.await_too(self.card_outlook(node, berth.gpu, now));
            }
        }
        whole
    }
}
