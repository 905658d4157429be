//! One run of a job, with a member on each of its nodes.

use std::collections::BTreeMap;

use godwit_events::units::{ByteSize, GpuAmount, Span};
use godwit_events::{
    AttemptId, AttemptOutcome, Checkpoint, CheckpointId, Exit, ExitStatus, Interruption, Isolation,
    NodeName, Part, Portion, Progress, Rank, Seat, Seq, Share, Stall, StopOrder, StopReason,
    Timestamp,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub id: AttemptId,
    /// By rank.
    pub members: Vec<Member>,
    /// Of its GPUs; empty if it has none. Its nodes may change or go.
    pub model: String,
    /// The account that its tenant's terms named when it was placed.
    pub user: Option<String>,
    /// The least among its GPUs.
    pub card_memory: ByteSize,
    /// Members may join and leave while it runs.
    pub is_live: bool,
    /// Counts the changes to its crew.
    pub generation: u32,
    /// What its GPUs have counted for, from each time at which that changed. Never empty.
    pub sizes: Vec<(Timestamp, GpuAmount)>,
    pub port: u16,
    /// It names the stores that could be reached when the attempt was placed.
    pub resume: Option<Checkpoint>,
    /// The job's newest checkpoint, if that was out of reach and `resume` is an older one.
    pub passed_over: Option<CheckpointId>,
    /// Those that the job's data could go to when it was placed.
    pub stores: Vec<String>,
    /// The running time of the job's earlier attempts.
    pub ran_before: Span,
    pub placed_at: Timestamp,
    /// When the last member started.
    pub started_at: Option<Timestamp>,
    /// Since when its node has been silent.
    pub silenced: Option<Timestamp>,
    /// When it first reported progress, which is when its restart was over.
    pub working_since: Option<Timestamp>,
    pub stop: Option<StopOrder>,
    pub stopping_since: Option<Timestamp>,
    pub ended: Option<(Timestamp, AttemptOutcome)>,
    pub progress: Option<(Timestamp, Progress)>,

    pub next_save: Option<Timestamp>,
    pub save_requests: u32,
    /// When the job was last asked to save, until a checkpoint answers that.
    pub asked_to_save: Option<Timestamp>,
    /// From the last answered request to its commit.
    pub save_took: Option<Span>,
    /// When its newest committed checkpoint was taken.
    pub saved_at: Option<Timestamp>,
    /// Whether it was seen to work its part of a card hard.
    pub is_heavy: Option<bool>,
    pub saves_started: u32,
    pub upload: Option<Upload>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub seat: Seat,
    /// Its node's address at placement. The gang's assignments must not change with the node.
    pub address: String,
    /// Of the event by which it joined a live attempt that was under way.
    pub joined_seq: Option<Seq>,
    pub started: bool,
    /// As its agent reported it, for a part of a GPU.
    pub isolation: Option<Isolation>,
    pub stall: Option<Stall>,
    pub exit: Option<Exit>,
    /// A live job carries on without it.
    pub dismissal: Option<StopOrder>,
    /// Its node is gone, perhaps after the member had exited, or it was dismissed and has exited.
    pub lost: bool,
}

/// The save numbered [`Attempt::saves_started`], while its parts come in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Upload {
    pub entry: String,
    pub step: Option<u64>,
    pub taken_at: Timestamp,
    pub store: Option<String>,
    pub parts: BTreeMap<Rank, Part>,
}

impl Member {
    /// It may have processes, and so it holds its seat.
    pub(crate) fn is_active(&self) -> bool {
        self.exit.is_none() && !self.lost
    }

    /// It exited 0 of its own accord.
    pub(crate) fn exited_well(&self) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit.status == ExitStatus::Code(0) && !exit.stopped)
    }
}

impl Attempt {
    pub(crate) fn ranks(&self) -> impl Iterator<Item = (Rank, &Member)> + Clone {
        (0..).zip(&self.members)
    }

    pub(crate) fn member(&self, rank: Rank) -> &Member {
        &self.members[rank as usize]
    }

    pub(crate) fn active_members(&self) -> usize {
        self.members.iter().filter(|member| member.is_active()).count()
    }

