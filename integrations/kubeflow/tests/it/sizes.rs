//! Elastic jobs, Voda's variables, and what overrides a manifest.

use godwit_events::spec::{Every, Spot};
use godwit_events::units::Span;

use super::*;

fn bounded(job: Value, least: u32, most: u32) -> Value {
    with(job, "/spec/elasticPolicy", json!({"minReplicas": least, "maxReplicas": most}))
}

fn launching(job: Value, script: &str) -> Value {
    let job = with(job, &format!("{LAUNCHER}/command"), json!(["sh", "-c"]));
    with(job, &format!("{LAUNCHER}/args"), json!([script]))
}

fn horovod(job: Value, flags: &str) -> Value {
    let script = "--host-discovery-script /etc/mpi/discover_hosts.sh python train.py --max-np 99";
    launching(job, &format!("cd /work; /usr/bin/horovodrun {flags} {script}"))
}

#[test]
fn an_elastic_policy_gives_a_range_and_lets_godwit_resize() {
    let reading = read(&bounded(pytorch(), 1, 4));
    assert_eq!((range(&reading), reading.gang.fixed_seats), ((2, 8, 2), 0));
    assert_eq!(
        reading.gang.workers_path.unwrap(),
        ["spec", "pytorchReplicaSpecs", "Worker", "replicas"]
    );
    let terms = reading.spec.checkpoint.unwrap();
    assert_eq!((terms.grace, terms.every), (Span::from_secs(30), Every::Never));

    let reading = read(&bounded(with_master(), 1, 4));
    assert_eq!((range(&reading), reading.gang.fixed_seats), ((4, 8, 2), 1));
    assert_refused(&bounded(pytorch(), 3, 2), &["minReplicas", "maxReplicas"]);
}

#[test]
fn equal_bounds_fix_the_size_whatever_replicas_says() {
    assert_eq!(read(&bounded(pytorch(), 2, 2)).gang.workers_path, None);
    let reading = read(&bounded(pytorch(), 3, 3));
    assert_eq!(range(&reading), (6, 6, 2));
    assert!(reading.gang.workers_path.is_some() && reading.spec.checkpoint.is_none());
}

#[test]
fn workers_without_gpus_keep_their_number() {
    let job =
        with(bounded(pytorch(), 1, 4), &format!("{WORKER}/containers/0/resources"), json!({}));
    let reading = read(&job);
    assert_warns(&reading, &["elasticPolicy", "no GPUs"]);
    assert_eq!((reading.gang.companions, reading.gang.workers_path), (2, None));

    let job = with(mpi("v1"), "/spec/mpiReplicaSpecs/Worker", role("mpi", 2, json!({})));
    let warnings = read(&horovod(job, "-np 2 --min-np 1 --max-np 4")).warnings.concat();
    assert!(warnings.contains("no GPUs") && !warnings.contains("-np"), "{warnings}");
}

#[test]
fn vodas_variables_are_read_in_both_spellings() {
    for [least, most, preferred] in
        [["MIN_NP", "MAX_NP", "NP"], ["MIN_NUM_PROC", "MAX_NUM_PROC", "NUM_PROC"]]
    {
        let job = voda(&[
            (least, "1"),
            (most, "8"),
            (preferred, "4"),
            ("EPOCHS", "60"),
            ("JOB_PRIORITY", "2"),
        ]);
        let selector = "/spec/mpiReplicaSpecs/Worker/template/spec/nodeSelector";
        let reading = read(&with(job, selector, json!({"vodascheduler/accelerator": "nvidia-t4"})));
        assert_eq!(range(&reading), (1, 8, 1));
        assert_eq!((reading.spec.gpus_preferred, reading.spec.priority), (Some(4), -2));
        assert_eq!((reading.gang.total_steps, reading.gang.companions), (Some(60), 1));
        assert_eq!(
            reading.spec.kubernetes.unwrap().node_selector["vodascheduler/accelerator"],
            "nvidia-t4"
        );
    }
    assert_eq!(range(&read(&voda(&[("MAX_NP", "6")]))), (2, 6, 1));
    assert_eq!(range(&read(&voda(&[("NP", "16")]))), (2, 2, 1));
}

