//! What must not run at the same time, judged by the jobs' own clocks alone.

use std::collections::BTreeMap;

use godwit_events::units::GpuAmount;

use super::Case;
use crate::records::{Execution, Records};

/// A card belongs to one machine, so all the times that are compared here are from one clock.
pub(super) fn double_booked(records: &Records) -> Vec<String> {
    let mut users = BTreeMap::<_, Vec<&Execution>>::new();
    for run in &records.executions {
        for device in &run.devices {
            users.entry((&run.node, device)).or_default().push(run);
        }
    }
    let mut found = Vec::new();
    for ((node, device), mut runs) in users {
        runs.sort_by_key(|run| run.started);
        let mut present = Vec::<&Execution>::new();
        for run in runs {
            present.retain(|earlier| earlier.last_alive > run.started);
            present.push(run);
            if present.iter().map(|run| run.share.0).sum::<u64>() > GpuAmount::whole(1).0 {
                let owners: Vec<_> = present.iter().map(|run| run.attempt.to_string()).collect();
                let (owners, at) = (owners.join(" and "), run.started);
                found.push(format!("attempts {owners} were on {device} of {node} at {at}"));
            }
        }
    }
    found
}

pub(super) fn overlapping_attempts(case: &Case) -> Vec<String> {
    let exclusive = case.records.submissions.iter().filter(|submission| submission.exclusive);
    let mut found = Vec::new();
    for runs in exclusive.filter_map(|it| it.job()).map(|job| case.executions_of(job)) {
        for (old, new) in runs.iter().flat_map(|old| runs.iter().map(move |new| (old, new))) {
            let overlap = old.last_alive.since(new.started);
            if old.attempt < new.attempt && overlap > case.records.clock_error {
                found.push(format!(
                    "attempt {} still ran on {}, {overlap} after {} had started on {}",
                    old.attempt, old.node, new.attempt, new.node
                ));
            }
        }
    }
    found
}