    /// The members that have not been dismissed.
    pub(crate) fn crew(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.dismissal.is_none())
    }

    /// The dismissed members that have yet to go.
    pub(crate) fn leavers(&self) -> impl Iterator<Item = (Rank, &Member)> {
        self.ranks().filter(|(_, member)| member.dismissal.is_some() && member.is_active())
    }

    /// The members whose parts make up a checkpoint. Any but the first may leave a live job at any time.
    pub(crate) fn uploaders(&self) -> &[Member] {
        if self.is_live { &self.members[..1] } else { &self.members }
    }

    pub(crate) fn awaits_part(&self, rank: Rank, save: u32) -> bool {
        (rank as usize) < self.uploaders().len()
            && save == self.saves_started
            && self.upload.as_ref().is_some_and(|upload| !upload.parts.contains_key(&rank))
    }

    /// Of its crew.
    pub(crate) fn gpus(&self) -> u32 {
        self.crew().map(|member| member.seat.gpus.len() as u32).sum()
    }

    /// When it was placed, or last changed size.
    pub(crate) fn sized_at(&self) -> Timestamp {
        self.sizes.last().map_or(self.placed_at, |(at, _)| *at)
    }

    pub(crate) fn portion(&self) -> Option<&Portion> {
        self.members.first()?.seat.portion.as_ref()
    }

    /// What it may use of each card.
    pub(crate) fn gpu_memory(&self) -> ByteSize {
        self.portion().map_or(self.card_memory, |portion| portion.memory_of(self.card_memory))
    }

    /// What its GPUs count for, with those of members that are still leaving.
    pub(crate) fn amount(&self) -> GpuAmount {
        let leaving: usize = self.leavers().map(|(_, member)| member.seat.gpus.len()).sum();
        let whole = GpuAmount::whole(self.gpus() + leaving as u32);
        self.portion().map_or(whole, |part| GpuAmount(part.milli().into()))
    }

    pub(super) fn note_size(&mut self, now: Timestamp) {
        if self.sizes.last().is_none_or(|(_, amount)| *amount != self.amount()) {
            self.sizes.push((now, self.amount()));
        }
    }

    /// Each size with the part of this time for which it had that size.
    pub(crate) fn spells(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> impl Iterator<Item = (Timestamp, Timestamp, GpuAmount)> {
        let ends = self.sizes.iter().skip(1).map(|(at, _)| *at).chain([Timestamp::MAX]);
        let spells = self
            .sizes
            .iter()
            .zip(ends)
            .map(move |((since, amount), end)| (from.max(*since), to.min(end), *amount));
        spells.filter(|(from, to, _)| from < to)
    }

    pub(crate) fn nodes(&self) -> Vec<NodeName> {
        self.crew().map(|member| member.seat.node.clone()).collect()
    }

    pub(crate) fn shares(&self) -> Vec<Share> {
        let share = |seat: &Seat| Share { node: seat.node.clone(), gpus: seat.gpus.len() as u32 };
        self.crew().map(|member| share(&member.seat)).collect()
    }

    pub(crate) fn outcome(&self) -> Option<&AttemptOutcome> {
        self.ended.as_ref().map(|(_, outcome)| outcome)
    }

    /// What a member's exit says was wrong with something other than the job.
    pub(crate) fn fault_of(&self, member: &Member) -> Option<Interruption> {
        match &member.exit.as_ref()?.status {
            ExitStatus::NodeFault(detail) => {
                let (node, detail) = (member.seat.node.clone(), detail.clone());
                Some(Interruption::NodeFault { node, detail })
            }
            ExitStatus::NeighbourOverran(job) => Some(Interruption::NeighbourOverran { job: *job }),
            ExitStatus::CheckpointDamaged(_) => {
                Some(Interruption::CheckpointDamaged { checkpoint: self.resume.as_ref()?.id })
            }
            _ => None,
        }
    }

    /// The member whose failure set off the others'. Its exit need not have been the first heard of.
    pub(crate) fn culprit(&self, first_heard: Rank) -> Rank {
        let is_echo = |member: &Member| Some(member.exit.as_ref()?.error.as_ref()?.is_echo);
        if is_echo(self.member(first_heard)) != Some(true) {
            return first_heard;
        }
        let with_own_error = self.ranks().find(|(_, member)| is_echo(member) == Some(false));
        let died_unasked = || {
            self.ranks().find(|(_, member)| {
                is_echo(member).is_none()
                    && !member.exited_well()
                    && member.exit.as_ref().is_some_and(|exit| !exit.stopped)
            })
        };
        with_own_error.or_else(died_unasked).map_or(first_heard, |(rank, _)| rank)
    }

    pub(crate) fn describe_failure(&self, rank: Rank) -> String {
        let Member { seat, exit, stall, .. } = self.member(rank);
        let how = match (self.stop.as_ref().map(|order| &order.reason), exit) {
            (Some(StopReason::Stalled { .. }), _) => match stall {
                Some(Stall::NoProgress) => "took no step for its stall_timeout".into(),
                _ => "neither printed nor saved for its stall_timeout".into(),
            },
            (_, exit) => exit.as_ref().map_or("failed".into(), |exit| exit.status.to_string()),
        };
        match self.members.len() {
            1 => format!("it {how} on {}", seat.node),
            _ => format!("rank {rank} on {} {how}", seat.node),
        }
    }

    /// When it was last known to run, or `now` if it still does.
    pub(crate) fn until(&self, now: Timestamp) -> Timestamp {
        self.silenced.or(self.ended.as_ref().map(|(at, _)| *at)).unwrap_or(now)
    }

    /// Its GPU-time over this span.
    pub(crate) fn gpu_time(&self, span: Span) -> Span {
        span * self.amount().0 / GpuAmount::WHOLE.into()
    }

    /// Some of its workers ran on into the next attempt, with all its work.
    pub(crate) fn was_carried_on(&self) -> bool {
        self.members
            .iter()
            .flat_map(|member| &member.exit)
            .any(|exit| exit.status == ExitStatus::CarriedOn)
    }

    /// From when until [`Self::until`] its work was lost through no doing of the job or its owner.
    pub(crate) fn discarded_from(&self) -> Option<Timestamp> {
        let is_discarded = matches!(self.outcome()?, AttemptOutcome::Interrupted(cause) if *cause != Interruption::Suspended);
        (is_discarded && !self.was_carried_on())
            .then(|| self.saved_at.unwrap_or(self.placed_at).min(self.until(Timestamp::MAX)))
    }

    pub(crate) fn running_time(&self, now: Timestamp) -> Span {
        self.started_at.map_or(Span::ZERO, |started| self.until(now).since(started))
    }
}
