//! What a job found when it resumed, against what it wrote and what the cluster committed.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::{AttemptId, Checkpoint, Event, JobId};

use super::Case;

pub(super) fn partial(case: &Case) -> Vec<String> {
    let mut found = Vec::new();
    for run in &case.records.executions {
        let Some(resumed) = &run.resumed else { continue };
        let (attempt, entry) = (run.attempt, &resumed.entry);
        let mut writers = (case.executions_of(attempt.job).iter())
            .filter(|writer| writer.attempt.number == resumed.attempt);
        if !resumed.whole {
            found.push(format!("attempt {attempt} found parts of {entry} missing or mixed"));
        } else if let Some(writer) = writers.find(|writer| !writer.saved.contains(entry))
            && !case.records.may_have_gaps
        {
            found.push(format!(
                "attempt {attempt} resumed from {entry}, which rank {} of {} never finished",
                writer.rank, writer.attempt
            ));
        }
    }
    found
}

pub(super) fn superseded(case: &Case) -> Vec<String> {
    let mut found = Vec::new();
    let due = replay(&case.records.events, &mut found);
    for run in &case.records.executions {
        let Some(due) = due.get(&run.attempt) else {
            found.push(format!("attempt {} ran, but no event placed it", run.attempt));
            continue;
        };
        let due = due.as_ref().map(|checkpoint| (checkpoint.id.attempt, &checkpoint.entry));
        let got = run.resumed.as_ref().map(|resumed| (resumed.attempt, &resumed.entry));
        if got != due {
            let (attempt, got, due) = (run.attempt, describe(got), describe(due));
            found.push(format!("attempt {attempt} started from {got}, and not from {due}"));
        }
    }
    found
}

/// Works out what each attempt should start from, without asking the event that placed it. On the
/// way it notes commits by an attempt that had been replaced.
fn replay(events: &[Event], found: &mut Vec<String>) -> BTreeMap<AttemptId, Option<Checkpoint>> {
    let (mut due, mut lost_stores) = (BTreeMap::new(), BTreeSet::new());
    // Each job's newest attempt, and its sound checkpoints.
    let mut jobs = BTreeMap::<JobId, (u32, Vec<Checkpoint>)>::new();
    for event in events {
        match event {
            Event::StoreLost { region } => drop(lost_stores.insert(region)),
            Event::StoreReached { region } => drop(lost_stores.remove(region)),
            Event::StoreEmptied { region } => {
                let all = jobs.values_mut().flat_map(|(_, sound)| sound);
                // An only copy is still tried, and then found damaged.
                for copied in all.filter(|checkpoint| checkpoint.stores.len() > 1) {
                    copied.stores.retain(|store| store != region);
                }
            }
            _ => {}
        }
        let Some(job) = event.job() else { continue };
        let (current, sound) = jobs.entry(job).or_default();
        match event {
            Event::AttemptPlaced { attempt, .. } => {
                let is_in_reach = |it: &&Checkpoint| {
                    it.stores.is_empty() || it.stores.iter().any(|at| !lost_stores.contains(at))
                };
                // With none in reach it must wait, and not start over.
                due.insert(*attempt, sound.iter().rfind(is_in_reach).or(sound.last()).cloned());
                *current = attempt.number;
            }
            Event::CheckpointCommitted { checkpoint, .. } if checkpoint.id.attempt != *current => {
                let id = checkpoint.id;
                found.push(format!("job {job} committed {id} after attempt {current} was placed"));
            }
            Event::CheckpointCommitted { checkpoint, .. } => sound.push(checkpoint.clone()),
            Event::CheckpointCopied { checkpoint, to, .. } => {
                let copied = sound.iter_mut().filter(|it| it.id == *checkpoint);
                copied.for_each(|it| it.stores.push(to.clone()));
            }
            Event::CopiesDamaged { checkpoint, regions, .. } => {
                let damaged = sound.iter_mut().filter(|it| it.id == *checkpoint);
                damaged.for_each(|it| it.stores.retain(|store| !regions.contains(store)));
            }
            Event::CheckpointDamaged { checkpoint, .. } => sound.retain(|it| it.id != *checkpoint),
            _ => {}
        }
    }
    due
}

fn describe(checkpoint: Option<(u32, &String)>) -> String {
    match checkpoint {
        Some((attempt, entry)) => format!("{entry} of attempt {attempt}"),
        None => "the beginning".into(),
    }
}
