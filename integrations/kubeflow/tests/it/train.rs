//! A TrainJob, with and without its runtime.

use godwit_events::units::Cpus;
use godwit_kubeflow::{RuntimeRef, runtime_of};

use super::*;

/// Three nodes of two GPUs.
pub(super) fn job() -> Value {
    let trainer = json!({"numNodes": 3, "resourcesPerNode": gpus(2)});
    let spec = json!({"runtimeRef": {"name": "torch"}, "trainer": trainer});
    object("trainer.kubeflow.org/v1alpha1", "TrainJob", spec)
}

fn step(name: &str, ancestor: Option<&str>, after: Option<&str>) -> Value {
    let resources = json!({"limits": {"cpu": 4, "nvidia.com/gpu": u32::from(name == "node")}});
    let pod =
        with(role("node", 1, resources)["template"].take(), "/spec/schedulerName", json!("godwit"));
    let labels = ancestor.map(|it| json!({"trainer.kubeflow.org/trainjob-ancestor-step": it}));
    json!({
        "name": name,
        "dependsOn": after.map(|name| json!([{"name": name, "status": "Ready"}])),
        "template": {"metadata": {"labels": labels}, "spec": {"template": pod}},
    })
}

fn runtime_with(policy: Value, jobs: Value) -> Value {
    let spec = json!({"mlPolicy": policy, "template": {"spec": {"replicatedJobs": jobs}}});
    let runtime = object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", spec);
    with(runtime, "/metadata/name", json!("torch"))
}

pub(super) fn runtime() -> Value {
    runtime_with(json!({"numNodes": 5, "torch": {}}), json!([step("node", Some("trainer"), None)]))
}

#[track_caller]
fn read_with(job: &Value, runtime: &Value) -> Reading {
    godwit_kubeflow::read(job, Some(runtime)).unwrap()
}

#[test]
fn without_its_runtime_a_job_is_sized_by_its_own_fields() {
    let reading = read(&job());
    assert_eq!(range(&reading), (6, 6, 2));
    assert_eq!(reading.gang.scheduler_names, []);
    assert_warns(&reading, &["ClusterTrainingRuntime \"torch\"", "spec.trainer alone"]);
    assert_eq!(runtime_of(&job()), Some(RuntimeRef { namespaced: false, name: "torch".into() }));
    assert_eq!(runtime_of(&pytorch()), None);
}

#[test]
fn the_runtime_gives_what_the_job_leaves_out() {
    let reading = read_with(&job(), &runtime());
    assert_eq!((range(&reading), reading.spec.cpus), ((6, 6, 2), Cpus(4000)));
    assert_eq!(reading.gang.scheduler_names[0].1.as_deref(), Some("godwit"));
    let bare = with(job(), "/spec/trainer", Value::Null);
    assert_eq!(range(&read_with(&bare, &runtime())), (5, 5, 1));
}

#[test]
fn an_mpi_launcher_is_one_of_the_nodes_only_if_the_runtime_says_so() {
    let jobs = json!([step("node", None, None), step("launcher", Some("trainer"), Some("node"))]);
    for (is_node, late_seats) in [(true, 1), (false, 0)] {
        let runtime = runtime_with(json!({"mpi": {"runLauncherAsNode": is_node}}), jobs.clone());
        let reading = read_with(&job(), &runtime);
        assert_eq!(range(&reading), (6, 6, 2));
        assert_eq!((reading.gang.late_seats, reading.gang.companions), (late_seats, 0));
    }
}

#[test]
fn trainers_come_after_an_initializer() {
    let jobs = json!([step("data", None, None), step("node", Some("trainer"), Some("data"))]);
    let gang = read_with(&job(), &runtime_with(json!({}), jobs)).gang;
    assert_eq!((gang.companions, gang.fixed_seats, gang.late_seats), (1, 3, 3));
}

#[test]
fn patches_apply_under_each_of_their_names() {
    let pod = "/spec/template/spec/replicatedJobs/0/template/spec/template/spec";
    let runtime = with(runtime(), &format!("{pod}/nodeSelector"), json!({"a": "old", "b": "kept"}));
    let runtime = with(runtime, &format!("{pod}/tolerations"), json!([{"key": "old"}]));
    let patch = json!({"nodeSelector": {"a": "new"}, "tolerations": [{"key": "new"}]});
    for target in ["node", "nodes"] {
        let targets = json!([{"name": target}]);
        let jobs = json!([{"name": target, "template": {"spec": {"template": {"spec": patch}}}}]);
        let newest = with(
            json!({"manager": "me"}),
            "/trainingRuntimeSpec/template/spec/replicatedJobs",
            jobs,
        );
        for (key, entry) in [
            ("podSpecOverrides", with(patch.clone(), "/targetJobs", targets.clone())),
            ("podTemplateOverrides", json!({"targetJobs": targets, "spec": patch})),
            ("runtimePatches", newest),
        ] {
            let job = with(job(), &format!("/spec/{key}"), json!([entry]));
            if target != "node" {
                assert_error(
                    godwit_kubeflow::read(&job, Some(&runtime)),
                    &[key, "jobs are \"node\""],
                );
                continue;
            }
            let section = json!(read_with(&job, &runtime).spec.kubernetes);
            assert_eq!(section["node_selector"], json!({"a": "new", "b": "kept"}), "{key}");
            assert_eq!(section["tolerations"], json!([{"key": "new"}]), "{key}");
        }
    }
}
