//! Manifests in, jobs out.

mod creating;
mod files;
mod kinds;
mod pods;
mod sizes;
mod train;

use godwit_events::spec::SpecError;
use godwit_kubeflow::Reading;
use serde_json::{Value, json};

fn gpus(count: u32) -> Value {
    json!({"limits": {"nvidia.com/gpu": count}})
}

/// A role whose one container has this name and these resources.
fn role(container: &str, replicas: u32, resources: Value) -> Value {
    let container = json!({"name": container, "image": "trainer:1", "resources": resources});
    json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}})
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "bert"}, "spec": spec})
}

const WORKER: &str = "/spec/pytorchReplicaSpecs/Worker/template/spec";
const MASTER: &str = "/spec/pytorchReplicaSpecs/Master/template/spec";
const LAUNCHER: &str = "/spec/mpiReplicaSpecs/Launcher/template/spec/containers/0";

/// Two workers of two GPUs.
fn pytorch() -> Value {
    let roles = json!({"Worker": role("pytorch", 2, gpus(2))});
    object("kubeflow.org/v1", "PyTorchJob", json!({"pytorchReplicaSpecs": roles}))
}

fn with_master() -> Value {
    with(pytorch(), "/spec/pytorchReplicaSpecs/Master", role("pytorch", 1, gpus(2)))
}

/// A launcher, and two workers of one GPU.
fn mpi(version: &str) -> Value {
    let roles = json!({"Launcher": role("mpi", 1, json!({})), "Worker": role("mpi", 2, gpus(1))});
    object(&format!("kubeflow.org/{version}"), "MPIJob", json!({"mpiReplicaSpecs": roles}))
}

fn voda(variables: &[(&str, &str)]) -> Value {
    let env = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    with(mpi("v1"), &format!("{LAUNCHER}/env"), env)
}

/// Sets what `pointer` names, and makes the mappings on the way to it.
fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/"));
    *keys.fold(&mut object, |at, key| match key.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[key],
    }) = value;
    object
}

#[track_caller]
fn read(object: &Value) -> Reading {
    godwit_kubeflow::read(object, None).unwrap()
}

/// The least and the most GPUs, and the step.
fn range(reading: &Reading) -> (u32, u32, u32) {
    let range = reading.spec.gpu_range();
    (range.min, range.max, range.step)
}

#[track_caller]
fn assert_error(outcome: Result<Reading, SpecError>, words: &[&str]) {
    let error = outcome.map(|reading| reading.spec).unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error:?} lacks one of {words:?}");
}

#[track_caller]
fn assert_refused(object: &Value, words: &[&str]) {
    assert_error(godwit_kubeflow::read(object, None), words);
}

#[track_caller]
fn assert_warns(reading: &Reading, words: &[&str]) {
    let has_all = |warning: &String| words.iter().all(|word| warning.contains(word));
    assert!(reading.warnings.iter().any(has_all), "none of {:#?} has {words:?}", reading.warnings);
}
