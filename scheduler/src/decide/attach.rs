//! A submission repeats an earlier one's key.

use godwit_events::api::{ApiError, ErrorCode, JobState};
use godwit_events::{Digest, Event, JobId, Key, TenantName};

use crate::state::fingerprint;
use crate::{Draft, Submission};

impl Submission {
    /// It takes `resume_from` as written, since the newest checkpoint of a job keeps changing.
    fn fingerprint(&self) -> Digest {
        match &self.resume_from {
            Some(from) => fingerprint(&(&self.spec, from)),
            None => fingerprint(&self.spec),
        }
    }

    fn own_request(&self) -> Option<&Key> {
        self.request.as_ref().filter(|_| self.rerun_failed)
    }

    /// Those that its `JobSubmitted` does not make.
    pub(super) fn further_claims(&self, job: JobId) -> Vec<Event> {
        let keys = self.key.iter().filter(|_| self.resume_from.is_some()).chain(self.own_request());
        let claim = |key: &Key| Event::KeyClaimed {
            job,
            key: key.clone(),
            fingerprint: self.fingerprint(),
        };
        keys.map(claim).collect()
    }
}

impl Draft<'_> {
    /// The job that a submission is to get in place of a new one, and whether that is news to its
    /// user. A client's own retry is, to its user, the first submission.
    pub(super) fn earlier_job(&self, it: &Submission) -> Result<Option<(JobId, bool)>, ApiError> {
        for key in it.own_request().into_iter().chain(&it.key) {
            let Some(claim) = self.state.keys.get(&it.tenant, key) else { continue };
            let Some((id, first)) = claim.job else { continue };
            let is_users = matches!(key, Key::User(_));
            if is_users && it.rerun_failed && self.vacancy(&it.tenant, key).is_some() {
                continue;
            }
            if first != it.fingerprint() {
                return Err(conflict(id));
            }
            return Ok(Some((id, is_users)));
        }
        Ok(None)
    }

    /// If a new job could take this key, what a cancel that comes ahead of that job is kept under.
    pub(super) fn vacancy(&self, tenant: &TenantName, key: &Key) -> Option<Key> {
        let claim = self.state.keys.get(tenant, key);
        let Some((claim, (of, _))) = claim.and_then(|claim| Some((claim, claim.job?))) else {
            return Some(key.clone());
        };
        let Key::User(key) = key else { return None };
        let is_vacant = claim.came_to_nothing || self.has_failed(of);
        is_vacant.then(|| Key::Successor { key: key.clone(), of })
    }

    pub(super) fn is_cancelled_ahead(&self, tenant: &TenantName, vacancy: &Key) -> bool {
        self.state.keys.get(tenant, vacancy).is_some_and(|claim| claim.job.is_none())
    }

    /// One that is still being cancelled counts: a task that is killed cancels its job, and its
    /// retry may well come before the processes are gone.
    fn has_failed(&self, id: JobId) -> bool {
        match self.state.jobs.get(&id).map(|job| job.state()) {
            None | Some(JobState::Succeeded) => false,
            Some(JobState::Failed | JobState::Cancelled) => true,
            Some(_) => self.state.runnables(id).all(|job| job.cancelling || job.finished.is_some()),
        }
    }
}

fn conflict(first: JobId) -> ApiError {
    let advice = format!(
        "job {first} was submitted with this key and a different spec or resume_from; use a new key"
    );
    ApiError { code: ErrorCode::Conflict, ..ApiError::invalid("key", advice) }
}
