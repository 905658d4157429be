//! Recording events about attempts. Those about any but a job's current attempt change nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use godwit_events::{
    AttemptId, AttemptOutcome, CheckpointId, Event, NodeName, Rank, Seat, StopManner,
};

use super::attempt::{Member, Upload};
use super::cards::{GpuSet, Lodger, Lodging};
use super::index::Change;
use super::kinds::blend;
use super::{Attempt, Job, State};

impl State {
    /// Returns the nodes whose assignment sets changed.
    pub(super) fn apply_to_attempt(&mut self, id: AttemptId, event: &Event) -> Vec<NodeName> {
        if let Event::AttemptPlaced { seats, port, resume, .. } = event {
            self.place(id, seats, *port, *resume);
            return self.assigned_nodes(id);
        }
        if self.current(id).is_none() {
            return Vec::new();
        }
        self.learn(id, event);
        self.track_leases(id, event);
        let now = self.time;
        match event {
            Event::MemberStarted { rank, isolation, .. } => {
                return self.edit_member(id, *rank, |member| {
                    (member.started, member.isolation) = (true, *isolation)
                });
            }
            Event::MemberExited { rank, exit, .. } => {
                return self.edit_member(id, *rank, |member| {
                    member.exit = Some(exit.clone());
                    // Its node may be wanted again, under another rank.
                    member.lost |= member.dismissal.is_some();
                });
            }
            Event::MemberDismissed { rank, order, .. } => {
                self.edit_member(id, *rank, |member| {
                    member.dismissal = Some(order.clone());
                    member.lost |= member.exit.is_some();
                });
                self.edit_attempt(id, |attempt| attempt.generation += 1);
                let mut nodes = self.assigned_nodes(id);
                nodes.extend(
                    self.current(id)
                        .and_then(|a| a.members.get(*rank as usize))
                        .map(|m| m.seat.node.clone()),
                );
                return nodes;
            }
            Event::MembersJoined { seats, .. } => {
                let members: Vec<Member> = seats
                    .iter()
                    .map(|seat| Member { joined_seq: Some(self.head.seq), ..self.new_member(seat) })
                    .collect();
                self.set_hold(id.job, None);
                self.mark_members(Change::Remove, id);
                self.edit_attempt(id, |attempt| {
                    attempt.members.extend(members);
                    attempt.generation += 1;
                    attempt.note_size(now);
                });
                self.mark_members(Change::Add, id);
                return self.assigned_nodes(id);
            }
            Event::MemberStalled { rank, stall, .. } => {
                return self.edit_member(id, *rank, |member| member.stall = *stall);
            }
            Event::MemberLost { rank, .. } => {
                return self.edit_member(id, *rank, |member| member.lost = true);
            }
            Event::AttemptEnded { outcome, .. } => {
                let nodes = self.assigned_nodes(id);
                self.mark_members(Change::Remove, id);
                self.edit_attempt(id, |attempt| {
                    attempt.upload = None;
                    attempt.ended = Some((now, outcome.clone()));
                });
                let job = Arc::clone(self.job(id.job));
                job.attempts.last().into_iter().for_each(|ended| self.refund(&job.tenant, ended));
                return nodes;
            }
            Event::CheckpointCommitted { checkpoint, keep, .. } => {
                self.edit_job(id.job, |job| {
                    job.abandoned_save = None;
                    job.checkpoints.push(checkpoint.clone());
                    job.keep_newest(*keep);
                });
                self.edit_attempt(id, |attempt| {
                    attempt.upload = None;
                    attempt.saved_at = Some(checkpoint.taken_at);
                    let answered = attempt.asked_to_save.take_if(|at| *at <= checkpoint.taken_at);
                    attempt.save_took = answered.map(|at| now.since(at)).or(attempt.save_took);
                });
            }
            Event::CheckpointAbandoned { reason, .. } => {
                self.edit_job(id.job, |job| job.abandoned_save = Some(reason.as_str().into()));
                self.edit_attempt(id, |attempt| attempt.upload = None);
            }
            _ => self.edit_attempt(id, |attempt| match event {
                Event::ProgressReported { progress, .. } => {
                    attempt.progress = Some((now, *progress));
                    attempt.working_since.get_or_insert(now);
                }
                Event::StopRequested { order, .. } => {
                    if attempt.stop.is_none() && order.manner == StopManner::Save {
                        attempt.asked_to_save = Some(now);
                    }
                    attempt.stop = Some(order.clone());
                    attempt.stopping_since.get_or_insert(now);
                }
                Event::AttemptSilenced { .. } => attempt.silenced = Some(now),
                Event::IntensityMeasured { heavy, .. } => attempt.is_heavy = Some(*heavy),
                Event::AttemptRecovered { .. } => attempt.silenced = None,
                Event::SaveScheduled { at, .. } => attempt.next_save = Some(*at),
                Event::SaveRequested { .. } => {
                    attempt.save_requests += 1;
                    (attempt.asked_to_save, attempt.next_save) = (Some(now), None);
                }
                Event::CheckpointStarted { save, entry, step, store, .. } => {
                    let (entry, parts) = (entry.clone(), BTreeMap::new());
                    attempt.saves_started = *save;
                    attempt.upload = Some(Upload {
                        entry,
                        step: *step,
                        taken_at: now,
                        store: store.clone(),
                        parts,
                    });
                }
                Event::PartUploaded { rank, part, .. } => {
                    if let Some(upload) = &mut attempt.upload {
                        upload.parts.insert(*rank, *part);
                    }
                }

                other => debug_assert!(false, "{other:?} has no way to be applied"),
            }),
        }
        if concerns_agents(event) { self.assigned_nodes(id) } else { Vec::new() }
    }

