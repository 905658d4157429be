//! The job file's keys that may be laid over a manifest, by its annotation or by flags.

use godwit_events::spec::{CheckpointSpec, Every, JobSpec, SpecError};
use godwit_events::units::Span;
use serde_json::{Value, json};

use crate::{Reading, Result};

/// The rest describe the pods, which the operator makes from the manifest.
const ALLOWED: [&str; 14] = [
    "name",
    "kind",
    "priority",
    "gpus",
    "gpus_preferred",
    "gpu_model",
    "gpu_memory",
    "gpu_intensity",
    "placement",
    "time_limit",
    "checkpoint",
    "labels",
    "after_ok",
    "after_any",
];

/// Pods are asked to save only by being ended.
pub(crate) fn checkpoint_terms(grace: Span) -> Value {
    json!({"grace": grace, "every": Every::Never})
}

fn refuse(field: &str, message: String) -> SpecError {
    SpecError { field: Some(field.escape_debug().take(100).collect()), message, line: None }
}

impl Reading {
    /// Its spec with these keys in place of its own. Mappings add to its own.
    pub fn overridden(&self, keys: &Value) -> Result<JobSpec> {
        let mut job = json!(self.spec);
        let workload = self.spec.workload().cloned().unwrap_or_default();
        if keys.get("gpus").is_some() {
            job["gpus_preferred"] = Value::Null;
        }
        if keys["checkpoint"] == true || keys["checkpoint"].is_object() {
            let grace = self.spec.checkpoint.as_ref().map_or(workload.grace, |terms| terms.grace);
            job["checkpoint"] = checkpoint_terms(grace);
        }
        for (key, value) in keys.as_object().into_iter().flatten() {
            if !ALLOWED.contains(&key.as_str()) {
                let allowed = ALLOWED.join(", ");
                let message =
                    format!("cannot be set for a Kubeflow job, which takes only {allowed}");
                return Err(refuse(key, message));
            }
            match (&mut job[key], value) {
                (Value::Object(held), Value::Object(more)) => held.extend(more.clone()),
                (Value::Object(_), Value::Bool(true)) if key == "checkpoint" => {}
                (held, _) => *held = value.clone(),
            }
        }
        let spec = JobSpec::from_value(job)?;

        let (own, asked) = (self.spec.gpu_range(), spec.gpu_range());
        let milli = |spec: &JobSpec| spec.gpus.as_ref().and_then(|gpus| gpus.milli);
        if asked.min < own.min || asked.max > own.max || milli(&spec) != milli(&self.spec) {
            let own = self.spec.gpus.as_ref().map(ToString::to_string).unwrap_or_default();
            let message = format!("must lie within the manifest's {own}; change the manifest");
            return Err(refuse("gpus", message));
        }
        let is_honoured = |terms: &CheckpointSpec| {
            *terms
                == CheckpointSpec { grace: terms.grace, every: Every::Never, ..Default::default() }
        };
        if !spec.checkpoint.iter().all(is_honoured) {
            let message = "a Kubeflow job's pods keep their own checkpoints; write true, false or \
                           {grace: 1m}";
            return Err(refuse("checkpoint", message.into()));
        }
        Ok(spec)
    }
}
