//! Every node's agent. They read assignment sets and write reports, as real ones do, and that is
//! all that passes between the jobs and the scheduler.

use std::collections::BTreeMap;
use std::mem;

use godwit_events::agent::{Assignment, Join, Report, Stamp};
use godwit_events::units::GpuAmount;
use godwit_events::{AttemptId, Incarnation, JobId, NodeInfo, NodeName, Portion, Timestamp};
use godwit_scheduler::{Input, State};
use uuid::Uuid;

use super::gang::{Card, Gang, Telling};
use super::process::{Ledger, Process};
use super::scenario::Job;

struct Node {
    incarnation: Incarnation,
    gpus: u32,
    applied: Option<Stamp>,
}

pub(super) struct Agents<'a> {
    jobs: &'a [Job],
    /// By job, but for those that a running process has taken.
    ledgers: Vec<Ledger>,
    nodes: BTreeMap<NodeName, Node>,
    boots: u128,
    gangs: BTreeMap<JobId, Gang<'a>>,
    all_have_arrived: bool,
}

/// Jobs are submitted in order to an empty cluster, so their ids follow their places.
pub(super) fn place_of(job: JobId) -> usize {
    job.0 as usize - 1
}

impl<'a> Agents<'a> {
    pub(super) fn new(jobs: &'a [Job]) -> Self {
        let ledgers = jobs.iter().map(|_| Ledger::default()).collect();
        let (nodes, gangs) = (BTreeMap::new(), BTreeMap::new());
        Self { jobs, ledgers, nodes, boots: 0, gangs, all_have_arrived: false }
    }

    pub(super) fn boot(&mut self, name: &NodeName, info: &NodeInfo, now: Timestamp) -> Input {
        self.vanish(name, now);
        self.boots += 1;
        let id = Uuid::from_u128(self.boots);
        let incarnation = Incarnation { disk: id, boot: id };
        let gpus = info.gpus.len() as u32;
        self.nodes.insert(name.clone(), Node { incarnation, gpus, applied: None });
        let join = Join { cluster: None, incarnation, info: info.clone() };
        Input::Join { node: name.clone(), join }
    }

    pub(super) fn vanish(&mut self, name: &NodeName, now: Timestamp) {
        self.nodes.remove(name);
        for gang in self.gangs.values_mut() {
            if let Some(rank) = gang.members.iter().position(|node| node.as_ref() == Some(name)) {
                gang.members[rank] = None;
                gang.process.lose(rank, now);
            }
        }
    }

    pub(super) fn is_up(&self, name: &NodeName) -> bool {
        self.nodes.contains_key(name)
    }

    pub(super) fn names(&self) -> Vec<NodeName> {
        self.nodes.keys().cloned().collect()
    }

    pub(super) fn capacity(&self) -> u32 {
        self.nodes.values().map(|node| node.gpus).sum()
    }

    pub(super) fn gpus_in_use(&self) -> GpuAmount {
        GpuAmount(self.gangs.values().map(|gang| gang.process.gpus_in_use().0).sum())
    }

    pub(super) fn note_last_arrival(&mut self, now: Timestamp) {
        self.all_have_arrived = true;
        self.gangs.values_mut().for_each(|gang| gang.process.cap_early_steps(now));
    }

    pub(super) fn are_idle(&self) -> bool {
        self.gangs.values().all(|gang| gang.members.iter().all(Option::is_none))
    }

    pub(super) fn due(&self) -> Option<Timestamp> {
        self.gangs.values().filter_map(|gang| gang.process.due()).min()
    }

    pub(super) fn advance(&mut self, now: Timestamp) {
        for gang in self.gangs.values_mut() {
            gang.has_news |= gang.process.advance(now);
        }
    }

