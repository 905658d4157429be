//! One attempt, as the agents of all its members know it.

use godwit_events::agent::{Assignment, Load, Mark, MemberReport, PartReport, PartResult};
use godwit_events::units::ByteSize;
use godwit_events::{AttemptId, Digest, Isolation, NodeName, Part, Portion, Progress, Timestamp};

use super::Manners;
use super::process::Process;
use super::scenario::{Job, Reporting};

const EMPTY_PART: Part = Part { bytes: ByteSize(0), manifest: Digest([0; 32]) };

/// A node, and the UUID of one of its GPUs.
pub(super) type Card = (NodeName, String);

pub(super) struct Gang<'a> {
    pub attempt: AttemptId,
    pub process: Process<'a>,
    /// By rank, with none for a node that has vanished.
    pub members: Vec<Option<NodeName>>,
    /// Set for a fraction. A MIG slice feels no neighbour.
    pub card: Option<Card>,
    pub manners: Option<&'a Manners>,
    pub has_news: bool,
    isolation: Option<Isolation>,
    reporting: Reporting,
    save_requests: u32,
    saves_started: u32,
    is_uploading: bool,
    /// A report of its last step that came later than the step did would make it look slow.
    has_told_last_step: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Telling {
    Heartbeat,
    News,
    /// Between ticks. The next heartbeat tells of the exits.
    NewsButNoExits,
}

impl<'a> Gang<'a> {
    pub(super) fn new(
        assignment: &Assignment,
        job: &'a Job,
        process: Process<'a>,
        members: Vec<Option<NodeName>>,
    ) -> Self {
        let (isolation, card) = match assignment.portion {
            None => (None, None),
            Some(Portion::Mig(_)) => (Some(Isolation::Isolated), None),
            Some(Portion::Fraction { .. }) => {
                let card = (assignment.gang[0].node.clone(), assignment.gpus[0].clone());
                (Some(Isolation::Advisory), Some(card))
            }
        };
        Self {
            attempt: assignment.attempt,
            process,
            members,
            manners: job.behaviour.manners().filter(|_| card.is_some()),
            card,
            has_news: true,
            isolation,
            reporting: job.habits.reporting,
            save_requests: 0,
            saves_started: 0,
            is_uploading: false,
            has_told_last_step: false,
        }
    }

    pub(super) fn follow(&mut self, assignment: &Assignment, now: Timestamp) {
        if assignment.save_requests > self.save_requests {
            self.save_requests = assignment.save_requests;
            self.process.ask_to_save(now);
        }
        if let Some(order) = &assignment.stop {
            self.process.obey(order, now);
        }
        if let Some(upload) = &assignment.upload {
            self.process.unclaimed_save.take_if(|save| upload.entry.parse() == Ok(*save));
        }
        self.saves_started = assignment.saves_started;
        self.is_uploading = assignment.upload.is_some();
        self.process.advance(now);
        self.has_news = true;
    }

    pub(super) fn set_pace(&mut self, pace: f64, now: Timestamp) {
        self.process.set_pace(pace, now);
        // It may have been within a rounding of its last step.
        self.has_news |= self.process.advance(now) || self.process.exit().is_some();
    }

    pub(super) fn report(&mut self, telling: Telling, now: Timestamp) -> MemberReport {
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
        let load = self.manners.zip(process.working_since).map(|(manners, since)| Load {
            busy_percent: Some(manners.busy_percent),
            mean_busy_percent: Some(manners.busy_percent),
            watched: now.since(since),
            ..Load::default()
        });
        let report = MemberReport {
            attempt: self.attempt,
            started: true,
            progress: process.step(now).filter(|_| !self.has_told_last_step).and_then(progress),
            mark: process.unclaimed_save.map(mark),
            part: self.is_uploading.then_some(part),
            exit: process.exit().filter(|_| telling != Telling::NewsButNoExits).cloned(),
            isolation: self.isolation,
            load,
            stall: None,
        };
        self.has_told_last_step |= process.exit().is_some() && report.exit.is_none();
        report
    }
}
