//! The made-up nodes and jobs. Both follow from their numbers, so every run has the same.

use godwit_events::agent::Join;
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{Gpu, Incarnation, Locality, NodeInfo, NodeName, TenantName};
use serde_json::{Value, json};
use uuid::Uuid;

const GPUS_PER_NODE: u16 = 8;
pub(super) const TENANTS: usize = 4;
const NODES_PER_RACK: u32 = 16;

pub(super) fn node(number: u32) -> (NodeName, Join) {
    let name = format!("bench-{number:05}");
    let gpu = |index: u16| Gpu {
        uuid: format!("GPU-{}", Uuid::from_u64_pair(number.into(), index.into())),
        model: "h100-80gb".into(),
        memory: ByteSize(80 << 30),
        locality: Locality { nvlink: Some(0), pcie_switch: Some(index / 2), numa: Some(index / 4) },
        mig: None,
    };
    let info = NodeInfo {
        address: format!("{name}.invalid"),
        region: "bench".into(),
        rack: Some(format!("rack-{}", number / NODES_PER_RACK)),
        spot: true,
        cpus: Cpus(128_000),
        memory: ByteSize(1 << 40),
        gpus: (0..GPUS_PER_NODE).map(gpu).collect(),
        simulated: true,
        version: env!("CARGO_PKG_VERSION").into(),
        ..NodeInfo::default()
    };
    let incarnation = Incarnation { disk: Uuid::from_u128(number.into()), boot: Uuid::nil() };
    (name.parse().expect("a valid name"), Join { cluster: None, incarnation, info })
}

pub(super) fn tenant(number: usize) -> TenantName {
    format!("bench-{}", number % TENANTS + 1).parse().expect("a valid name")
}

/// Each has arguments of its own, and can save.
pub(super) fn job(number: u64, gpus: &str) -> Value {
    let run = ["python", "train.py", "--seed", &number.to_string()];
    json!({"run": run, "gpus": gpus, "checkpoint": true})
}

/// Of every 101 jobs, 86 need one GPU, 13 part or all of a node, one two nodes, and one is elastic.
pub(super) fn mixed_job(number: u64) -> Value {
    // A stride through a prime number of places scatters the sizes, and deals them to every tenant.
    let gpus = match number * 37 % 101 {
        0 => "16",
        1 => "1..4",
        2..4 => "8",
        4..8 => "4",
        8..15 => "2",
        _ => "1",
    };
    job(number, gpus)
}