    /// Passes on to the job's kind what an event says of it. Call before the event is recorded.
    fn learn(&mut self, id: AttemptId, event: &Event) {
        let job = Arc::clone(self.job(id.job));
        let now = self.time;
        match event {
            Event::ProgressReported { progress, .. } => self.learn_from_progress(&job, *progress),
            Event::CheckpointCommitted { checkpoint, .. } => {
                let asked = job.current().and_then(|attempt| attempt.asked_to_save);
                if let Some(asked) = asked.filter(|asked| *asked <= checkpoint.taken_at) {
                    self.edit_kind(&job, |kind| blend(&mut kind.save, now.since(asked)));
                }
            }
            Event::IntensityMeasured { heavy, .. } => {
                self.edit_kind(&job, |kind| kind.is_heavy = Some(*heavy))
            }
            Event::AttemptEnded { outcome: AttemptOutcome::Succeeded, .. } => {
                self.edit_kind(&job, |kind| blend(&mut kind.gpu_time, job.gpu_time(now)));
            }
            _ => {}
        }
    }

    fn place(&mut self, id: AttemptId, seats: &[Seat], port: u16, resume: Option<CheckpointId>) {
        let is_due = |job: &Arc<Job>| job.current().is_none() && job.next_attempt() == id;
        if !self.jobs.get(&id.job).is_some_and(is_due) {
            return;
        }
        let now = self.time;
        let members = seats.iter().map(|seat| self.new_member(seat)).collect();
        let cards = seats.iter().flat_map(|seat| {
            let node = self.nodes.get(&seat.node);
            seat.gpus.iter().filter_map(move |gpu| node?.info.gpus.get(usize::from(*gpu)))
        });
        let least = cards.min_by_key(|gpu| gpu.memory);
        let (model, card_memory) =
            least.map(|gpu| (gpu.model.clone(), gpu.memory)).unwrap_or_default();
        let user = self.tenants.terms(&self.job(id.job).tenant).user.clone();
        let job = self.job(id.job);
        let stores = self.allowed_stores(&job.tenant, &job.spec.placement.regions);
        let passed_over =
            job.checkpoints.last().map(|newest| newest.id).filter(|id| Some(*id) != resume);
        let resume = job.checkpoints.iter().find(|kept| Some(kept.id) == resume);
        let resume = resume.map(|kept| self.within_reach(kept));
        self.set_hold(id.job, None);
        self.edit_job(id.job, |job| {
            let mut attempt = Attempt {
                id,
                members,
                model,
                user,
                card_memory,
                is_live: job.is_live(),
                generation: 0,
                sizes: Vec::new(),
                port,
                resume,
                passed_over,
                stores,
                ran_before: job.running_time(now),
                placed_at: now,
                started_at: None,
                silenced: None,
                working_since: None,
                stop: None,
                stopping_since: None,
                saved_at: None,
                ended: None,
                progress: None,
                next_save: None,
                save_requests: 0,
                asked_to_save: None,
                save_took: job.attempts.last().and_then(|last| last.save_took),
                is_heavy: None,
                saves_started: 0,
                upload: None,
            };
            attempt.note_size(now);
            job.attempts.push(Arc::new(attempt));
        });
        self.mark_members(Change::Add, id);
    }