    /// Gives these nodes their assignment sets, if those have changed.
    pub(super) fn receive(&mut self, state: &State, names: &[NodeName], now: Timestamp) {
        for name in names {
            let Some(node) = self.nodes.get_mut(name) else { continue };
            let is_news = |(incarnation, stamp): &(Incarnation, Stamp)| {
                *incarnation == node.incarnation && node.applied != Some(*stamp)
            };
            let set =
                state.node_stamp(name).filter(is_news).and_then(|_| state.assignments(name, now));
            let Some(set) = set else { continue };
            node.applied = Some(set.stamp);
            set.assignments.iter().for_each(|assignment| self.follow(assignment, now));
        }
    }

    fn follow(&mut self, assignment: &Assignment, now: Timestamp) {
        let job = assignment.attempt.job;
        if !self.gangs.contains_key(&job) {
            let gang = self.start(assignment, now);
            let card = gang.card.clone();
            self.gangs.insert(job, gang);
            self.share(card, now);
        }
        let gang = self.gangs.get_mut(&job).expect("it was just started");
        gang.follow(assignment, now);
    }

    /// Sets the pace of each job on a card that one has just come to or left.
    fn share(&mut self, card: Option<Card>, now: Timestamp) {
        let Some(card) = card else { return };
        let there = self.gangs.values_mut().filter(|gang| gang.card.as_ref() == Some(&card));
        let mut there: Vec<_> = there.filter_map(|gang| Some((gang.manners?, gang))).collect();
        for place in 0..there.len() {
            let others = there[..place].iter().chain(&there[place + 1..]);
            let pace = there[place].0.pace(others.map(|(manners, _)| *manners));
            there[place].1.set_pace(pace, now);
        }
    }

    fn start(&mut self, assignment: &Assignment, now: Timestamp) -> Gang<'a> {
        let place = place_of(assignment.attempt.job);
        let (job, ledger) = (&self.jobs[place], mem::take(&mut self.ledgers[place]));
        let layout = assignment.gang.iter().map(|peer| peer.gpus).collect();
        let checkpoint = assignment.resume.as_ref().and_then(|resume| resume.entry.parse().ok());
        let milli = assignment.portion.as_ref().map_or(GpuAmount::WHOLE, Portion::milli);
        let mut process = Process::start(job, ledger, layout, milli, checkpoint, now);
        if self.all_have_arrived {
            process.cap_early_steps(now);
        }
        let mut members = Vec::new();
        for (rank, peer) in assignment.gang.iter().enumerate() {
            // The scheduler may not know yet that the node has vanished.
            members.push(self.is_up(&peer.node).then(|| peer.node.clone()));
            if members[rank].is_none() {
                process.lose(rank, now);
            }
        }
        Gang::new(assignment, job, process, members)
    }

    /// The attempt has left the assignment sets.
    pub(super) fn forget(&mut self, AttemptId { job, .. }: AttemptId, now: Timestamp) {
        if let Some(gang) = self.gangs.remove(&job) {
            self.ledgers[place_of(job)] = gang.process.close(now);
            self.share(gang.card, now);
        }
    }

    /// Reports on the attempts that have news or, for a heartbeat, on all.
    pub(super) fn report(&mut self, telling: Telling, now: Timestamp) -> Vec<Input> {
        let mut inputs = Vec::new();
        for gang in self.gangs.values_mut() {
            let speakers = match (mem::take(&mut gang.has_news), telling) {
                (true, _) => gang.members.len(),
                (false, Telling::Heartbeat) if gang.process.exit().is_some() => gang.members.len(),
                // Progress is all that there is to say, and one member can say it.
                (false, Telling::Heartbeat) => 1,
                (false, _) => continue,
            };
            let member = gang.report(telling, now);
            for name in gang.members.iter().take(speakers).flatten() {
                let Node { incarnation, applied: Some(applied), .. } = self.nodes[name] else {
                    continue;
                };
                let report = Report {
                    incarnation,
                    applied,
                    members: vec![member.clone()],
                    faults: Vec::new(),
                    warning: None,
                };
                inputs.push(Input::Report { node: name.clone(), report });
            }
        }
        inputs
    }

    pub(super) fn into_ledgers(mut self, now: Timestamp) -> Vec<Ledger> {
        while let Some(gang) = self.gangs.values().next() {
            self.forget(gang.attempt, now);
        }
        self.ledgers
    }
}
