//! What a run found.

mod junit;

use std::collections::BTreeSet;
use std::fmt;

use godwit_events::units::Span;
use godwit_events::{AttemptOutcome, Event, Interruption, Timestamp};
use serde::{Serialize, Serializer};

pub use self::junit::junit_of_failure;
use crate::records::Records;
use crate::scenario::Fault;
use crate::{Scenario, Violation, check};

/// A job writes to its record more often than this.
const STILL_THERE: Span = Span::from_secs(1);

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub scenario: String,
    pub seed: u64,
    pub verdict: Verdict,
    pub violations: Vec<Violation>,
    /// What `godwit verify` found wrong, or could not look at.
    pub audit: Vec<String>,
    /// Processes that ended although no fault ended them, with the ends of their logs.
    pub deaths: Vec<String>,
    pub faults: Vec<Blow>,
    /// How many of them had to bite.
    pub min_faults: u64,
    pub jobs: usize,
    pub attempts: usize,
    /// Attempts that started from a checkpoint.
    pub resumes: usize,
    /// The median time to a submission's acknowledgement, before any fault.
    #[serde(rename = "commit_s", serialize_with = "seconds")]
    pub commit: Span,
    /// From the end of the faults until the last job had finished.
    #[serde(rename = "settled_s", serialize_with = "seconds")]
    pub settled: Span,
    #[serde(rename = "took_s", serialize_with = "seconds")]
    pub took: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    /// No promise was broken, but too few faults bit.
    Incomplete,
    Failed,
}

/// One fault as it was dealt.
#[derive(Clone, Debug, Serialize)]
pub struct Blow {
    /// As a scenario file spells it.
    pub fault: &'static str,
    /// With its details, such as a partition's direction.
    pub title: String,
    pub targets: Vec<String>,
    pub at: Timestamp,
    #[serde(rename = "for_s", serialize_with = "seconds")]
    pub lasting: Span,
    pub bit: bool,
    /// What shows that it bit, or why it did not.
    pub proof: String,
    /// From its start until a new submission was acknowledged.
    #[serde(rename = "commit_s", serialize_with = "seconds")]
    pub commit: Option<Span>,
    pub new_leader: Option<String>,
    /// Jobs that were on its targets, and that needed another attempt.
    pub jobs_moved: usize,
    /// From its start until the last of those ran again.
    #[serde(rename = "rerun_s", serialize_with = "seconds")]
    pub rerun: Option<Span>,
}

fn seconds<S: Serializer>(
    span: &(impl Copy + Into<Option<Span>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let span: Option<Span> = (*span).into();
    span.map(|span| span.0 as f64 / 1000.0).serialize(serializer)
}

impl Report {
    pub(crate) fn judge(
        scenario: &Scenario,
        seed: u64,
        mut faults: Vec<Blow>,
        records: &Records,
    ) -> Self {
        faults.sort_by_key(|blow| blow.at);
        follow_jobs(&mut faults, records);
        let is_placement = |event: &&Event| matches!(event, Event::AttemptPlaced { .. });
        let resumed = records.executions.iter().filter(|run| run.resumed.is_some());
        Self {
            scenario: scenario.name.clone(),
            seed,
            verdict: Verdict::Incomplete,
            violations: check(records),
            audit: Vec::new(),
            deaths: Vec::new(),
            min_faults: scenario.random.map_or(faults.len() as u64, |random| random.min_faults),
            faults,
            jobs: records.submissions.len(),
            attempts: records.events.iter().filter(is_placement).count(),
            resumes: resumed.map(|run| run.attempt).collect::<BTreeSet<_>>().len(),
            commit: Span::ZERO,
            settled: Span::ZERO,
            took: Span::ZERO,
        }
    }

    pub(crate) fn concluded(self) -> Self {
        let is_sound =
            self.violations.is_empty() && self.audit.is_empty() && self.deaths.is_empty();
        let verdict = match is_sound {
            false => Verdict::Failed,
            true if self.bites() < self.min_faults => Verdict::Incomplete,
            true => Verdict::Passed,
        };
        Self { verdict, ..self }
    }

    pub fn bites(&self) -> u64 {
        self.faults.iter().filter(|blow| blow.bit).count() as u64
    }

    /// Each thing that was checked, with the evidence against it.
    pub fn checks(&self) -> Vec<(String, Vec<String>)> {
        let against = |rule| self.violations.iter().filter(move |it| it.rule == rule);
        let rules = (crate::Rule::ALL.into_iter())
            .map(|rule| (rule.to_string(), against(rule).map(|it| it.evidence.clone()).collect()));
        let others = [
            ("the cluster's own audit is clean".to_owned(), self.audit.clone()),
            ("no process ends by itself".to_owned(), self.deaths.clone()),
        ];
        rules.chain(others).collect()
    }
}

impl Blow {
    pub(crate) fn new(fault: &Fault, at: Timestamp) -> Self {
        Self {
            fault: fault.kind.word(),
            title: fault.kind.to_string(),
            targets: Vec::new(),
            at,
            lasting: fault.lasting,
            bit: false,
            proof: String::new(),
            commit: None,
            new_leader: None,
            jobs_moved: 0,
            rerun: None,
        }
    }

    /// Such as `kill of coordinator-1 for 5s`.
    pub fn heading(&self) -> String {
        let targets = match self.targets.len() {
            0 => String::new(),
            1..=4 => format!(" of {}", self.targets.join(", ")),
            many => format!(" of {many} processes"),
        };
        format!("{}{targets} for {}", self.title, self.lasting)
    }
}

/// Lays each attempt that a node's trouble ended at the door of the last fault that struck it.
fn follow_jobs(blows: &mut [Blow], Records { events, executions, .. }: &Records) {
    use Interruption::{GpuFault, NodeFault, NodeLost, Notice};
    for event in events {
        let Event::AttemptEnded { attempt, outcome: AttemptOutcome::Interrupted(cause) } = event
        else {
            continue;
        };
        let (Notice { node } | NodeLost { node } | NodeFault { node, .. } | GpuFault { node, .. }) =
            cause
        else {
            continue;
        };
        let runs = || executions.iter().filter(|run| run.attempt.job == attempt.job);
        let last_alive =
            runs().filter(|run| run.attempt == *attempt).map(|run| run.last_alive).max();
        let rerun = runs().filter(|run| run.attempt > *attempt).map(|run| run.started).min();
        let Some((last_alive, rerun)) = last_alive.zip(rerun) else { continue };
        let struck_it = |blow: &&mut Blow| {
            blow.targets.iter().any(|target| target == node.as_str())
                && blow.at < rerun.min(last_alive + STILL_THERE)
        };
        if let Some(blow) = blows.iter_mut().rfind(struck_it).filter(|blow| {
            runs().any(|run| run.attempt == *attempt && run.started < blow.at + blow.lasting)
        }) {
            blow.jobs_moved += 1;
            blow.rerun = blow.rerun.max(Some(rerun.since(blow.at)));
        }
    }
}

impl fmt::Display for Blow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let missed = if self.bit { "" } else { " did not bite" };
        write!(f, "{}{missed}: {}", self.heading(), self.proof)
    }
}