#[test]
fn vodas_variables_must_agree() {
    for (variables, word) in [
        (&[("MIN_NP", "0"), ("MAX_NP", "2")][..], "1 <= MIN_NP"),
        (&[("MIN_NP", "3"), ("MAX_NP", "2")], "MIN_NP <= MAX_NP"),
        (&[("MIN_NP", "1"), ("MIN_NUM_PROC", "2")], "differs"),
        (&[("MIN_NP", "1"), ("MAX_NP", "2"), ("NP", "3")], "outside"),
        (&[("MAX_NP", "many")], "whole number"),
        (&[("JOB_PRIORITY", "-1")], "from 0"),
    ] {
        assert_refused(&voda(variables), &["env[", word]);
    }
}

#[test]
fn horovods_processes_become_workers() {
    let two_slots = with(mpi("v2beta1"), "/spec/slotsPerWorker", json!(2));
    let launcher_works = with(mpi("v2beta1"), "/spec/runLauncherAsWorker", json!(true));
    let launcher_works = with(launcher_works, &format!("{LAUNCHER}/resources"), gpus(1));
    for (job, flags, least, most) in [
        (mpi("v1"), "-np 1 --min-np 1 --max-np 4", 1, 4),
        (mpi("v1"), "--num-proc=2 \\\n --max-num-proc='5'", 2, 5),
        (voda(&[("A", "3"), ("B", "7")]), "-np $(A) --max-np ${B}", 3, 7),
        (two_slots, "-np 3 --max-np 9", 2, 4),
        (launcher_works, "-np 3 --max-np 5", 3, 5),
    ] {
        assert_eq!(range(&read(&horovod(job, flags))), (least, most, 1), "{flags}");
    }
    let fixed = read(&launching(mpi("v1"), "horovodrun -np 2 --max-np 4 python train.py"));
    assert_eq!(range(&fixed), (2, 2, 1));
    assert_warns(&fixed, &["--host-discovery-script"]);
}

#[test]
fn a_job_is_never_given_fewer_workers_than_horovod_starts_with() {
    let declared = voda(&[("MIN_NP", "1"), ("MAX_NP", "4"), ("NP", "2")]);
    for job in [horovod(mpi("v1"), "-np 2 --min-np 1 --max-np 4"), horovod(declared, "-np $(NP)")] {
        let reading = read(&job);
        assert_eq!(range(&reading), (2, 4, 1));
        assert_warns(&reading, &["lower -np"]);
    }
    assert_refused(&horovod(mpi("v1"), "-np 8 --min-np 1 --max-np 4"), &["args", "lower -np"]);
}

fn annotated(job: Value, keys: &str) -> Value {
    with(job, "/metadata/annotations/godwit.io~1job", json!(keys))
}

#[test]
fn the_annotation_sets_a_job_files_keys() {
    let keys = "priority: 5\ntime-limit: 2h\nplacement: {spot: never}\ncheckpoint: true";
    let spec = read(&annotated(pytorch(), keys)).spec;
    assert_eq!((spec.priority, spec.time_limit), (5, Some(Span::from_secs(7200))));
    assert_eq!(spec.placement.spot, Spot::Never);
    assert_eq!(spec.checkpoint.unwrap().grace, Span::from_secs(30));

    let elastic = voda(&[("MIN_NP", "1"), ("MAX_NP", "8"), ("NP", "8")]);
    let reading = read(&annotated(elastic, "gpus: 2..4\ncheckpoint: false"));
    assert_eq!((range(&reading), reading.spec.checkpoint), ((2, 4, 1), None));
}

#[test]
fn the_annotation_cannot_misstate_the_pods() {
    for (keys, word) in [
        ("gpus: 2", "within the manifest's 4"),
        ("memory: 1Gi", "cannot be set"),
        ("kubernetes: {workload: {gpus_per_pod: 1}}", "cannot be set"),
        ("checkpoint: {signal: TERM}", "own checkpoints"),
        ("priority: high", "priority"),
        ("[", "YAML"),
    ] {
        assert_refused(&annotated(pytorch(), keys), &["godwit.io/job", word]);
    }
}
