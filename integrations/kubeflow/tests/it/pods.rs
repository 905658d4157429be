//! What a pod asks of a node.

use std::collections::BTreeMap;

use godwit_events::kubernetes::{Effect, Taint};
use godwit_events::units::{ByteSize, Cpus};
use godwit_kubeflow::{needs, quantity_milli};

use super::*;

const TERMS: &str =
    "affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

#[test]
fn quantities_are_kubernetes_own() {
    for (text, milli) in [
        ("2", 2_000),
        ("500m", 500),
        (".5", 500),
        ("1.5Gi", 1_610_612_736_000),
        ("1k", 1_000_000),
        ("1e3", 1_000_000),
        ("1E", 10u128.pow(21)),
        ("1Ei", 1000 << 60),
        ("1500u", 2),
        ("1e-99", 1),
    ] {
        assert_eq!(quantity_milli(text), Some(milli), "{text}");
    }
    for text in ["", ".", "1K", "8GB", "8gi", "1 Gi", "-1", "1.2.3", "Gi", "1e", "1e99"] {
        assert_eq!(quantity_milli(text), None, "{text}");
    }
}

#[test]
fn containers_add_up_as_for_kube_scheduler() {
    let cpu = |cpus: u32| json!({"resources": {"requests": {"cpu": cpus}}});
    let sidecar = with(cpu(1), "/restartPolicy", json!("Always"));
    let limits =
        json!({"cpu": 8, "memory": "1Gi", "nvidia.com/gpu": "2", "nvidia.com/mig-1g.5gb": 0});
    let main = with(cpu(2), "/resources/limits", limits);
    for (init, cpus) in [
        (json!([]), 3),
        (json!([cpu(5)]), 5),
        (json!([sidecar]), 4),
        (json!([cpu(5), sidecar]), 5),
        (json!([sidecar, cpu(5)]), 6),
    ] {
        let pod = json!({"containers": [main, cpu(1)], "initContainers": init, "overhead": {"cpu": "250m"}});
        let needs = needs(&pod).unwrap();
        assert_eq!(
            (needs.cpus, needs.memory),
            (Cpus(cpus * 1000 + 250), ByteSize(1 << 30)),
            "{init}"
        );
        assert_eq!(needs.devices, BTreeMap::from([("nvidia.com/gpu".into(), 2)]));
    }
    let own = json!({"requests": {"cpu": 7}, "limits": {"cpu": 9, "memory": "2Gi"}});
    let needs = needs(&json!({"containers": [cpu(1)], "resources": own})).unwrap();
    assert_eq!((needs.cpus, needs.memory), (Cpus(7000), ByteSize(2 << 30)));
}

#[test]
fn seats_go_only_where_every_role_may() {
    let zone =
        |zones| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": zones}]});
    let not_b =
        json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["b"]}]});
    let mut job = with_master();
    for (pod, path, value) in [
        (MASTER, "nodeSelector", json!({"disk": "ssd"})),
        (MASTER, TERMS, json!([zone(["east"]), zone(["west"]), {}])),
        (WORKER, TERMS, json!([not_b])),
        (MASTER, "tolerations", json!([{"operator": "Exists"}])),
        (
            WORKER,
            "tolerations",
            json!([{"key": "team", "value": "a", "effect": "", "tolerationSeconds": 5}]),
        ),
    ] {
        job = with(job, &format!("{pod}/{path}"), value);
    }
    let reading = read(&job);
    assert_warns(&reading, &["suit both"]);
    let rules = reading.spec.kubernetes.unwrap().rules();
    for (name, zone, disk, team, admits) in [
        ("a", "west", "ssd", "a", true),
        ("b", "west", "ssd", "a", false),
        ("a", "north", "ssd", "a", false),
        ("a", "west", "hdd", "a", false),
        ("a", "west", "ssd", "b", false),
    ] {
        let labels = [("metadata.name", name), ("zone", zone), ("disk", disk)];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        let taint = Taint { key: "team".into(), value: team.into(), effect: Effect::NoSchedule };
        assert_eq!(rules.admit(&labels, &[taint]), admits, "{name} {zone} {disk} {team}");
    }
    let clash = with(job, &format!("{WORKER}/nodeSelector/disk"), json!("hdd"));
    assert_refused(&clash, &["\"ssd\" and \"hdd\""]);
}

#[test]
fn an_affinity_that_no_pod_could_have_is_refused() {
    for (term, word) in [
        (
            json!({"matchExpressions": [{"key": "a", "operator": "in", "values": ["b"]}]}),
            "In, NotIn",
        ),
        (json!({"matchExpressions": [{"key": "a", "operator": "In"}]}), "at least one value"),
        (
            json!({"matchFields": [{"key": "zone", "operator": "In", "values": ["b"]}]}),
            "metadata.name",
        ),
    ] {
        assert_refused(&with(pytorch(), &format!("{WORKER}/{TERMS}"), json!([term])), &[word]);
    }
}
