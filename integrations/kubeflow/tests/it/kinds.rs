//! Which pods each operator makes, and what cannot work.

use godwit_events::units::{ByteSize, Cpus, Span};
use godwit_kubeflow::Kind;

use super::*;

#[test]
fn a_pytorch_job_has_a_seat_for_each_pod() {
    let job = with(with_master(), "/spec/runPolicy/activeDeadlineSeconds", json!(3600));
    let job = with(job, &format!("{MASTER}/containers/0/args"), json!(["--epochs", "3"]));
    let job = with(job, &format!("{WORKER}/terminationGracePeriodSeconds"), json!(90));
    let reading = read(&with(job, &format!("{WORKER}/schedulerName"), json!("godwit")));
    assert_eq!(range(&reading), (6, 6, 2));
    let Reading { spec, gang, .. } = reading;
    assert_eq!((gang.fixed_seats, gang.companions, gang.workers_path), (3, 0, None));
    let names: Vec<_> = gang.scheduler_names.iter().map(|(_, name)| name.as_deref()).collect();
    assert_eq!(names, [None, Some("godwit")]);
    assert_eq!(gang.scheduler_names[0].0, "spec.pytorchReplicaSpecs.Master.template.spec");
    assert_eq!(json!(spec.run), json!(["trainer:1", "--epochs", "3"]));
    assert_eq!(spec.time_limit, Some(Span::from_secs(3600)));
    assert_eq!(spec.workload().unwrap().grace, Span::from_secs(90));
    assert_eq!((spec.name.as_deref(), spec.checkpoint), (Some("bert"), None));
}

#[test]
fn pods_without_gpus_are_companions() {
    let cpu = json!({"requests": {"cpu": 4}});
    let roles =
        json!({"PS": role("tensorflow", 3, cpu.clone()), "worker": role("tensorflow", 2, gpus(1))});
    let job = object("kubeflow.org/v1", "TFJob", json!({"tfReplicaSpecs": roles}));
    let reading = read(&job);
    assert_eq!((range(&reading), reading.gang.companions), ((2, 2, 1), 3));
    assert_eq!(reading.spec.cpus, Cpus(0));

    let reading = read(&with(job, "/spec/tfReplicaSpecs/worker", role("tensorflow", 2, cpu)));
    assert_eq!((range(&reading), reading.gang.companions), ((0, 0, 1), 5));
}

#[test]
fn a_launcher_that_waits_for_its_workers_is_not_waited_for() {
    assert_eq!(read(&mpi("v2beta1")).gang.companions, 1);
    let job = with(mpi("v2beta1"), "/spec/launcherCreationPolicy", json!("WaitForWorkersReady"));
    assert_eq!(read(&job).gang.companions, 0);
    let gang = read(&with(job, &format!("{LAUNCHER}/resources"), gpus(1))).gang;
    assert_eq!((gang.fixed_seats, gang.late_seats), (3, 1));
}

#[test]
fn a_seat_fits_the_largest_role() {
    let resources = json!({"limits": {"nvidia.com/gpu": 1, "memory": "8Gi", "cpu": 0.5}});
    let reading =
        read(&with(with_master(), &format!("{MASTER}/containers/0/resources"), resources));
    assert_eq!(range(&reading), (6, 6, 2));
    assert_eq!((reading.spec.cpus, reading.spec.memory), (Cpus(500), ByteSize(8 << 30)));
    assert_warns(&reading, &["Worker", "largest"]);
}

#[test]
fn one_pod_may_have_part_of_a_card() {
    let part = |resource: &str, replicas| {
        let worker = role("pytorch", replicas, json!({"limits": {resource: 1}}));
        with(pytorch(), "/spec/pytorchReplicaSpecs/Worker", worker)
    };
    assert_eq!(json!(read(&part("nvidia.com/mig-3g.40gb", 1)).spec)["mig"], "3g.40gb");
    let shared = json!(read(&part("nvidia.com/gpu.shared", 1)).spec);
    assert_eq!(shared["gpus"], "0.001");
    assert_eq!(
        shared["kubernetes"]["node_selector"]["godwit.io/gpu-resource"],
        "nvidia.com/gpu.shared"
    );
    assert_refused(&part("nvidia.com/mig-1g.5gb", 2), &["whole GPUs"]);
    assert_refused(&part("amd.com/gpu", 1), &["amd.com/gpu", "schedules only"]);
}

