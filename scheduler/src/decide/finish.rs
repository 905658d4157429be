//! A job finishes, and what waited for it moves on: its dependents, and the rest of its array.

use std::sync::Arc;

use godwit_events::api::{JobState, TaskCounts};
use godwit_events::{Event, JobId, JobOutcome};

use crate::Draft;
use crate::state::Gate;

impl Draft<'_> {
    pub(crate) fn finish_job(&mut self, job: JobId, outcome: JobOutcome) {
        self.emit(Event::JobFinished { job, outcome });
        self.just_finished.push(job);
    }

    /// A loop and not recursion, because a chain of dependents can be as long as the queue.
    pub(crate) fn follow_up(&mut self) {
        while let Some(id) = self.just_finished.pop() {
            let dependents = self.state.index.dependents.range((id, JobId(0))..=(id, JobId(!0)));
            let dependents: Vec<JobId> = dependents.map(|(_, dependent)| *dependent).collect();
            let array = self.state.job(id).task().map(|task| task.array);
            dependents.into_iter().chain(array).for_each(|job| self.open_gates(job));
        }
    }

    /// Lets a job, or an array's tasks, into the queue as far as the jobs before them allow.
    pub(crate) fn open_gates(&mut self, id: JobId) {
        let job = Arc::clone(self.state.job(id));
        if job.finished.is_some() {
            return;
        }
        if let Some(tasks) = job.tasks().filter(|tasks| tasks.counts.unfinished() == 0) {
            return self.finish_job(id, array_outcome(tasks.counts));
        }
        let mut waits = false;
        for dependency in job.dependencies() {
            // A forgotten job had finished, and had it failed, this one would be cancelled by now.
            match self.state.jobs.get(&dependency.job).map(|job| job.state()) {
                Some(state @ (JobState::Failed | JobState::Cancelled))
                    if dependency.must_succeed =>
                {
                    let (other, state) = (dependency.job, state.as_str());
                    let reason =
                        format!("it needed job {other} to succeed, which ended as {state}");
                    return self.cancel_all(id, &reason);
                }
                state => waits |= state.is_some_and(|state| !state.is_finished()),
            }
        }
        if waits {
            return;
        }
        if !job.dependencies().is_empty() {
            self.emit(Event::JobReleased { job: id });
        }
        self.release_tasks(id);
    }

    fn release_tasks(&mut self, id: JobId) {
        let array = self.state.job(id);
        let Some(tasks) = array.tasks().filter(|tasks| tasks.gated > 0) else { return };
        let limit = array.spec.array.as_ref().and_then(|array| array.limit()).unwrap_or(u32::MAX);
        let room = limit.saturating_sub(tasks.counts.unfinished() - tasks.gated).min(tasks.gated);
        let later = self.state.jobs.range(tasks.last_released.unwrap_or(id)..);
        let gated = later.filter(|(_, task)| task.gate == Some(Gate::Array));
        let next: Vec<JobId> = gated.map(|(id, _)| *id).take(room as usize).collect();
        next.into_iter().for_each(|job| self.emit(Event::JobReleased { job }));
    }
}

fn array_outcome(counts: TaskCounts) -> JobOutcome {
    let total = counts.finished();
    match counts {
        TaskCounts { failed: failed @ 1.., .. } => {
            JobOutcome::Failed { reason: format!("{failed} of {total} tasks failed") }
        }
        TaskCounts { cancelled: cancelled @ 1.., .. } => {
            JobOutcome::Cancelled { reason: format!("{cancelled} of {total} tasks were cancelled") }
        }
        _ => JobOutcome::Succeeded,
    }
}
