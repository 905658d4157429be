//! One node of the fleet: what an agent would know and report, with no process behind it.

use std::time::Instant;

use godwit_events::agent::{Assignment, AssignmentSet, Load, MemberReport, Report, Stamp, Warning};
use godwit_events::units::{ByteSize, Span};
use godwit_events::{Exit, ExitStatus, Incarnation, JobId, NodeName, codec};

/// From an order to stop until the job exits.
const SAVE_TIME: Span = Span::from_secs(3);
const NOTICE: Span = Span::from_secs(120);

pub(super) struct StandIn {
    pub(super) name: NodeName,
    incarnation: Incarnation,
    /// Absent until it has joined.
    applied: Option<Stamp>,
    members: Vec<Member>,
    pub(super) noticed_at: Option<Instant>,
    /// Encoding every heartbeat anew would take the processor from the cluster under test.
    sent: Option<(Report, Vec<u8>)>,
}

struct Member {
    report: MemberReport,
    told_to_stop: Option<Instant>,
}

impl StandIn {
    pub(super) fn new(name: NodeName, incarnation: Incarnation) -> Self {
        Self { name, incarnation, applied: None, members: Vec::new(), noticed_at: None, sent: None }
    }

    /// False if the set is stale. With `are_brief`, new jobs have exited by the next report.
    pub(super) fn apply(&mut self, set: &AssignmentSet, are_brief: bool) -> bool {
        if self.applied.is_some_and(|it| it != set.stamp && !set.stamp.supersedes(&it)) {
            return false;
        }
        let mut before = std::mem::take(&mut self.members);
        let member = |assignment: &Assignment| {
            let known = before.iter().position(|it| it.report.attempt == assignment.attempt);
            let mut member =
                known.map_or_else(|| Member::new(assignment), |at| before.swap_remove(at));
            if assignment.stop.is_some() {
                member.told_to_stop.get_or_insert_with(Instant::now);
            } else if are_brief {
                member.exit();
            }
            member
        };
        (self.members, self.applied) =
            (set.assignments.iter().map(member).collect(), Some(set.stamp));
        true
    }

    /// Ends its oldest job, if any runs.
    pub(super) fn end_a_job(&mut self) -> bool {
        let running = self.members.iter_mut().filter(|member| member.is_undisturbed());
        running.min_by_key(|member| member.report.attempt.job).map(Member::exit).is_some()
    }

    pub(super) fn undisturbed(&self) -> usize {
        self.members.iter().filter(|member| member.is_undisturbed()).count()
    }

    /// When each job was told to stop, of those that were told since its notice.
    pub(super) fn told_since_notice(&self) -> impl Iterator<Item = (JobId, Instant)> {
        let told =
            self.members.iter().filter_map(|it| Some((it.report.attempt.job, it.told_to_stop?)));
        told.filter(|(_, told)| self.noticed_at.is_some_and(|noticed| *told >= noticed))
    }

    pub(super) fn encoded_report(&mut self) -> Option<Vec<u8>> {
        let report = self.report()?;
        self.sent.take_if(|(sent, _)| *sent != report);
        let encode = || {
            let bytes = codec::to_json(&report);
            (report, bytes)
        };
        Some(self.sent.get_or_insert_with(encode).1.clone())
    }

    fn report(&mut self) -> Option<Report> {
        let has_saved = |member: &&mut Member| {
            member.told_to_stop.is_some_and(|told| told.elapsed() >= SAVE_TIME.as_duration())
        };
        self.members.iter_mut().filter(has_saved).for_each(Member::exit);
        let warning = self.noticed_at.map_or(Warning::Withdrawn, |noticed| Warning::Reclaim {
            within: NOTICE - noticed.elapsed().into(),
            source: "godwit bench".into(),
        });
        Some(Report {
            incarnation: self.incarnation,
            applied: self.applied?,
            members: self.members.iter().map(|member| member.report.clone()).collect(),
            faults: Vec::new(),
            warning: Some(warning),
        })
    }
}

impl Member {
    fn new(assignment: &Assignment) -> Self {
        let (busy, memory) = (Some(90), ByteSize(60 << 30));
        let load = Load {
            busy_percent: busy,
            mean_busy_percent: busy,
            memory,
            peak_memory: memory,
            watched: Span::from_secs(60),
        };
        let report = MemberReport::new(assignment.attempt);
        Self {
            report: MemberReport { started: true, load: Some(load), ..report },
            told_to_stop: None,
        }
    }

    fn is_undisturbed(&self) -> bool {
        self.report.exit.is_none() && self.told_to_stop.is_none()
    }

    fn exit(&mut self) {
        let stopped = self.told_to_stop.is_some();
        self.report.exit.get_or_insert(Exit { stopped, ..ExitStatus::Code(0).into() });
    }
}
