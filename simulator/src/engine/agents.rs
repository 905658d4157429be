//! Every node's agent. They read assignment sets and write reports, as real ones do, and that is
//! all that passes between the jobs and the scheduler.

use std::collections::BTreeMap;
use std::mem;

use godwit_events::agent::{
    Assignment, Join, Mark, MemberReport, PartReport, PartResult, Report, Stamp,
};
use godwit_events::units::ByteSize;
use godwit_events::{
    AttemptId, Digest, Incarnation, JobId, NodeInfo, NodeName, Part, Progress, Timestamp,
};
use godwit_scheduler::{Input, State};
use uuid::Uuid;

use super::process::{Ledger, Process};
use super::scenario::{Job, Reporting};

const EMPTY_PART: Part = Part { bytes: ByteSize(0), manifest: Digest([0; 32]) };

struct Node {
    incarnation: Incarnation,
    gpus: u32,
    applied: Option<Stamp>,
}

/// One attempt, as the agents of all its members know it.
struct Gang<'a> {
    attempt: AttemptId,
    process: Process<'a>,
    reporting: Reporting,
    /// By rank, with none for a node that has vanished.
    members: Vec<Option<NodeName>>,
    save_requests: u32,
    saves_started: u32,
    is_uploading: bool,
    has_news: bool,
    /// A report of its last step that came later than the step did would make it look slow.
    has_told_last_step: bool,
}

pub(super) struct Agents<'a> {
    jobs: &'a [Job],
    /// By job, but for those that a running process has taken.
    ledgers: Vec<Ledger>,
    nodes: BTreeMap<NodeName, Node>,
    boots: u128,
    gangs: BTreeMap<JobId, Gang<'a>>,
}

/// Jobs are submitted in order to an empty cluster, so their ids follow their places.
pub(super) fn place_of(job: JobId) -> usize {
    job.0 as usize - 1
}

impl<'a> Agents<'a> {
    pub(super) fn new(jobs: &'a [Job]) -> Self {
        let ledgers = jobs.iter().map(|_| Ledger::default()).collect();
        Self { jobs, ledgers, nodes: BTreeMap::new(), boots: 0, gangs: BTreeMap::new() }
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

    pub(super) fn gpus_in_use(&self) -> u32 {
        self.gangs.values().map(|gang| gang.process.gpus_in_use()).sum()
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
            self.gangs.insert(job, gang);
        }
        let gang = self.gangs.get_mut(&job).expect("it was just started");
        if assignment.save_requests > gang.save_requests {
            gang.save_requests = assignment.save_requests;
            gang.process.ask_to_save(now);
        }
        if let Some(order) = &assignment.stop {
            gang.process.obey(order, now);
        }
        if let Some(upload) = &assignment.upload {
            gang.process.unclaimed_save.take_if(|save| upload.entry.parse() == Ok(*save));
        }
        gang.saves_started = assignment.saves_started;
        gang.is_uploading = assignment.upload.is_some();
        gang.process.advance(now);
        gang.has_news = true;
    }

    fn start(&mut self, assignment: &Assignment, now: Timestamp) -> Gang<'a> {
        let place = place_of(assignment.attempt.job);
        let (job, ledger) = (&self.jobs[place], mem::take(&mut self.ledgers[place]));
        let layout = assignment.gang.iter().map(|peer| peer.gpus).collect();
        let checkpoint = assignment.resume.as_ref().and_then(|resume| resume.entry.parse().ok());
        let mut process = Process::start(job, ledger, layout, checkpoint, now);
        let mut members = Vec::new();
        for (rank, peer) in assignment.gang.iter().enumerate() {
            // The scheduler may not know yet that the node has vanished.
            members.push(self.is_up(&peer.node).then(|| peer.node.clone()));
            if members[rank].is_none() {
                process.lose(rank, now);
            }
        }
        Gang {
            attempt: assignment.attempt,
            process,
            reporting: job.habits.reporting,
            members,
            save_requests: 0,
            saves_started: 0,
            is_uploading: false,
            has_news: true,
            has_told_last_step: false,
        }
    }

    /// The attempt has left the assignment sets.
    pub(super) fn forget(&mut self, AttemptId { job, .. }: AttemptId, now: Timestamp) {
        if let Some(gang) = self.gangs.remove(&job) {
            self.ledgers[place_of(job)] = gang.process.close(now);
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Telling {
    Heartbeat,
    News,
    /// Between ticks. The next heartbeat tells of the exits.
    NewsButNoExits,
}

impl Gang<'_> {
    fn report(&mut self, telling: Telling, now: Timestamp) -> MemberReport {
        let Self { process, .. } = self;
        let progress = |step: f64| match self.reporting {
            Reporting::Nothing => None,
            Reporting::Steps { total } => Some(Progress { step: step as u64, total }),
        };
        let mark = |save: usize| Mark {
            entry: save.to_string(),
            step: progress(process.ledger.saves[save].step).map(|progress| progress.step),
            saves_seen: self.saves_started,
        };
        let part =
            PartReport { save: self.saves_started, result: PartResult::Uploaded(EMPTY_PART) };
        let report = MemberReport {
            attempt: self.attempt,
            started: true,
            progress: process.step(now).filter(|_| !self.has_told_last_step).and_then(progress),
            mark: process.unclaimed_save.map(mark),
            part: self.is_uploading.then_some(part),
            exit: process.exit().filter(|_| telling != Telling::NewsButNoExits).cloned(),
            isolation: None,
            load: None,
        };
        self.has_told_last_step |= process.exit().is_some() && report.exit.is_none();
        report
    }
}
