//! What a submission needs from the store: its workdir, and the checkpoint that it starts from.

use std::path::Path;

use godwit_artifacts::StoreError;
use godwit_events::api::{ApiError, CheckpointRef, KeptCheckpoints, Operation, PutBlob, Submit};
use godwit_events::spec::JobSpec;
use godwit_events::{Checkpoint, Digest, JobRef, Key, Origin, TenantName};
use godwit_scheduler::{Input, State, Submission};

use super::front::check_key;
use super::{Office, unavailable};
use crate::now;
use crate::reads::internal;

const FIELD: &str = "resume_from";

pub(super) fn submission(tenant: TenantName, request: Submit) -> Result<Input, ApiError> {
    let Submit { spec, key, rerun_failed, request, workdir, resume_from, traceparent } = request;
    check_key(key.as_deref())?;
    if rerun_failed && key.is_none() {
        return Err(ApiError::invalid(
            "rerun_failed",
            "it is about a key's job, so give a key too",
        ));
    }
    let request = request.map(Key::Request);
    let key = key.map(Key::User).or(request.clone());
    let plain = Submission::new(tenant, JobSpec::from_value(spec)?);
    let job = Submission { key, rerun_failed, request, workdir, resume_from, traceparent, ..plain };
    Ok(Input::SubmitWith(job.into()))
}

/// Whether [`Office::vet`] has anything to do.
pub(super) fn needs_store(input: &Input) -> bool {
    match input {
        Input::SubmitWith(job) => job.workdir.is_some() || job.resume_from.is_some(),
        Input::Requested(event) => event.input.as_ref().is_ok_and(needs_store),
        _ => false,
    }
}

impl Office {
    /// Gives the input that is to be decided, once the store has been asked for all that it names.
    pub(super) async fn vet(&self, mut input: Input) -> Result<Input, ApiError> {
        match &mut input {
            Input::SubmitWith(job) => self.vet_job(job).await?,
            Input::Requested(event) => {
                if let Ok(Input::SubmitWith(job)) = &mut event.input
                    && let Err(refusal) = self.vet_job(job).await
                {
                    event.input = Err(refusal);
                }
            }
            _ => {}
        }
        Ok(input)
    }

    async fn vet_job(&self, job: &mut Submission) -> Result<(), ApiError> {
        if let Some(workdir) = job.workdir {
            self.check_uploaded(&job.tenant, workdir).await?;
        }
        if let Some(from) = job.resume_from.clone() {
            job.seed = Some(self.borrow(&job.tenant, &job.spec, from).await);
        }
        Ok(())
    }

    async fn check_uploaded(&self, tenant: &TenantName, workdir: Digest) -> Result<(), ApiError> {
        let is_there = self.store.workdirs().has(tenant, workdir).await;
        if is_there.map_err(store_fault)? {
            return Ok(());
        }
        let advice =
            format!("{workdir} is not in the store; upload it with {} first", PutBlob::NAME);
        Err(ApiError::invalid("workdir", advice))
    }

    /// One that has left live state is still found by its id.
    pub(crate) async fn kept_checkpoints(
        &self,
        tenant: &TenantName,
        job: &JobRef,
    ) -> Result<KeptCheckpoints, ApiError> {
        let (state, history) = (self.state(), self.store.history());
        let (job, checkpoints, is_array) = match (state.resolve(tenant, job), job) {
            (Ok(id), _) => (id, state.kept_checkpoints(id).into(), *state.family(id).end() > id.0),
            (Err(unknown), &JobRef::Id(id)) => {
                let view = history.job(tenant, id).await.map_err(store_fault)?.ok_or(unknown)?;
                let kept = history.checkpoints(tenant, id).await.map_err(store_fault)?;
                (id, kept, view.tasks.is_some())
            }
            (Err(unknown), _) => return Err(unknown),
        };
        if is_array {
            let advice = format!("{job} is an array; name one of its tasks, as in {job}_0");
            return Err(ApiError::invalid("job", advice));
        }
        let lost = state.stores().filter(|(_, is_lost)| *is_lost);
        Ok(KeptCheckpoints {
            job,
            checkpoints,
            lost_stores: lost.map(|(it, _)| it.into()).collect(),
        })
    }

    async fn borrow(
        &self,
        tenant: &TenantName,
        spec: &JobSpec,
        from: CheckpointRef,
    ) -> Result<Checkpoint, ApiError> {
        let refuse = |why: String| ApiError::invalid(FIELD, why);
        self.confirm().await?;
        let kept = self.kept_checkpoints(tenant, &from.job).await;
        let kept = kept.map_err(|error| ApiError { field: Some(FIELD.into()), ..error })?;
        let found = kept.find(from.checkpoint.as_deref()).map_err(refuse)?;
        let origin = found.origin.unwrap_or(Origin { job: kept.job, id: found.id });
        let checkpoint = Checkpoint { origin: Some(origin), ..found.clone() };

        let place = self.store.checkpoints().place_of(tenant, origin.job, &checkpoint).await;
        check_still_kept(&self.state(), &checkpoint)?;
        let Some(entry) = place.map_err(store_fault)? else { return Ok(checkpoint) };
        // Its job's agents delete old entries there, and know nothing of other jobs.
        if self.state().job_view(origin.job, now()).is_some_and(|job| !job.state.is_finished()) {
            return Err(refuse(format!(
                "job {} keeps its checkpoints in place and may yet delete this one; wait until it \
                 has finished, or cancel it",
                origin.job
            )));
        }
        // The entry is PATH/JOB/ATTEMPT/NAME, and an agent reads only under the job's own path.
        let needed = entry.ancestors().nth(3).unwrap_or(&entry);
        if spec.checkpoint.as_ref().and_then(|terms| terms.path.as_ref()).map(Path::new)
            != Some(needed)
        {
            return Err(refuse(format!(
                "job {} kept its checkpoints in place; set this job's checkpoint.path to {needed:?} too",
                origin.job
            )));
        }
        Ok(checkpoint)
    }
}

/// An event's refusal stands for good, so what may pass must not be one.
fn store_fault(error: StoreError) -> ApiError {
    if error.is_transient() { unavailable(error.to_string()) } else { internal(error) }
}

/// A checkpoint may be collected as soon as nothing keeps it, so it must still be kept in the very
/// state that a job is submitted in.
pub(super) fn recheck_seed(state: &State, input: &mut Input) {
    match input {
        Input::SubmitWith(job) => {
            let recheck = |seed| check_still_kept(state, &seed).map(|()| seed);
            job.seed = job.seed.take().map(|seed| seed.and_then(recheck));
        }
        Input::Requested(event) => event.input.iter_mut().for_each(|it| recheck_seed(state, it)),
        _ => {}
    }
}

/// What an archived job kept, it keeps for good.
fn check_still_kept(state: &State, checkpoint: &Checkpoint) -> Result<(), ApiError> {
    let is_kept = |origin @ Origin { job, id }| {
        state.is_borrowed(origin)
            || state.tenant_of(job).is_none()
            || state.kept_checkpoints(job).iter().any(|kept| kept.id == id)
    };
    match checkpoint.origin.is_some_and(is_kept) {
        true => Ok(()),
        false => Err(unavailable("a newer checkpoint has just taken that one's place")),
    }
}
