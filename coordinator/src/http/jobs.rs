//! The routes that take a job file, and those that act on the one job of their path.

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use godwit_events::api::{
    Cancel, Controlled, Forecast, Operation, Plan, Resume, Save, Selection, Submit, Submitted,
    Suspend, SuspendNow,
};
use godwit_events::limits::MAX_JOB_FILE_BYTES;
use godwit_events::spec::{JobSpec, SpecError};
use godwit_events::{Digest, JobRef};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::body;
use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::fields::NoFields;
use super::problem::Problem;
use super::routes::POST;

const KEY: &str = "Idempotency-Key";
pub(super) const TRACEPARENT: &str = "traceparent";

#[derive(Deserialize, JsonSchema)]
struct Submitting {
    /// If the key's job has failed or was cancelled, start another, which takes the key over.
    #[serde(default)]
    rerun_failed: bool,
    /// A UUID that the client keeps over its retries of this one request. It makes them safe
    /// without a key, and with `rerun_failed`.
    #[schemars(with = "Option<String>", extend("format" = "uuid"))]
    request: Option<Uuid>,
    /// What `POST /v1/workdirs` answered.
    workdir: Option<Digest>,
    /// JOB or JOB@CHECKPOINT: a checkpoint of the same tenant's to start from.
    resume_from: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct OneJob {
    job: JobRef,
}

#[rustfmt::skip]
pub(super) fn add_to(api: &mut Api) {
    let spec = api.schema::<JobSpec>();
    let (submitted, forecast) = (api.schema::<Submitted>(), api.schema::<Forecast>());
    api.custom(POST, "/v1/jobs", Submit::NAME, "Submit a job file", submit)
        .header(KEY, "A repeat gives the first job, with 200. With another spec it is a conflict.")
        .header(TRACEPARENT, "The W3C trace context under which the job is traced.")
        .takes("application/json", spec.clone())
        .takes("application/yaml", spec.clone())
        .json(submitted)
        .creates();
    api.custom(POST, "/v1/plan", Plan::NAME, "Say what submitting a job file would do", plan)
        .takes("application/json", spec.clone())
        .takes("application/yaml", spec)
        .json(forecast);

    act(api, Cancel, "/v1/jobs/{job}/cancel", "job-cancel", "Stop a job for good");
    act(api, Suspend, "/v1/jobs/{job}/suspend", "job-suspend", "Have a job save and stop");
    act(api, SuspendNow, "/v1/jobs/{job}/suspend-now", "job-suspend-now", "Stop a job unsaved");
    act(api, Resume, "/v1/jobs/{job}/resume", "job-resume", "Let a suspended job run again");
    act(api, Save, "/v1/jobs/{job}/save", "job-save", "Have a job save and carry on");
}

fn act<O: Operation<Response = Controlled> + Send + Sync + 'static>(
    api: &mut Api,
    action: fn(Selection) -> O,
    path: &'static str,
    name: &'static str,
    summary: &'static str,
) {
    let handle = move |call: Call, OneJob { job }, _| async move {
        let request = action(Selection { jobs: vec![job], ..Selection::default() });
        Ok(Json(call.ask(&request).await?).into_response())
    };
    let controlled = api.schema::<Controlled>();
    api.custom(POST, path, name, summary, handle).json(controlled);
}

async fn submit(
    call: Call,
    Submitting { rerun_failed, request, workdir, resume_from }: Submitting,
    file: Body,
) -> Outcome {
    call.may::<Submit>()?;
    let (spec, warnings) = body::parsed(file, MAX_JOB_FILE_BYTES, read).await?;
    if spec.workdir.is_some() && workdir.is_none() {
        let advice = "names a folder that the cluster cannot see; send a tar of it to \
                      POST /v1/workdirs, and give the answer as ?workdir=";
        return Err(Problem::invalid("workdir", advice));
    }
    let resume_from = resume_from.map(|text| text.parse()).transpose();
    let request = Submit {
        spec: json!(spec),
        key: call.header(KEY)?.map(unquoted),
        rerun_failed,
        // This is what keeps our own retries through a failover from making a second job.
        request: Some(request.unwrap_or_else(Uuid::new_v4)),
        workdir,
        resume_from: resume_from.map_err(|why: String| Problem::invalid("resume_from", why))?,
        // A job is never refused for its trace.
        traceparent: call.header(TRACEPARENT).ok().flatten().map(String::from),
    };
    let mut submitted =
        call.ask(&request).await.map_err(|problem| match problem.field.as_deref() {
            Some("key") => problem.at(KEY),
            _ => problem,
        })?;
    submitted.warnings.extend(warnings);
    let status = if submitted.existing { StatusCode::OK } else { StatusCode::CREATED };
    let mut location = format!("/v1/jobs/{}", submitted.id);
    location.extend(call.acting_as.map(|tenant| format!("?tenant={tenant}")));
    Ok((status, [(header::LOCATION, location)], Json(submitted)).into_response())
}

/// A job file, or a Kubeflow manifest with its warnings.
fn read(file: &[u8]) -> Result<(JobSpec, Vec<String>), SpecError> {
    if godwit_kubeflow::is_manifest(file) {
        godwit_kubeflow::read_file(file).map(|reading| (reading.spec, reading.warnings))
    } else {
        JobSpec::parse(file).map(|spec| (spec, Vec::new()))
    }
}

/// The header's draft standard puts the key in quotes, and most clients do not.
fn unquoted(key: &str) -> String {
    serde_json::from_str(key).unwrap_or_else(|_| key.to_owned())
}

async fn plan(call: Call, _: NoFields, file: Body) -> Outcome {
    let (spec, _) = body::parsed(file, MAX_JOB_FILE_BYTES, read).await?;
    Ok(Json(call.ask(&Plan { spec: json!(spec) }).await?).into_response())
}
