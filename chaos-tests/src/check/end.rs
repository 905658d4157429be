//! What must hold once the faults are over and the cluster has had its time.

use std::collections::BTreeSet;

use godwit_events::JobId;
use godwit_events::units::GpuAmount;

use crate::records::{Held, Records, Replica};

pub(super) fn leaks(records: &Records) -> Vec<String> {
    let end = &records.end;
    let finished: BTreeSet<JobId> = records
        .submissions
        .iter()
        .filter(|it| it.is_finished())
        .filter_map(|it| it.job())
        .collect();
    let mut found = Vec::new();
    for Held { device, job, .. } in end.held.iter().filter(|held| finished.contains(&held.job)) {
        found.push(format!("job {job} has finished, and still holds {device}"));
    }
    let held = GpuAmount(end.held.iter().map(|held| held.share.0).sum());
    if end.quota_used > held {
        found.push(format!("the tenant is charged for {} GPUs, and holds {held}", end.quota_used));
    }
    for attempt in end.alive.iter().filter(|attempt| finished.contains(&attempt.job)) {
        found.push(format!("job {} has finished, and attempt {attempt} still runs", attempt.job));
    }
    found
}

pub(super) fn unequal_replicas(records: &Records) -> Vec<String> {
    let replicas = &records.end.replicas;
    let answers = replicas.iter().filter_map(|it| Some((&it.name, it.state.as_ref()?)));
    let Some((ahead, (newest, digest))) = answers.max_by_key(|(_, (seq, _))| *seq) else {
        return vec!["no replica gave its state".into()];
    };
    let differs = |Replica { name, state }: &Replica| match state {
        None => Some(format!("{name} did not give its state")),
        Some((seq, _)) if seq < newest => {
            Some(format!("{name} stays at event {seq}, while {ahead} is at {newest}"))
        }
        Some((seq, own)) if own != digest => {
            Some(format!("at event {seq} the state of {name} is {own}, and of {ahead} {digest}"))
        }
        Some(_) => None,
    };
    replicas.iter().filter_map(differs).collect()
}

pub(super) fn unfinished(records: &Records) -> Vec<String> {
    let mut found = Vec::new();
    for submission in records.submissions.iter().filter(|submission| !submission.is_finished()) {
        match (submission.job(), submission.told.last()) {
            (None, _) => found.push(format!("{} was never acknowledged", submission.key)),
            // That is a loss, and is reported as one.
            (Some(job), _) if records.end.unknown.contains(&job) => {}
            (Some(job), Some(state)) => {
                found.push(format!("job {job} is still {}", state.as_str()))
            }
            (Some(job), None) => found.push(format!("the cluster never told of job {job}")),
        }
    }
    found
}