    fn new_member(&self, seat: &Seat) -> Member {
        let address =
            self.nodes.get(&seat.node).map(|node| node.info.address.clone()).unwrap_or_default();
        Member {
            seat: seat.clone(),
            address,
            joined_seq: None,
            started: false,
            isolation: None,
            stall: None,
            exit: None,
            dismissal: None,
            lost: false,
        }
    }

    pub(crate) fn current(&self, id: AttemptId) -> Option<&Arc<Attempt>> {
        self.jobs.get(&id.job)?.current().filter(|attempt| attempt.id == id)
    }

    pub(super) fn assigned_nodes(&self, id: AttemptId) -> Vec<NodeName> {
        let members = self.current(id).into_iter().flat_map(|attempt| &attempt.members);
        members.filter(|member| !member.lost).map(|member| member.seat.node.clone()).collect()
    }

    fn edit_attempt(&mut self, id: AttemptId, edit: impl FnOnce(&mut Attempt)) {
        self.edit_job(id.job, |job| job.attempts.last_mut().map(Arc::make_mut).map_or((), edit));
    }

    fn edit_member(
        &mut self,
        id: AttemptId,
        rank: Rank,
        edit: impl Fn(&mut Member),
    ) -> Vec<NodeName> {
        let before = self.current(id).and_then(|attempt| attempt.members.get(rank as usize));
        let Some(before) = before.cloned() else { return Vec::new() };
        let mut after = before.clone();
        edit(&mut after);
        if (before.is_active(), before.lost) != (after.is_active(), after.lost) {
            self.mark_member(Change::Remove, id, rank, &before);
            self.mark_member(Change::Add, id, rank, &after);
        }
        let now = self.time;
        self.edit_attempt(id, |attempt| {
            attempt.members[rank as usize] = after;
            attempt.note_size(now);
            if attempt.members.iter().all(|member| member.started) {
                attempt.started_at.get_or_insert(now);
            }
        });
        vec![before.seat.node]
    }

    pub(super) fn mark_members(&mut self, change: Change, id: AttemptId) {
        let Some(attempt) = self.current(id).cloned() else { return };
        attempt.ranks().for_each(|(rank, member)| self.mark_member(change, id, rank, member));
    }

    /// Enters a member in its node's usage, or takes it out.
    fn mark_member(&mut self, change: Change, id: AttemptId, rank: Rank, member: &Member) {
        if member.lost {
            return;
        }
        let (job, seat) = (self.job(id.job), &member.seat);
        let takes = job.demand().member(seat.gpus.len() as u32);
        let lodger =
            seat.portion.clone().map(|portion| Lodger { tenant: job.tenant.clone(), portion });
        self.edit_node(&seat.node, |node| {
            let usage = &mut node.usage;
            change.entry(&mut usage.members, id.job, rank);
            if !member.is_active() {
                return;
            }
            let mut whole = GpuSet::default();
            match lodger.zip(seat.gpus.first()) {
                Some((lodger, &gpu)) => change.entry(
                    &mut usage.lodgers,
                    Lodging { gpu, job: id.job, is_booking: false },
                    lodger,
                ),
                None => whole = seat.gpus.iter().copied().collect(),
            }
            (usage.busy, usage.taken) = match change {
                Change::Add => (usage.busy.with(whole), usage.taken + takes),
                Change::Remove => (usage.busy.without(whole), usage.taken - takes),
            };
        });
    }
}

fn concerns_agents(event: &Event) -> bool {
    matches!(
        event,
        Event::StopRequested { .. }
            | Event::SaveRequested { .. }
            | Event::CheckpointStarted { .. }
            | Event::CheckpointCommitted { .. }
            | Event::CheckpointAbandoned { .. }
    )
}
