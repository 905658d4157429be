//! Kubeflow's manifests at the command line. The bridge's own tests run them.

use godwit_events::api::JobState;
use serde_json::Value;

use crate::cluster::{Cluster, GODWIT, Outcome, isolated};

pub(crate) const MANIFEST: &str = "\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: bert, namespace: lab}
spec:
  elasticPolicy: {minReplicas: 1, maxReplicas: 4}
  pytorchReplicaSpecs:
    Worker:
      template:
        spec:
          priorityClassName: high
          containers:
            - {name: pytorch, image: trainer, resources: {limits: {nvidia.com/gpu: 2}}}
";

#[test]
fn a_manifest_is_checked_without_a_cluster() {
    let folder = Cluster::unstarted();
    let offline = |args: &[&str]| Outcome::of(isolated(GODWIT, &folder.scratch()).args(args));
    folder.write("good.yaml", MANIFEST);
    folder.write("bad.yaml", MANIFEST.replace("limits", "limit"));

    let passed = offline(&["validate", "good.yaml"]);
    assert_eq!(passed.stdout, "good.yaml: ok\n");
    passed
        .assert_error(0, &["warning: good.yaml: line 10", "priorityClassName", "godwit.io/tenant"]);
    let verdicts: Value =
        serde_json::from_str(&offline(&["validate", "--json", "good.yaml"]).stdout).unwrap();
    assert_eq!(verdicts[0]["warnings"].as_array().unwrap().len(), 2);

    for (args, words) in [
        (&["validate", "bad.yaml"][..], ["line 12", "did you mean limits?"]),
        (&["submit", "bad.yaml"], ["line 12", "did you mean limits?"]),
        (&["submit", "good.yaml", "--memory", "1Gi"], ["error: --memory", "Kubeflow job"]),
        (&["submit", "good.yaml", "--env", "A=1"], ["error: --env", "Kubeflow job"]),
        (&["submit", "good.yaml", "--gpus", "16"], ["error: --gpus", "2..8"]),
        (&["submit", "good.yaml", "--resume-from", "1"], ["--resume-from", "own checkpoints"]),
        (&["drill", "good.yaml"], ["drill", "job file"]),
    ] {
        offline(args).assert_error(2, &words);
    }
}

#[test]
fn a_submitted_manifest_waits_for_kubernetes_and_names_its_object() {
    let cluster = Cluster::start("");
    cluster.write("bert.yaml", MANIFEST);
    let flags = ["--priority", "3", "--gpus", "4..6", "--label", "team=a"];
    let submitted: Value = cluster.json(&[&["submit", "bert.yaml"], &flags[..]].concat());
    assert!(submitted["warnings"].to_string().contains("priorityClassName"), "{submitted}");

    // Agents would have taken it before a later job, had they been allowed to.
    cluster.ok(&["run", "--no-workdir", "--", "true"]);
    let job = cluster.status("bert");
    let range = job.spec.gpu_range();
    assert_eq!((job.state, job.attempts.len()), (JobState::Pending, 0));
    assert_eq!((job.priority, range.min, range.max, &*job.labels["team"]), (3, 4, 6, "a"));

    let object = format!("PyTorchJob lab/bert-{}", job.id);
    assert!(cluster.ok(&["status", "bert"]).contains(&object));
    let selector = format!("-l training.kubeflow.org/job-name=bert-{}", job.id);
    cluster.run(&["logs", "bert"]).assert_error(2, &[&object, "kubectl -n lab logs", &selector]);
    cluster.run(&["exec", "bert", "--", "true"]).assert_error(2, &["kubectl -n lab exec"]);
}
