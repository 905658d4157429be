//! A user cancels, suspends or resumes jobs, or has them save.

use std::collections::BTreeSet;
use std::sync::Arc;

use godwit_events::api::{ApiError, Controlled, ErrorCode, Selection, Unchanged};
use godwit_events::limits::MAX_KEY_BYTES;
use godwit_events::{Event, Interruption, JobId, JobOutcome, Key, StopReason, TenantName};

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
                Action::Suspend => self.unfinished(id).for_each(|job| self.suspend(job)),
                Action::Resume => self.unfinished(id).for_each(|job| self.resume(job)),
                Action::SuspendNow => self.unfinished(id).for_each(|job| self.suspend_now(job)),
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
        match self.state.keys.get(tenant, &key).map(|claim| claim.job) {
            Some(Some((id, _))) => return Ok(self.state.jobs.contains_key(&id).then_some(id)),
            _ if action != Action::Cancel => {
                return Err(ApiError::new(ErrorCode::NotFound, "no job has that key"));
            }
            Some(None) => {}
            None => self.emit(Event::KeyCancelled { tenant: tenant.clone(), key }),
        }
        Ok(None)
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

    fn suspend(&mut self, id: JobId) {
        let job = Arc::clone(self.state.job(id));
        if job.suspended {
            return;
        }
        self.emit(Event::JobSuspended { job: id });
        self.release_hold(id);
        if let Some(attempt) = job.current() {
            self.stop(attempt.id, StopReason::Interrupted(Interruption::Suspended), None);
        }
    }

    fn suspend_now(&mut self, id: JobId) {
        if !self.state.job(id).suspended {
            self.emit(Event::JobSuspended { job: id });
            self.release_hold(id);
        }
        if let Some(attempt) = self.state.job(id).current() {
            self.kill(attempt.id, StopReason::Interrupted(Interruption::Suspended));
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
