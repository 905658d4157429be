//! The object that the bridge creates for a manifest that was submitted to Godwit.

use godwit_events::JobId;
use godwit_events::kubernetes::Workload;
use serde_json::{Map, Value};

use crate::at::At;
use crate::{JOB_ANNOTATION, MANAGED_LABEL, voda};

/// One that Godwit creates bears the job's id, so that a manifest can be submitted many times.
pub fn object_name(workload: &Workload, job: JobId) -> String {
    if workload.uid.is_some() { workload.name.clone() } else { format!("{}-{job}", workload.name) }
}

/// `object` is one that [`crate::read`] accepts. The result is suspended.
pub fn to_create(object: &Value, name: &str, namespace: &str, scheduler: &str) -> Value {
    let mut object = as_written(object);
    quote_fractions(&mut object, false);
    let metadata = mapping(slot(&mut object, &["metadata"]));
    metadata.shift_remove("generateName");
    metadata.insert("name".into(), name.into());
    metadata.insert("namespace".into(), namespace.into());
    *slot(&mut object, &["metadata", "labels", MANAGED_LABEL]) = "true".into();

    let Ok(kind) = crate::job::kind_of(&At::root(&object, None)) else { return object };
    *slot(&mut object, kind.suspend_path()) = true.into();
    if let Some(key) = kind.replicas_key() {
        for role in mapping(slot(&mut object, &["spec", key])).values_mut() {
            *slot(role, &["template", "spec", "schedulerName"]) = scheduler.into();
        }
    }
    if kind.is_mpi() {
        name_for_voda(&mut object, name);
    }
    object
}

/// Without what an API server, `kubectl` or the bridge has added to it.
pub(crate) fn as_written(object: &Value) -> Value {
    let mut object = object.clone();
    mapping(&mut object).shift_remove("status");
    let metadata = mapping(slot(&mut object, &["metadata"]));
    let written = ["name", "generateName", "namespace", "labels", "annotations"];
    metadata.retain(|key, _| written.contains(&key.as_str()));
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| {
            key == JOB_ANNOTATION
                || !key.starts_with("godwit.io/") && !key.starts_with("kubectl.kubernetes.io/last-")
        });
    }
    object
}

/// Voda's jobs keep their output in a folder named by this variable, so each run needs its own.
fn name_for_voda(object: &mut Value, name: &str) {
    let path = "/spec/mpiReplicaSpecs/Launcher/template/spec/containers/0";
    let Some(launcher) = object.pointer_mut(path) else { return };
    if !voda::Variables::of(&At::root(launcher, None)).are_vodas() {
        return;
    }
    let entries = launcher["env"].as_array_mut().into_iter().flatten();
    for entry in entries.filter(|entry| entry["name"] == "JOB_NAME" && entry["value"].is_string()) {
        entry["value"] = name.into();
    }
}

/// A pod takes `cpu: 0.5`, but a custom resource's schema takes only whole numbers and text.
fn quote_fractions(value: &mut Value, is_amounts: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| quote_fractions(item, false)),
        Value::Object(entries) => entries.iter_mut().for_each(|(key, value)| {
            if is_amounts && value.is_f64() {
                *value = value.to_string().into();
            }
            quote_fractions(value, key == "limits" || key == "requests");
        }),
        _ => {}
    }
}

fn slot<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, key| mapping(value).entry(*key).or_insert(Value::Null))
}

/// Makes it one, if it is not.
fn mapping(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(entries) => entries,
        other => {
            *other = Map::new().into();
            mapping(other)
        }
    }
}
