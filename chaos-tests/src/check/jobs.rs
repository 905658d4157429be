//! Each acknowledged job exists once and ends once, as its own work deserves.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::api::JobState;
use godwit_events::{Event, JobId, JobOutcome, Key};

use super::Case;
use crate::records::Submission;

pub(super) fn lost(case: &Case) -> Vec<String> {
    let mut found = Vec::new();
    for Submission { key, acknowledged, .. } in &case.records.submissions {
        for job in BTreeSet::from_iter(acknowledged) {
            if case.records.end.unknown.contains(job) {
                found.push(format!("{key} was acknowledged as job {job}, which is now unknown"));
            } else if !case.events_of(*job).iter().any(|event| key_of(event) == Some(key)) {
                found.push(format!("{key} was acknowledged as job {job}, but no event says so"));
            }
        }
    }
    found
}

pub(super) fn duplicated(case: &Case) -> Vec<String> {
    let records = case.records;
    let replies =
        (records.submissions.iter()).flat_map(|it| it.acknowledged.iter().map(|id| (&it.key, *id)));
    let logged = records.events.iter().filter_map(|event| key_of(event).zip(event.job()));
    let ran = records.executions.iter().map(|run| (&run.key, run.attempt.job));
    let mut jobs = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, job) in replies.chain(logged).chain(ran) {
        jobs.entry(key).or_default().insert(job.0);
    }
    let twice = jobs.iter().filter(|(_, ids)| ids.len() > 1);
    let mut found: Vec<_> = twice.map(|(key, ids)| format!("{key} became jobs {ids:?}")).collect();

    let mut members = BTreeSet::new();
    for run in records.executions.iter().filter(|run| !members.insert((run.attempt, run.rank))) {
        found.push(format!("rank {} of attempt {} was started twice", run.rank, run.attempt));
    }
    found
}

pub(super) fn wrong_outcomes(case: &Case) -> Vec<String> {
    let judged = |submission: &Submission| {
        let job = submission.job()?;
        judge(case, submission, job).err().map(|fault| format!("job {job} {fault}"))
    };
    case.records.submissions.iter().filter_map(judged).collect()
}

fn judge(case: &Case, submission: &Submission, job: JobId) -> Result<(), String> {
    let events = case.events_of(job);
    let mut logged = events.iter().filter_map(|event| match event {
        Event::JobFinished { outcome, .. } => Some(outcome),
        _ => None,
    });
    let outcome = logged.next();
    if let Some((first, second)) = outcome.zip(logged.next()) {
        return Err(format!("finished twice: {first:?}, then {second:?}"));
    }
    let mut told = submission.told.iter().copied().skip_while(|state| !state.is_finished());
    let Some(state) = told.next() else { return Ok(()) };
    if let Some(other) = told.find(|later| *later != state) {
        return Err(format!("was shown as {}, and later as {}", state.as_str(), other.as_str()));
    }
    match (state, outcome) {
        (JobState::Succeeded, Some(JobOutcome::Succeeded)) => earned_success(case, job),
        (JobState::Failed, Some(JobOutcome::Failed { .. })) if submission.fails => Ok(()),
        (JobState::Cancelled, Some(JobOutcome::Cancelled { .. })) if submission.cancelled => Ok(()),
        (JobState::Failed, Some(JobOutcome::Failed { reason })) => {
            Err(format!("was blamed for a fault that was not its own: {reason}"))
        }
        (JobState::Cancelled, Some(JobOutcome::Cancelled { reason })) => {
            Err(format!("was cancelled although nobody asked: {reason}"))
        }
        _ => Err(format!("was shown as {}, but its events say {outcome:?}", state.as_str())),
    }
}

/// Only the newest attempt may deliver the outcome, and only if all its members did the work.
fn earned_success(case: &Case, job: JobId) -> Result<(), String> {
    let newest = case.events_of(job).iter().rev().find_map(|event| match event {
        Event::AttemptPlaced { attempt, seats, .. } => Some((*attempt, seats.len())),
        _ => None,
    });
    let (attempt, members) = newest.ok_or("succeeded without an attempt")?;
    let runs = case.executions_of(job);
    if let Some(later) = runs.iter().find(|run| run.attempt > attempt) {
        return Err(format!("succeeded in attempt {attempt}, yet {} ran", later.attempt));
    }
    let done = runs.iter().filter(|run| run.attempt == attempt && run.finished).count();
    if done < members && !case.records.may_have_gaps {
        return Err(format!(
            "succeeded, but only {done} of the {members} members of attempt {attempt} finished"
        ));
    }
    Ok(())
}

fn key_of(event: &Event) -> Option<&String> {
    match event {
        Event::JobSubmitted { key: Some(Key::User(key)), .. } => Some(key),
        _ => None,
    }
}