#[test]
fn what_cannot_work_is_refused_with_its_field() {
    let resources = format!("{WORKER}/containers/0/resources");
    for (pointer, value, words) in [
        ("/kind", json!("XGBoostJob"), ["kind", "PyTorchJob"]),
        ("/apiVersion", json!("kubeflow.org/v1beta2"), ["apiVersion", "kubeflow.org/v1"]),
        ("/metadata/name", json!("Bert_1"), ["metadata.name", "lower-case"]),
        ("/metadata/namespace", json!("a; b"), ["metadata.namespace", "lower-case"]),
        ("/spec/pytorchReplicaSpecs/Boss", role("pytorch", 1, gpus(1)), ["Boss", "Master, Worker"]),
        (
            "/spec/pytorchReplicaSpecs/Master",
            role("pytorch", 2, gpus(1)),
            ["replicas", "must be 1"],
        ),
        ("/spec/pytorchReplicaSpecs/Worker/replicas", json!("2"), ["replicas", "unquoted"]),
        ("/spec/pytorchReplicaSpecs/Worker/replicas", json!(-1), ["replicas", "whole number"]),
        ("/spec/pytorchReplicaSpecs/Worker/replicas", json!(0), ["spec", "no pods"]),
        ("/spec/pytorchReplicaSpecs/Worker/replicas", json!(65_536), ["gpus", "limit"]),
        ("/spec/runPolicy/managedBy", json!("kueue.x-k8s.io/multikueue"), ["managedBy", "remove"]),
        (&format!("{WORKER}/containers/0/name"), json!("main"), ["containers", "named pytorch"]),
        (&format!("{WORKER}/containers/0/args"), json!([3]), ["args[0]", "quotes"]),
        (&format!("{WORKER}/nodeName"), json!("a"), ["nodeName", "kubernetes.io/hostname"]),
        (&format!("{WORKER}/nodeselector"), json!({}), ["nodeselector", "mean nodeSelector"]),
        (&format!("{WORKER}/resourceClaims"), json!([{}]), ["resourceClaims", "nvidia.com/gpu"]),
        (&resources, json!({"limit": {"nvidia.com/gpu": 1}}), ["limit", "mean limits"]),
        (&resources, json!({"limits": {"gpu": 1}}), ["limits.gpu", "nvidia.com/gpu"]),
        (&resources, json!({"limits": {"nvidia.com/gpu": 0.5}}), ["gpu", "whole number"]),
        (&resources, json!({"requests": {"nvidia.com/gpu": 1}}), ["requests", "limit"]),
        (&resources, json!({"limits": {"memory": "8000m"}}), ["memory", "thousandths"]),
        (&resources, json!({"limits": {"memory": "8GB"}}), ["memory", "8G or 8Gi"]),
        (&resources, json!({"limits": {"cpu": 1}, "requests": {"cpu": 2}}), ["cpu", "over its"]),
    ] {
        assert_refused(&with(pytorch(), pointer, value), &words);
    }
    let roles = json!({"Worker": role("mpi", 1, gpus(1))});
    assert_refused(&with(mpi("v1"), "/spec/mpiReplicaSpecs", roles), &["Launcher", "required"]);
}

#[test]
fn what_is_not_honoured_is_said_and_nothing_else_is() {
    let stored = with(pytorch(), "/metadata/uid", json!("u-1"));
    assert_eq!(read(&stored).warnings, [""; 0]);
    let preferred = "affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";
    for (pointer, value, word) in [
        (&*format!("{WORKER}/affinity/podAffinity"), json!({"any": 1}), "placement.within"),
        (&format!("{WORKER}/affinity/podAntiAffinity"), json!({"any": 1}), "share a node"),
        (&format!("{WORKER}/{preferred}"), json!([{}]), "only required"),
        (&format!("{WORKER}/topologySpreadConstraints"), json!([{}]), "packs"),
        (&format!("{WORKER}/priorityClassName"), json!("high"), "priority in"),
        (&format!("{WORKER}/hostNetwork"), json!(true), "ports"),
        (&format!("{WORKER}/volumes"), json!([{"ephemeral": {"any": 1}}]), "bound claims"),
        (&format!("{WORKER}/containers/0/resources/limits/rdma~1hca"), json!(1), "not counted"),
        ("/spec/elasticPolicy/metrics", json!([{}]), "HorizontalPodAutoscaler"),
        ("/spec/runPolicy/schedulingPolicy/queue", json!("a"), "queues"),
        ("/metadata/labels/kueue.x-k8s.io~1queue-name", json!("a"), "Kueue"),
    ] {
        let reading = read(&with(stored.clone(), pointer, value));
        assert_warns(&reading, &[word]);
        assert_eq!(reading.warnings.len(), 1, "{pointer}");
    }
}

/// Every value in turn becomes each wrong thing. An API server's word is taken for some of them.
#[test]
fn no_damage_to_a_manifest_panics() {
    fn pointers(value: &Value, own: String, all: &mut Vec<String>) {
        let keyed = value.as_object().into_iter().flatten().map(|(k, v)| (k.replace('/', "~1"), v));
        let listed = value.as_array().into_iter().flatten().enumerate();
        for (key, inner) in keyed.chain(listed.map(|(index, item)| (index.to_string(), item))) {
            pointers(inner, format!("{own}/{key}"), all);
        }
        all.push(own);
    }
    let elastic =
        with(with_master(), "/spec/elasticPolicy", json!({"minReplicas": 1, "maxReplicas": 3}));
    let (mut accepted, mut refused) = (0, 0);
    for sound in [elastic, voda(&[("MIN_NP", "1"), ("MAX_NP", "4")]), train::job()] {
        for sound in [with(sound.clone(), "/metadata/uid", json!("u-1")), sound] {
            let mut all = Vec::new();
            pointers(&sound, String::new(), &mut all);
            let wrong =
                [json!(null), json!(0), json!(u64::MAX), json!("\0"), json!([[]]), json!({})];
            for (pointer, value) in all.iter().flat_map(|at| wrong.iter().map(move |it| (at, it))) {
                let object = with(sound.clone(), pointer, value.clone());
                if godwit_kubeflow::read(&object, None).is_ok() {
                    let made = godwit_kubeflow::to_create(&object, "bert-1", "lab", "godwit");
                    assert!(
                        Kind::of(
                            made["apiVersion"].as_str().unwrap(),
                            made["kind"].as_str().unwrap()
                        )
                        .is_some()
                    );
                    accepted += 1;
                } else {
                    refused += 1;
                }
            }
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}
