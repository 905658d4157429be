//! A job is submitted.

use godwit_events::api::{ApiError, CheckpointRef, ErrorCode, Submitted};
use godwit_events::limits::MAX_UNFINISHED_JOBS;
use godwit_events::planted::Bug;
use godwit_events::spec::{ArraySpec, JobSpec};
use godwit_events::{
    Checkpoint, CheckpointId, Dependency, Digest, Event, JobId, Key, TenantName, TraceParent,
};

use crate::Draft;

/// All that a submission can say.
#[derive(Clone, Debug)]
pub struct Submission {
    pub tenant: TenantName,
    /// It has passed [`JobSpec::parse`] or [`JobSpec::from_value`].
    pub spec: JobSpec,
    pub key: Option<Key>,
    /// If the key's job has come to nothing, another is to take the key over.
    pub rerun_failed: bool,
    /// With that, tells a client's own repeat from a new try.
    pub request: Option<Key>,
    pub workdir: Option<Digest>,
    /// As the submitter wrote it.
    pub traceparent: Option<String>,
    /// As the submitter wrote it.
    pub resume_from: Option<CheckpointRef>,
    /// The checkpoint that this names, with its origin. A repeat needs none, so it is no error
    /// for a repeat if the checkpoint has gone since.
    pub seed: Option<Result<Checkpoint, ApiError>>,
}

impl Submission {
    pub fn new(tenant: TenantName, spec: JobSpec) -> Self {
        Self {
            tenant,
            spec,
            key: None,
            rerun_failed: false,
            request: None,
            workdir: None,
            traceparent: None,
            resume_from: None,
            seed: None,
        }
    }
}

impl Draft<'_> {
    pub(crate) fn submit(&mut self, submission: Submission) -> Result<Submitted, ApiError> {
        let tasks = submission.spec.array.as_ref().map(ArraySpec::len);
        if let Some((id, existing)) = self.earlier_job(&submission)?
            && !Bug::NoIdempotency.is_planted()
        {
            return Ok(Submitted { id, tasks, existing, warnings: self.warnings(id) });
        }
        let claims = submission.further_claims(self.state.next_job_id());
        let Submission { tenant, spec, key, workdir, traceparent, seed, .. } = submission;
        let seed = seed.transpose()?;
        if seed.as_ref().is_some_and(|seed| seed.parts.is_empty() || spec.workload().is_some()) {
            let why = "a Kubeflow job keeps its checkpoints on its own volumes; leave this out";
            return Err(ApiError::invalid("resume_from", why));
        }
        let vacancy = key.as_ref().and_then(|key| self.vacancy(&tenant, key));
        let cancelled_first = vacancy.is_some_and(|key| self.is_cancelled_ahead(&tenant, &key));
        if self.state.index.unfinished.len() + tasks.unwrap_or(1) as usize > MAX_UNFINISHED_JOBS {
            return Err(ApiError::new(
                ErrorCode::Conflict,
                format!(
                    "the cluster holds at most {MAX_UNFINISHED_JOBS} unfinished jobs; \
                     submit this when some have finished"
                ),
            ));
        }
        self.state.admit(&tenant, &spec)?;
        self.state.require_stores(&tenant, &spec.placement.regions)?;
        let after = self.resolve_dependencies(&tenant, &spec)?;

        let id = self.state.next_job_id();
        let (traceparent, complaint) = read_traceparent(traceparent);
        let spec = spec.into();
        self.emit(Event::JobSubmitted { job: id, tenant, spec, workdir, after, key, traceparent });
        claims.into_iter().for_each(|claim| self.emit(claim));
        if let Some(seed) = seed {
            // No attempt has the number 0, so the job's own checkpoints all come after it.
            let checkpoint = Checkpoint { id: CheckpointId { attempt: 0, save: 1 }, ..seed };
            self.emit(Event::JobSeeded { job: id, checkpoint });
        }
        if cancelled_first {
            self.cancel_all(id, "its key was cancelled before it arrived");
        } else {
            self.open_gates(id);
        }
        let warnings = self.warnings(id).into_iter().chain(complaint).collect();
        Ok(Submitted { id, tasks, existing: false, warnings })
    }

    fn resolve_dependencies(
        &self,
        tenant: &TenantName,
        spec: &JobSpec,
    ) -> Result<Vec<Dependency>, ApiError> {
        let lists = [("after_ok", &spec.after_ok, true), ("after_any", &spec.after_any, false)];
        let mut after = Vec::new();
        for (field, jobs, must_succeed) in lists {
            for job in jobs {
                let found = self.state.resolve(tenant, job);
                let job = found.map_err(|error| ApiError::invalid(field, error.message))?;
                after.push(Dependency { job, must_succeed });
            }
        }
        Ok(after)
    }

    /// A job that fits no node is kept, since the node it needs may be about to join.
    fn warnings(&self, id: JobId) -> Vec<String> {
        let waiting = self.state.jobs.get(&id).filter(|job| job.finished.is_none());
        let misfit = waiting.and_then(|job| self.state.misfit(job.demand()));
        misfit
            .map(|why| format!("it will wait until the cluster changes. {why}"))
            .into_iter()
            .collect()
    }
}

/// No job is refused over its tracing: Trace Context has a malformed parent ignored.
fn read_traceparent(text: Option<String>) -> (Option<TraceParent>, Option<String>) {
    match text.filter(|text| !text.trim().is_empty()).map(|text| text.parse()).transpose() {
        Ok(parent) => (parent, None),
        Err(why) => (None, Some(format!("its traceparent {why}, and was ignored"))),
    }
}
