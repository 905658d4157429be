//! Why a job waits, for `godwit why`. Worked out on demand, by the code that places jobs.

use std::collections::BTreeSet;

use godwit_events::api::{Explanation, JobState, WaitReason};
use godwit_events::spec::Within;
use godwit_events::{JobId, JobOutcome, Timestamp};

use super::job::preparations;
use super::{counted, listed};
use crate::State;
use crate::demand::Demand;
use crate::plan::domain::{Domain, domains};
use crate::plan::room::Room;
use crate::state::{Gate, Job};

#[derive(Clone)]
pub(super) struct Wait {
    pub reason: WaitReason,
    pub summary: String,
}

impl State {
    pub fn why(&self, id: JobId, now: Timestamp) -> Option<Explanation> {
        let asked = self.jobs.get(&id)?;
        let job = self.spokesman(asked);
        let wait = self.wait_of(job, now);
        let mut lines = Vec::new();
        let mut expected_at = None;
        if let Some(counts) = asked.tasks().map(|tasks| tasks.counts) {
            let (running, done) = (counts.running, counts.finished());
            let waiting = counts.pending + counts.suspended;
            lines
                .push(format!("Its tasks: {running} running, {waiting} waiting, {done} finished."));
        }
        match &wait {
            None if asked.tasks().is_some() => {}
            None => lines.push(whereabouts(job)),
            Some(wait) => {
                let since = job.attempts.last().map_or(job.submitted_at, |last| last.until(now));
                lines.push(format!("Waiting {}. {}", now.since(since).rounded(), wait.summary));
                if let Some(silent) = job.current() {
                    let node = &silent.member(0).seat.node;
                    lines.push(format!(
                        "{node} is silent. If it returns first, the job runs on there."
                    ));
                }
                if job.is_queued() && wait.reason != WaitReason::NeverFits {
                    match self.room_in_sight(job, now) {
                        Some(line) => lines.push(line),
                        None if wait.reason == WaitReason::TenantLimit => {}
                        None => {
                            let (line, expected) = self.by_time_limits(job, now);
                            lines.push(line);
                            expected_at = expected;
                        }
                    }
                }
                if job.is_queued() {
                    lines.extend(self.remedy(job, now));
                }
            }
        }
        let reason = wait.map(|wait| wait.reason);
        Some(Explanation { id, state: asked.state(), waiting: reason, lines, expected_at })
    }

    /// The same for a job that is only being considered, and so has neither waited nor a place.
    pub(crate) fn why_it_would_wait(&self, job: &Job, now: Timestamp) -> Explanation {
        let wait = self.wait_of(job, now);
        let remedy = job.is_queued().then(|| self.remedy(job, now)).flatten();
        Explanation {
            id: job.id,
            state: job.state(),
            waiting: wait.as_ref().map(|wait| wait.reason),
            lines: wait.map(|wait| wait.summary).into_iter().chain(remedy).collect(),
            expected_at: self.by_time_limits(job, now).1,
        }
    }

    /// An array waits for whatever its first waiting task waits for.
    fn spokesman<'a>(&'a self, job: &'a Job) -> &'a Job {
        if job.tasks().is_none_or(|tasks| tasks.counts.pending + tasks.counts.suspended == 0) {
            return job;
        }
        let unfinished = self.index.unfinished.range(job.id..).map(|id| &**self.job(*id));
        unfinished.into_iter().find(|task| task.running().is_none()).unwrap_or(job)
    }

    pub(super) fn wait_of(&self, job: &Job, now: Timestamp) -> Option<Wait> {
        if !matches!(job.state(), JobState::Pending | JobState::Suspended) {
            return None;
        }
        let job = self.spokesman(job);
        let array = job.task().map(|task| self.job(task.array));
        let dependencies = array.map_or(job.dependencies(), |array| array.dependencies());
        let (reason, summary) = match job.gate {
            _ if job.suspended && job.breaks_gpus() => {
                let why = "as it may be the cause of its run of GPU faults";
                let summary = format!("It is suspended, {why}; `godwit resume` queues it again.");
                (WaitReason::Suspended, summary)
            }
            _ if job.suspended => {
                (WaitReason::Suspended, "It is suspended; `godwit resume` queues it again.".into())
            }
            _ if let Some(lease) = job.cut_off.and(job.spec.lease()) => {
                let why = "A node that was cut off may still be running it, so it waits";
                (WaitReason::Lease, format!("{why} {} for that lease to end.", lease.surely_over()))
            }
            _ if !dependencies.is_empty() => {
                let is_open = |id: &JobId| self.jobs.get(id).is_some_and(|j| j.finished.is_none());
                let open: BTreeSet<_> =
                    dependencies.iter().map(|d| d.job).filter(is_open).collect();
                (WaitReason::Dependency, format!("It runs after {}.", jobs_named(&open)))
            }
            Some(Gate::Stores) => {
                let stores = job.checkpoints.iter().flat_map(|kept| kept.stores.iter().cloned());
                let stores = Vec::from_iter(stores.collect::<BTreeSet<_>>()).join(" or ");
                let why =
                    format!("It waits for the store in {stores}, as no other has its checkpoints.");
                (WaitReason::StoreLost, why)
            }
            Some(Gate::Backoff(until)) => {
                let pause = until.since(now).rounded();
                (
                    WaitReason::Backoff,
                    format!("Its last attempt went wrong; it tries again in {pause}."),
                )
            }
            Some(_) => {
                let limit = job.spec.array.as_ref().and_then(|array| array.limit()).unwrap_or(0);
                (
                    WaitReason::ArrayLimit,
                    format!("Its array runs {} at a time.", counted(limit, "task")),
                )
            }
            None => self.lack_of_room(job, now),
        };
        Some(Wait { reason, summary })
    }

