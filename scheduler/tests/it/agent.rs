//! A model of one agent: assignment sets in, reports out. Its processes do what a script says.

use std::collections::BTreeMap;

use godwit_events::agent::{
    Assignment, AssignmentSet, GpuFault, Join, Load, Mark, MemberReport, PartReport, PartResult,
    Report, Stamp, Warning,
};
use godwit_events::spec::RunOn;
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{
    AttemptId, Digest, Exit, ExitStatus, Gpu, Isolation, JobId, Locality, NodeInfo, Part, Progress,
    Stall, Timestamp,
};

use crate::trainer::{Trainer, Trainers};
use crate::words::Words;

#[derive(Clone)]
pub(crate) struct Agent {
    pub join: Join,
    /// While this is false, nothing reaches the agent or comes from it.
    pub connected: bool,
    pub quirk: Option<Quirk>,
    pub members: BTreeMap<AttemptId, Member>,
    pub faults: Vec<GpuFault>,
    pub warning: Option<Warning>,
    pub applied: Option<Stamp>,
    /// The last report sent. Clearing it brings on a heartbeat.
    pub reported: Option<Report>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    SlowStart,
    SlowUpload,
    FailingUpload,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub assignment: Assignment,
    pub progress: Option<Progress>,
    /// The newest complete entry that it has not been asked to upload, and its step.
    pub entry: Option<(String, Option<u64>)>,
    pub exit: Option<Exit>,
    pub load: Option<Load>,
    pub stall: Option<Stall>,
    /// What its processes do unasked, if anything.
    pub trainer: Option<Trainer>,
    started: bool,
    part: Option<PartReport>,
}

impl Agent {
    pub(crate) fn new(join: Join) -> Self {
        let members = BTreeMap::new();
        Self {
            join,
            connected: true,
            quirk: None,
            members,
            faults: Vec::new(),
            warning: None,
            applied: None,
            reported: None,
        }
    }

    pub(crate) fn apply(&mut self, set: AssignmentSet) {
        let is_newer = self.applied.is_none_or(|applied| set.stamp.supersedes(&applied));
        if !is_newer || set.incarnation != self.join.incarnation {
            return;
        }
        self.applied = Some(set.stamp);
        self.faults.retain(|fault| !set.quarantined.contains(&fault.gpu));
        let mut before = std::mem::take(&mut self.members);
        for assignment in set.assignments {
            let id = assignment.attempt;
            let member =
                match before.remove(&id).filter(|member| member.assignment.rank == assignment.rank)
                {
                    Some(member) => Member { assignment, ..member },
                    None => Member::new(assignment),
                };
            self.members.insert(id, member);
        }
    }

    /// Does all that an agent does unasked: starts, uploads, and kills at a deadline.
    pub(crate) fn work(&mut self, trainers: &Trainers, now: Timestamp) {
        for member in self.members.values_mut() {
            if member.started && member.exit.is_none() && member.has_command() {
                trainers.work(member, &self.join.info, now);
            }
            member.work(self.quirk, now);
        }
    }

    /// When it next kills a process, or one finishes starting or saving.
    pub(crate) fn next_event(&self, now: Timestamp) -> Option<Timestamp> {
        let alive = self.members.values().filter(|member| member.exit.is_none());
        let kills = alive.clone().filter_map(|m| Some(m.assignment.stop.as_ref()?.deadline));
        kills.chain(alive.filter_map(|member| member.trainer.as_ref()?.next_event(now))).min()
    }

    pub(crate) fn report(&self) -> Option<Report> {
        let members = self.members.values().map(Member::report).collect();
        Some(Report {
            incarnation: self.join.incarnation,
            applied: self.applied?,
            members,
            faults: self.faults.clone(),
            warning: self.warning.clone(),
        })
    }
}

impl Member {
    fn new(assignment: Assignment) -> Self {
        Self {
            assignment,
            progress: None,
            entry: None,
            exit: None,
            load: None,
            stall: None,
            trainer: None,
            started: false,
            part: None,
        }
    }

