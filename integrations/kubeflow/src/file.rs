//! A file of Kubernetes objects, of which one is a job.

use godwit_events::limits::{MAX_JOB_FILE_BYTES, MAX_SPEC_BYTES};
use godwit_events::spec::reading::{Dialect, quoted, same_key};
use serde_json::Value;

use crate::at::At;
use crate::job::{kind_of, read_at};
use crate::{Kind, Reading, Result, runtime_of};

const MANIFEST: Dialect = Dialect {
    name: "manifest",
    max_bytes: MAX_JOB_FILE_BYTES,
    if_too_large: "move long scripts and data into the image or a ConfigMap",
    if_empty: "it needs a PyTorchJob, TFJob, MPIJob or TrainJob",
    if_several: "put each job in its own file",
    not_a_mapping: "each document is one object, with an apiVersion and a kind",
    standard: |_, key| key,
};

/// Whether `file` is meant as Kubernetes objects, however well, and not as a job file.
pub fn is_manifest(file: &[u8]) -> bool {
    let is_object = |document: &Value| {
        let has_version =
            At::root(document, None).entries().iter().any(|it| same_key(it.0, "apiVersion"));
        has_version || document.get("metadata").and(document.get("spec")).is_some()
    };
    match MANIFEST.read_as_kubectl(file) {
        Ok(documents) => documents.iter().any(|(document, _)| is_object(document)),
        Err(_) => String::from_utf8_lossy(file).lines().any(|line| {
            line.starts_with("apiVersion:") || line.trim_start().starts_with("\"apiVersion\"")
        }),
    }
}

/// Reads the one job of a file, YAML or JSON, with its runtime if that is there too.
pub fn read_file(file: &[u8]) -> Result<Reading> {
    let documents = MANIFEST.read_as_kubectl(file)?;
    let mut objects = Vec::new();
    for (value, lines) in &documents {
        let document = At::root(value, Some(lines));
        // `kubectl get -o yaml` wraps what it finds.
        let is_list = value["kind"] == "List";
        objects.extend(if is_list { document.get("items").items() } else { vec![document] });
    }
    if let Some(stray) = objects.iter().find(|object| !object.value.is_object()) {
        return Err(stray.refuse(MANIFEST.not_a_mapping));
    }
    let is_job = |object: &At| Kind::ALL.iter().any(|it| object.value["kind"] == it.kind());
    let (jobs, mut others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_job);
    let job = match &jobs[..] {
        [job] => job,
        [_, second, ..] => {
            return Err(second
                .get("kind")
                .refuse(format!("is a second job; {}", MANIFEST.if_several)));
        }
        [] => {
            others.iter().try_for_each(|other| kind_of(other).map(drop))?;
            let message = format!("the manifest is empty; {}", MANIFEST.if_empty);
            return Err(At::root(&Value::Null, None).refuse(message));
        }
    };
    let runtime = runtime_of(job.value).and_then(|wanted| {
        let is_wanted = |it: &At| {
            it.value["kind"] == wanted.kind() && it.value["metadata"]["name"] == *wanted.name
        };
        others.iter().position(is_wanted).map(|index| others.remove(index))
    });

    let mut reading = read_at(job, runtime, false)?;
    for other in others {
        let name = quoted(other.dig("metadata.name").text().unwrap_or_default());
        let kind = quoted(other.get("kind").required_text()?);
        let message =
            format!("Godwit does not create the {kind} named {name}; apply it with kubectl");
        reading.warnings.push(other.get("kind").remark(message));
    }
    let size = serde_json::json!(reading.spec).to_string().len();
    if size > MAX_SPEC_BYTES {
        let fix = MANIFEST.if_too_large;
        return Err(job.refuse(format!(
            "the job is {size} bytes, over the limit of {MAX_SPEC_BYTES}; {fix}"
        )));
    }
    Ok(reading)
}
