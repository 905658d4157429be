//! The object that is created for a submitted manifest.

use godwit_kubeflow::to_create;

use super::*;

#[test]
fn it_is_managed_suspended_and_free_of_its_past() {
    let metadata = json!({
        "name": "bert", "uid": "u-1", "resourceVersion": "7", "labels": {"team": "a"},
        "annotations": {"godwit.io/job": "priority: 1", "godwit.io/job-id": "3"},
    });
    let job =
        with(with(with_master(), "/metadata", metadata), "/status", json!({"conditions": []}));
    let job = with(job, &format!("{WORKER}/containers/0/resources/limits/cpu"), json!(0.5));
    let made = to_create(&job, "bert-12", "lab", "ours");
    assert_eq!(
        made["metadata"],
        json!({
            "name": "bert-12", "namespace": "lab",
            "labels": {"team": "a", "godwit.io/managed": "true"},
            "annotations": {"godwit.io/job": "priority: 1"},
        })
    );
    assert_eq!((made.get("status"), &made["spec"]["runPolicy"]["suspend"]), (None, &json!(true)));
    assert_eq!(made.pointer(WORKER).unwrap()["containers"][0]["resources"]["limits"]["cpu"], "0.5");
    let names: Vec<_> =
        read(&made).gang.scheduler_names.into_iter().map(|it| it.1.unwrap()).collect();
    assert_eq!(names, ["ours", "ours"]);
    assert_eq!(to_create(&train::job(), "bert-12", "lab", "ours")["spec"]["suspend"], true);
}

#[test]
fn only_a_job_of_vodas_is_told_its_new_name() {
    for (other, name) in [("MIN_NP", "bert-12"), ("RATE", "bert")] {
        let made =
            to_create(&voda(&[("JOB_NAME", "bert"), (other, "1")]), "bert-12", "lab", "ours");
        assert_eq!(made.pointer(LAUNCHER).unwrap()["env"][0]["value"], name);
    }
}