    fn lack_of_room(&self, job: &Job, now: Timestamp) -> (WaitReason, String) {
        // The policy may not run it at its minimum.
        let mut demand = Demand::clone(job.demand());
        demand.gpus.min = self.floor(job);
        let demand = &demand;
        if let Some(hold) = job.destination() {
            let nodes = listed(hold.shares.iter().map(|share| &share.node));
            return (
                WaitReason::Moving,
                format!("It starts on {nodes} once the jobs there have left."),
            );
        }
        if let Some(misfit) = self.misfit(demand) {
            return (WaitReason::NeverFits, misfit);
        }
        let need = self.need(demand);
        if let Some(limit) = self.limit_in_the_way(job, demand, now) {
            return (WaitReason::TenantLimit, format!("Needs {need}. {limit}"));
        }
        if let Some(layout) = Room::ignoring_holds(self).find(demand, demand.gpus.min) {
            let room = Room::for_job(self, job, now);
            let holds = layout.shares.iter().flat_map(|s| room.binding_holds(self.node(&s.node)));
            let holders: BTreeSet<JobId> = holds.map(|(holder, ..)| holder.id).collect();
            if !holders.is_empty() {
                let holders = jobs_named(&holders);
                return (
                    WaitReason::Held,
                    format!("Needs {need}. What is free is held for {holders}."),
                );
            }
        }
        (WaitReason::Resources, format!("Needs {need}. {}", self.free_now(demand)))
    }

    fn free_now(&self, demand: &Demand) -> String {
        if !demand.wants_gpus() {
            return "No node has room.".into();
        }
        if let Some(part) = &demand.part {
            return self.free_parts(demand, part);
        }
        let domains = domains(self, demand);
        let nodes = domains.iter().flat_map(|d| d.with_free(1).flatten().map(|n| (n, d.model)));
        let nodes: BTreeSet<_> = nodes.collect();
        let free =
            nodes.iter().map(|(name, model)| self.node(name).free(self.node(name).cards(model)));
        let total: u32 = free.clone().map(|free| free.gpus).sum();
        let most = free.clone().map(|free| free.gpus).max().unwrap_or(0);
        let stranded: u32 =
            free.filter(|free| !free.covers(demand.member(0))).map(|f| f.gpus).sum();
        let fits_if_spread = || {
            let anywhere = Demand { within: Within::Region, ..Demand::clone(demand) };
            Room::ignoring_holds(self).find(&anywhere, demand.gpus.min).is_some()
        };
        match total {
            0 if domains.iter().any(Domain::has_shared_cards) => "None is wholly free.".into(),
            0 => "None is free.".into(),
            _ if matches!(demand.within, Within::Rack | Within::Zone) && fits_if_spread() => {
                format!("{total} free, but too few in any one {}.", demand.within)
            }
            _ if stranded == total => {
                format!("{total} free, but on nodes that lack the CPUs or memory.")
            }
            _ if stranded > 0 => {
                format!(
                    "{total} free, but {stranded} of them on nodes that lack the CPUs or memory."
                )
            }
            _ if total < demand.gpus.min => format!("Only {total} free."),
            _ => format!("{total} free, at most {most} on one node."),
        }
    }
}

fn jobs_named(ids: &BTreeSet<JobId>) -> String {
    format!("{} {}", if ids.len() == 1 { "job" } else { "jobs" }, listed(ids))
}

fn whereabouts(job: &Job) -> String {
    match (job.finished.as_deref(), job.running()) {
        (Some((_, JobOutcome::Failed { reason })), _) => format!("It failed: {reason}."),
        (Some((_, JobOutcome::Cancelled { reason })), _) => format!("It is over: {reason}."),
        (_, None) => "It has succeeded.".into(),
        (_, Some(attempt)) => {
            let nodes = listed(attempt.nodes());
            match &attempt.stop {
                Some(order) => format!("It is stopping on {nodes}: {}.", order.reason),
                None => match preparations(job, attempt) {
                    Some(steps) => format!("It is starting on {nodes}: {steps}."),
                    None => format!("It is running on {nodes}."),
                },
            }
        }
    }
}
