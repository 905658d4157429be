//! A waiting job's place in line, and when it starts if that can be told.

use godwit_events::Timestamp;
use godwit_events::api::Displaced;

use super::listed;
use crate::State;
use crate::state::Job;

/// Counting the jobs ahead stops here.
const MAX_COUNTED: usize = 10_000;
/// Only for a job this near the front is a re-optimisation run to see what it would bring.
const NEAR_THE_FRONT: usize = 4;

impl State {
    /// What a re-optimisation would do for it, if anything.
    pub(super) fn room_in_sight(&self, job: &Job, now: Timestamp) -> Option<String> {
        let way = (self.jobs_ahead(job) < NEAR_THE_FRONT).then(|| self.way_in(job, now)).flatten();
        let way = way.filter(|way| !way.displaces.is_empty())?;
        let when = match way.at.since(now).rounded() {
            wait if way.at > now => format!("in {wait}, once the minimum run is over"),
            _ => "at the next re-optimisation".into(),
        };
        Some(format!("Room will be made {when}: {}.", listed(way.displaces.iter().map(fate))))
    }

    fn jobs_ahead(&self, job: &Job) -> usize {
        // The order between tenants changes with every start, so only the job's own are counted.
        let rivals = self
            .index
            .queue
            .iter()
            .filter(|(demand, _)| demand.tenant == job.tenant && self.could_ever_hold(demand));
        rivals.flat_map(|(_, queue)| queue.range(..job.turn())).take(MAX_COUNTED).count()
    }

    /// If no job is disturbed for it.
    pub(super) fn by_time_limits(&self, job: &Job, now: Timestamp) -> (String, Option<Timestamp>) {
        let Some(hold) = &job.hold else {
            let has_rivals = self.index.queue.keys().any(|demand| demand.tenant != job.tenant);
            let place = match self.jobs_ahead(job) {
                0 => "Next in line".into(),
                MAX_COUNTED => format!("At least {MAX_COUNTED} jobs are ahead of it"),
                1 => "1 job is ahead of it".into(),
                ahead => format!("{ahead} jobs are ahead of it"),
            };
            let among =
                if has_rivals { " in its tenant, which takes turns with others" } else { "" };
            return (format!("{place}{among}."), None);
        };
        let nodes = listed(hold.shares.iter().map(|share| &share.node));
        if let Some(other) =
            hold.shares.iter().find_map(|s| self.arrivals(self.node(&s.node)).next())
        {
            return (
                format!("Next in line, with room held on {nodes}; job {other} goes there first."),
                None,
            );
        }
        let outlook = self.hold_outlook(job, now);
        match outlook.last {
            Some(last) if outlook.unlimited == 0 => {
                let wait = outlook.not_before.since(now).rounded();
                let when = format!("expected within {wait}, when job {last} must have ended");
                (
                    format!("Next in line, with room held on {nodes}; {when}."),
                    Some(outlook.not_before),
                )
            }
            _ => {
                let when = "a job there has no time limit, so its start cannot be foretold";
                (format!("Next in line, with room held on {nodes}; {when}."), None)
            }
        }
    }
}

fn fate(Displaced { id, gpus_before, gpus_after, .. }: &Displaced) -> String {
    match gpus_after {
        0 => format!("job {id} is preempted"),
        same if same == gpus_before => format!("job {id} moves"),
        _ => format!("job {id} goes from {gpus_before} to {gpus_after} GPUs"),
    }
}
