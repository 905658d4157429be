//! What a job found when it resumed, against what it wrote and what the cluster committed.

use std::collections::BTreeMap;

use godwit_events::{Checkpoint, Event, JobId};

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
    for (job, runs) in &case.executions {
        let due = replay(*job, case.events_of(*job), &mut found);
        for run in runs {
            let Some(due) = due.get(&run.attempt.number) else {
                found.push(format!("attempt {} ran, but no event placed it", run.attempt));
                continue;
            };
            let due = due.map(|checkpoint| (checkpoint.id.attempt, &checkpoint.entry));
            let got = run.resumed.as_ref().map(|resumed| (resumed.attempt, &resumed.entry));
            if got != due {
                let (attempt, got, due) = (run.attempt, describe(got), describe(due));
                found.push(format!("attempt {attempt} started from {got}, and not from {due}"));
            }
        }
    }
    found
}

/// Works out what each attempt should start from, without asking the event that placed it. On the
/// way it notes commits by an attempt that had been replaced.
fn replay<'a>(
    job: JobId,
    events: &[&'a Event],
    found: &mut Vec<String>,
) -> BTreeMap<u32, Option<&'a Checkpoint>> {
    let (mut due, mut sound, mut current) = (BTreeMap::new(), Vec::<&Checkpoint>::new(), 0);
    for event in events {
        match event {
            Event::AttemptPlaced { attempt, .. } => {
                current = attempt.number;
                due.insert(current, sound.last().copied());
            }
            Event::CheckpointCommitted { checkpoint, .. } if checkpoint.id.attempt != current => {
                let id = checkpoint.id;
                found.push(format!("job {job} committed {id} after attempt {current} was placed"));
            }
            Event::CheckpointCommitted { checkpoint, .. } => sound.push(checkpoint),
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
