//! Foretelling when a node will have room, from the time limits of the jobs on it.

use godwit_events::{JobId, Timestamp};

use crate::State;
use crate::demand::Resources;
use crate::state::{GpuSet, Job, Node};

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

impl State {
    /// Counts a node's jobs off in the order they should end, until `need` would be free.
    pub(crate) fn outlook(
        &self,
        node: &Node,
        cards: GpuSet,
        need: Resources,
        now: Timestamp,
    ) -> Outlook {
        let members = node.usage.members.iter().filter_map(|(id, rank)| {
            let (job, attempt) = (self.job(*id), self.job(*id).current()?);
            let member = attempt.member(*rank);
            let gpus = cards.among(member.seat.gpus.iter().copied().collect()).len();
            let order = (job.gone_by(now).unwrap_or(Timestamp::MAX), attempt.placed_at, *id);
            member.is_active().then(|| (order, job.demand().member(gpus)))
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|(order, _)| *order);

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
            whole.unlimited += here.unlimited;
            if here.last.is_some() && here.not_before >= whole.not_before {
                (whole.not_before, whole.last) = (here.not_before, here.last);
            }
        }
        whole
    }
}
