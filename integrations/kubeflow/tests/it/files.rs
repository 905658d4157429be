//! Manifests as files.

use godwit_kubeflow::{is_manifest, read_file};

use super::*;

const YAML: &str = "\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: bert, namespace: lab}
spec:
  pytorchReplicaSpecs:
    Master: &role
      replicas: 1
      template:
        spec:
          hostIPC: yes
          imagePullSecrets: [{name: registry}]
          volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0400}}]
          containers:
            - name: pytorch
              env: [{name: RATE, value: '0.10'}]
              envFrom: [{configMapRef: {name: extra, optional: true}}]
              resources: {limits: {nvidia.com/gpu: 1}}
    Worker: {<<: *role, replicas: 3}
";

#[test]
fn the_manifest_keeps_the_types_that_kubectl_would_send() {
    let reading = read_file(format!("\u{feff}{}", YAML.replace('\n', "\r\n")).as_bytes()).unwrap();
    assert_eq!(range(&reading), (4, 4, 1));
    let manifest = reading.spec.workload().unwrap().manifest.as_ref().unwrap();
    let manifest: Value = serde_json::from_str(manifest).unwrap();
    let pod = manifest.pointer(WORKER).unwrap();
    assert_eq!(
        (&pod["hostIPC"], &pod["volumes"][0]["secret"]["defaultMode"]),
        (&json!(true), &json!(256))
    );
    assert_eq!(pod["containers"][0]["env"][0]["value"], "0.10");
}

#[test]
fn what_the_cluster_must_supply_is_listed() {
    let warnings = read_file(YAML.as_bytes()).unwrap().warnings;
    assert_eq!(
        warnings,
        [
            "line 3: metadata.namespace: \"lab\" needs the label godwit.io/tenant=TENANT",
            "its namespace must have the Secrets \"keys\", \"registry\"",
        ]
    );
}

#[test]
fn a_fault_has_its_line() {
    let unquoted = YAML.replace("'0.10'", "0.10");
    assert_error(read_file(unquoted.as_bytes()), &["line 15", "env[0].value", "quotes"]);
    let nested = format!("apiVersion: {}", "[".repeat(10_000));
    assert_error(read_file(nested.as_bytes()), &["line 1", "nested"]);
    assert_error(
        read_file(YAML.replace("0.10", &"1".repeat(70_000)).as_bytes()),
        &["limit", "ConfigMap"],
    );
}

#[test]
fn a_runtime_may_stand_beside_its_job() {
    let job = with(train::job(), "/spec/trainer", json!({}));
    let (runtime, map) = (train::runtime(), object("v1", "ConfigMap", json!({})));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [job, runtime, map]});
    for file in [format!("{runtime}\n---\n{job}\n---\n{map}\n---\n"), list.to_string()] {
        let reading = read_file(file.as_bytes()).unwrap();
        assert_eq!(range(&reading), (5, 5, 1));
        assert_warns(&reading, &["does not create", "ClusterTrainingRuntime"]);
        assert_warns(&reading, &["does not create", "ConfigMap"]);
    }
    assert_error(read_file(format!("{job}\n---\n{job}").as_bytes()), &["line 3", "second job"]);
    assert_error(read_file(runtime.to_string().as_bytes()), &["kind", "TrainJob"]);
}

#[test]
fn a_patched_affinity_is_not_too_deep() {
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]});
    let path = "/template/spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let jobs = json!([with(json!({"name": "node"}), path, json!([term]))]);
    let patch =
        with(json!({"manager": "me"}), "/trainingRuntimeSpec/template/spec/replicatedJobs", jobs);
    let file = with(train::job(), "/spec/runtimePatches", json!([patch])).to_string();
    assert_eq!(read_file(file.as_bytes()).unwrap().spec.kubernetes.unwrap().node_affinity.len(), 1);
}

#[test]
fn a_job_file_is_not_taken_for_a_manifest() {
    for manifest in [YAML, "apiVersion: [", "apiversion: v1", "metadata: {}\nspec: {}"] {
        assert!(is_manifest(manifest.as_bytes()), "{manifest}");
    }
    for other in ["kind: TFJob\nrun: x", "run: |\n  apiVersion: v1\n", "run: [", ""] {
        assert!(!is_manifest(other.as_bytes()), "{other}");
    }
}
