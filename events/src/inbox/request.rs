//! The types of event that Godwit acts on, and their data.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::RequestEvent;
use crate::api::{ApiError, CheckpointRef, Selection, Submit};
use crate::limits::MAX_KEY_BYTES;
use crate::spec::{JobSpec, Selector};
use crate::units::Span;
use crate::units::text::quoted;
use crate::{Digest, JobRef, NodeName, Timestamp, codec};

/// The comments here are the descriptions in the AsyncAPI document.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", content = "data")]
pub enum Request {
    /// Submits a job. The data may also be the job file alone.
    #[serde(rename = "godwit.v1.job.submit")]
    Submit(SubmitData),
    /// Cancels jobs. By key, it also holds for a submission that comes later.
    #[serde(rename = "godwit.v1.job.cancel")]
    Cancel(Jobs),
    /// Has jobs save, stop and wait.
    #[serde(rename = "godwit.v1.job.suspend")]
    Suspend(Jobs),
    /// Lets suspended jobs queue again.
    #[serde(rename = "godwit.v1.job.resume")]
    Resume(Jobs),
    /// Announces that a machine will be taken away. For admins.
    #[serde(rename = "godwit.v1.node.reclaim")]
    Reclaim(Reclaim),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubmitData {
    /// A job file, as JSON.
    #[schemars(with = "JobSpec")]
    pub spec: Value,
    /// The job's key, for events with other ids to attach to it or cancel it by. Default: the
    /// event's source and id with a space between, if that fits in 256 bytes.
    pub key: Option<String>,
    /// If the key's job has failed or was cancelled, start another.
    #[serde(default)]
    pub rerun_failed: bool,
    /// The index blob of an uploaded workdir.
    pub workdir: Option<Digest>,
    /// A checkpoint of the same tenant's that the job is to start from.
    pub resume_from: Option<CheckpointRef>,
}

/// All the jobs that any field names. With none, the job that the event's subject names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    pub job: Option<JobRef>,
    pub jobs: Vec<JobRef>,
    /// Labels, such as sweep=lr.
    pub selector: Option<Selector>,
    /// The job that was submitted with this key.
    pub key: Option<String>,
}

/// Give either within or deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reclaim {
    /// Default: the node that the event's subject names.
    pub node: Option<NodeName>,
    /// Such as 2m. It counts from the event's time, or else from when NATS took the event.
    pub within: Option<Span>,
    pub deadline: Option<Timestamp>,
}

impl RequestEvent {
    pub fn request(&self) -> Result<Request, ApiError> {
        let read = match self.about.kind.as_str() {
            "godwit.v1.job.submit" => |it: &Self| it.submit_data().map(Request::Submit),
            "godwit.v1.job.cancel" => |it: &Self| it.jobs().map(Request::Cancel),
            "godwit.v1.job.suspend" => |it: &Self| it.jobs().map(Request::Suspend),
            "godwit.v1.job.resume" => |it: &Self| it.jobs().map(Request::Resume),
            "godwit.v1.node.reclaim" => |it: &Self| it.reclaim().map(Request::Reclaim),
            other => {
                let advice = format!(
                    "{} is unknown; use godwit.v1.job.submit, .cancel, .suspend or .resume, or \
                     godwit.v1.node.reclaim",
                    quoted(other)
                );
                return Err(ApiError::invalid("type", advice));
            }
        };
        read(self)
    }

    fn submit_data(&self) -> Result<SubmitData, ApiError> {
        let data = self.object()?;
        let is_bare = data.get("spec").is_none();
        let data: SubmitData = if is_bare { typed(&json!({"spec": data}))? } else { typed(data)? };
        let own_key = format!("{} {}", self.about.source, self.about.id);
        let key = data.key.or(Some(own_key).filter(|key| key.len() <= MAX_KEY_BYTES));
        Ok(SubmitData { key, ..data })
    }

    fn jobs(&self) -> Result<Jobs, ApiError> {
        let jobs: Jobs = typed(self.object()?)?;
        if jobs != Jobs::default() {
            return Ok(jobs);
        }
        let advice = "name a job, jobs, a selector or a key, or set the subject to jobs/ID";
        let job = self.subject_under("jobs/")?.ok_or_else(|| ApiError::invalid("data", advice))?;
        Ok(Jobs { job: Some(job), ..jobs })
    }

    fn reclaim(&self) -> Result<Reclaim, ApiError> {
        let reclaim: Reclaim = typed(self.object()?)?;
        if reclaim.within.is_some() == reclaim.deadline.is_some() {
            let advice = "give either within, such as \"2m\", or deadline, as a time";
            return Err(ApiError::invalid("data", advice));
        }
        match reclaim.node {
            Some(_) => Ok(reclaim),
            None => Ok(Reclaim { node: self.subject_under("nodes/")?, ..reclaim }),
        }
    }

    fn object(&self) -> Result<&Value, ApiError> {
        let data = self.data.as_ref().map_err(Clone::clone)?;
        let refusal = || ApiError::invalid("data", "it must be a JSON object");
        Some(data).filter(|data| data.is_object()).ok_or_else(refusal)
    }

    fn subject_under<T>(&self, folder: &str) -> Result<Option<T>, ApiError>
    where
        T: std::str::FromStr<Err: ToString>,
    {
        let name = self.subject.as_deref().map(|it| it.strip_prefix(folder).unwrap_or(it));
        let parsed = name.map(str::parse::<T>).transpose();
        parsed.map_err(|error| ApiError::invalid("subject", error.to_string()))
    }
}

fn typed<T: DeserializeOwned>(data: &Value) -> Result<T, ApiError> {
    codec::from_json(&codec::to_json(data)).map_err(|error| {
        let field = error.field.map_or("data".into(), |field| format!("data.{field}"));
        // The place is one in our own copy.
        let message = error.message.rsplit_once(" at line ").map_or(&*error.message, |it| it.0);
        ApiError::invalid(&field, message)
    })
}

impl SubmitData {
    pub fn into_submit(self, traceparent: Option<String>) -> Submit {
        let Self { spec, key, rerun_failed, workdir, resume_from } = self;
        Submit { spec, key, rerun_failed, request: None, workdir, resume_from, traceparent }
    }
}

impl From<Jobs> for Selection {
    fn from(Jobs { job, jobs, selector, key }: Jobs) -> Self {
        Self { jobs: job.into_iter().chain(jobs).collect(), selector, key }
    }
}
