//! The checker: a pure function from [`Records`] to the promises that were broken.

mod checkpoints;
mod devices;
mod end;
mod jobs;

use std::collections::BTreeMap;
use std::fmt;

use godwit_events::{Event, JobId};
use serde::Serialize;

use crate::records::{Execution, Records};

/// A promise that the cluster makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    NoJobLost,
    NoJobDuplicated,
    OneOutcome,
    OneOwnerPerDevice,
    ExclusiveAttempts,
    WholeCheckpoints,
    CurrentCheckpoints,
    NoLeaks,
    EqualReplicas,
    Progress,
}

impl Rule {
    pub const ALL: [Self; 10] = [
        Self::NoJobLost,
        Self::NoJobDuplicated,
        Self::OneOutcome,
        Self::OneOwnerPerDevice,
        Self::ExclusiveAttempts,
        Self::WholeCheckpoints,
        Self::CurrentCheckpoints,
        Self::NoLeaks,
        Self::EqualReplicas,
        Self::Progress,
    ];
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NoJobLost => "no acknowledged job is lost",
            Self::NoJobDuplicated => "no job is duplicated",
            Self::OneOutcome => "each job has one outcome, and the right one",
            Self::OneOwnerPerDevice => "no device has two owners",
            Self::ExclusiveAttempts => "attempts of an on_disconnect: stop job never overlap",
            Self::WholeCheckpoints => "no job resumes from a partial checkpoint",
            Self::CurrentCheckpoints => "no job resumes from a superseded checkpoint",
            Self::NoLeaks => "no GPU, quota or process is leaked",
            Self::EqualReplicas => "all replicas have equal state",
            Self::Progress => "every job finishes once the faults end",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    pub rule: Rule,
    pub evidence: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, self.evidence)
    }
}

/// Every violation that the records show, in the order of [`Rule::ALL`].
pub fn check(records: &Records) -> Vec<Violation> {
    let case = Case::new(records);
    let evidence = |rule| match rule {
        Rule::NoJobLost => jobs::lost(&case),
        Rule::NoJobDuplicated => jobs::duplicated(&case),
        Rule::OneOutcome => jobs::wrong_outcomes(&case),
        Rule::OneOwnerPerDevice => devices::double_booked(records),
        Rule::ExclusiveAttempts => devices::overlapping_attempts(&case),
        Rule::WholeCheckpoints => checkpoints::partial(&case),
        Rule::CurrentCheckpoints => checkpoints::superseded(&case),
        Rule::NoLeaks => end::leaks(records),
        Rule::EqualReplicas => end::unequal_replicas(records),
        Rule::Progress => end::unfinished(records),
    };
    let broken =
        |rule| evidence(rule).into_iter().map(move |evidence| Violation { rule, evidence });
    Rule::ALL.into_iter().flat_map(broken).collect()
}

/// The records, sorted by job.
struct Case<'a> {
    records: &'a Records,
    events: BTreeMap<JobId, Vec<&'a Event>>,
    executions: BTreeMap<JobId, Vec<&'a Execution>>,
}

impl<'a> Case<'a> {
    fn new(records: &'a Records) -> Self {
        let mut case = Self { records, events: BTreeMap::new(), executions: BTreeMap::new() };
        for (job, event) in records.events.iter().filter_map(|event| Some((event.job()?, event))) {
            case.events.entry(job).or_default().push(event);
        }
        for execution in &records.executions {
            case.executions.entry(execution.attempt.job).or_default().push(execution);
        }
        case
    }

    fn events_of(&self, job: JobId) -> &[&'a Event] {
        self.events.get(&job).map_or(&[], Vec::as_slice)
    }

    fn executions_of(&self, job: JobId) -> &[&'a Execution] {
        self.executions.get(&job).map_or(&[], Vec::as_slice)
    }
}