    pub(crate) fn is_running(&self, job: JobId) -> bool {
        self.assignment.attempt.job == job && self.exit.is_none()
    }

    pub(crate) fn has_command(&self) -> bool {
        self.assignment.rank == 0 || self.assignment.spec.run_on == RunOn::All
    }

    pub(crate) fn end(&mut self, status: ExitStatus, finished: bool, tail: &str) {
        let stopped = self.assignment.stop.is_some();
        self.exit.get_or_insert(Exit { status, stopped, finished, tail: tail.into(), error: None });
    }

    fn work(&mut self, quirk: Option<Quirk>, now: Timestamp) {
        match self.assignment.stop.as_ref().map(|order| order.deadline) {
            Some(_) if !self.started || !self.has_command() => {
                self.end(ExitStatus::NotRun, false, "");
            }
            Some(deadline) if deadline <= now => self.end(ExitStatus::Signal(9), false, ""),
            _ => self.started |= self.exit.is_none() && quirk != Some(Quirk::SlowStart),
        }
        let Some(upload) = &self.assignment.upload else { return };
        self.entry.take_if(|(entry, _)| *entry == upload.entry);
        let result = match quirk {
            Some(Quirk::SlowUpload) => return,
            Some(Quirk::FailingUpload) => PartResult::Failed("the store is full".into()),
            _ => PartResult::Uploaded(Part { bytes: ByteSize(1 << 20), manifest: Digest([0; 32]) }),
        };
        self.part = Some(PartReport { save: upload.save, result });
    }

    fn report(&self) -> MemberReport {
        let saves_seen = self.assignment.saves_started;
        MemberReport {
            attempt: self.assignment.attempt,
            started: self.started,
            progress: self.progress,
            mark: self.entry.clone().map(|(entry, step)| Mark { entry, step, saves_seen }),
            part: self.part.clone(),
            exit: self.exit.clone(),
            isolation: self.assignment.portion.as_ref().map(|_| Isolation::Advisory),
            load: self.load,
            stall: self.stall,
        }
    }
}

/// A simulated machine, as a script describes it.
pub(crate) fn hardware(gpus: u16, words: &mut Words) -> NodeInfo {
    let models = words.option("model").unwrap_or("h100".to_owned());
    let island: Option<u16> = words.option("nvlink");
    let mig: Option<String> = words.option("mig");
    let gpu = |(index, model): (u16, &str)| Gpu {
        uuid: format!("GPU-{index}"),
        model: model.into(),
        memory: ByteSize(80 << 30),
        locality: Locality { nvlink: island.map(|size| index / size), ..Locality::default() },
        mig: mig.as_ref().map(|word| crate::sharing::mig(word, model)),
    };
    NodeInfo {
        address: words.option("address").unwrap_or("127.0.0.1".into()),
        region: words.option("region").unwrap_or("east".into()),
        zone: words.option("zone"),
        rack: words.option("rack"),
        spot: words.flag("spot"),
        cpus: words.option("cpus").unwrap_or(Cpus(64_000)),
        memory: words.option("memory").unwrap_or(ByteSize(512 << 30)),
        gpus: (0..gpus).zip(models.split(',').cycle()).map(gpu).collect(),
        containers: words.flag("containers"),
        kubernetes: words.option("kube").map(|cluster| crate::kubernetes::node(cluster, words)),
        simulated: true,
        version: "test".into(),
        ..NodeInfo::default()
    }
}

pub(crate) fn quirk(word: &str) -> Option<Quirk> {
    match word {
        "slow-start" => Some(Quirk::SlowStart),
        "slow-upload" => Some(Quirk::SlowUpload),
        "failing-upload" => Some(Quirk::FailingUpload),
        "none" => None,
        other => panic!("there is no quirk {other:?}"),
    }
}
