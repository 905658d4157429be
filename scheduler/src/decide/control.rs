//! A user cancels, suspends or resumes jobs, or has them save.

use std::collections::BTreeSet;

use godwit_events::api::{ApiError, Controlled, ErrorCode, Selection, Unchanged};
use godwit_events::limits::MAX_KEY_BYTES;
use godwit_events::{
    AttemptId, Event, Interruption, JobId, JobOutcome, Key, StopReason, TenantName,
};

use crate::{Action, Draft};

const BY_REQUEST: &str = "cancelled on request";

impl Draft<'_> {
    pub(crate) fn control(
        &mut self,
        tenant: &TenantName,
        action: Action,
        selection: &Selection,
    ) -> Result<Controlled, ApiError> {
        let mut outcome = Controlled::default();
        for id in self.select(tenant, action, selection)? {
            let events = self.event_count();
            match action {
                Action::Cancel => self.cancel_all(id, BY_REQUEST),
                Action::Suspend => self.unfinished(id).for_each(|job| self.suspend_gently(job)),
                Action::Resume => self.unfinished(id).for_each(|job| self.resume(job)),
                Action::SuspendNow => {
                    self.unfinished(id).for_each(|job| self.suspend(job, Self::kill))
                }
                Action::Save => self.unfinished(id).for_each(|job| self.ask_to_save(job)),
            }
            if self.event_count() > events {
                outcome.changed.push(id);
            } else {
                outcome.unchanged.push(Unchanged { id, state: self.state.job(id).state() });
            }
        }
        Ok(outcome)
    }

    fn select(
        &mut self,
        tenant: &TenantName,
        action: Action,
        selection: &Selection,
    ) -> Result<BTreeSet<JobId>, ApiError> {
        if *selection == Selection::default() {
            return Err(ApiError::invalid("jobs", "name at least one job, selector or key"));
        }
        let named = selection.jobs.iter().map(|job| self.state.resolve(tenant, job));
        let mut ids = named.collect::<Result<BTreeSet<_>, _>>()?;
        if let Some(selector) = &selection.selector {
            let jobs = self.state.index.unfinished.iter().map(|id| self.state.job(*id));
            let jobs =
                jobs.filter(|job| job.tenant == *tenant && selector.matches(&job.spec.labels));
            ids.extend(jobs.map(|job| job.task().map_or(job.id, |task| task.array)));
        }
        // Last, because it is the only step that can make an event.
        if let Some(key) = &selection.key {
            ids.extend(self.select_by_key(tenant, action, key)?);
        }
        Ok(ids)
    }

    fn select_by_key(
        &mut self,
        tenant: &TenantName,
        action: Action,
        key: &str,
    ) -> Result<Option<JobId>, ApiError> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(ApiError::invalid("key", format!("use 1 to {MAX_KEY_BYTES} bytes")));
        }
        let key = Key::User(key.into());
        let holder = self.state.keys.get(tenant, &key).and_then(|claim| claim.job);
        if action != Action::Cancel && holder.is_none() {
            return Err(ApiError::new(ErrorCode::NotFound, "no job has that key"));
        }
        // With nothing to stop, it may have overtaken the submission that it is meant for.
        if action == Action::Cancel
            && let Some(key) = self.vacancy(tenant, &key)
            && !self.is_cancelled_ahead(tenant, &key)
        {
            self.emit(Event::KeyCancelled { tenant: tenant.clone(), key });
        }
        Ok(holder.map(|(id, _)| id).filter(|id| self.state.jobs.contains_key(id)))
    }

    fn unfinished(&self, id: JobId) -> impl Iterator<Item = JobId> + use<> {
        let jobs = self.state.runnables(id).filter(|job| job.finished.is_none() && !job.cancelling);
        jobs.map(|job| job.id).collect::<Vec<_>>().into_iter()
    }

    /// Cancels a job, or each task of an array. `reason` is for those that are not running.
    pub(crate) fn cancel_all(&mut self, id: JobId, reason: &str) {
        for job in self.unfinished(id) {
            match self.state.job(job).current().map(|attempt| attempt.id) {
                Some(attempt) => {
                    self.emit(Event::JobCancelling { job });
                    self.release_hold(job);
                    self.terminate(attempt, StopReason::Cancelled);
                }
                None => self.finish_job(job, JobOutcome::Cancelled { reason: reason.into() }),
            }
        }
    }

    pub(crate) fn finish_cancelled(&mut self, job: JobId) {
        self.finish_job(job, JobOutcome::Cancelled { reason: BY_REQUEST.into() });
    }

    /// `stop` is how its attempt is to end, if it has one.
    fn suspend(&mut self, id: JobId, stop: impl FnOnce(&mut Self, AttemptId, StopReason)) {
        if !self.state.job(id).suspended {
            self.emit(Event::JobSuspended { job: id });
            self.release_hold(id);
        }
        if let Some(attempt) = self.state.job(id).current() {
            stop(self, attempt.id, StopReason::Interrupted(Interruption::Suspended));
        }
    }

    fn suspend_gently(&mut self, id: JobId) {
        if !self.state.job(id).suspended {
            self.suspend(id, |draft, attempt, reason| draft.stop(attempt, reason, None));
        }
    }

    fn ask_to_save(&mut self, id: JobId) {
        let job = self.state.job(id);
        let attempt = job.running().filter(|a| a.started_at.is_some() && a.stop.is_none());
        if let Some(attempt) = attempt.filter(|_| job.can_save()) {
            self.emit(Event::SaveRequested { attempt: attempt.id });
        }
    }

    fn resume(&mut self, id: JobId) {
        if self.state.job(id).suspended {
            self.emit(Event::JobResumed { job: id });
        }
    }
}
