//! What people type.

use std::fmt::Debug;
use std::str::FromStr;

use godwit_bus::{Identity, Servers};
use godwit_chaos_tests::Scenario;
use godwit_events::api::CheckpointRef;
use godwit_events::feed::Cursor;
use godwit_events::spec::{ArraySpec, Gpus, Image, JobSpec, Mount, Selector};
use godwit_events::tenants::Tenants;
use godwit_events::units::{ByteSize, Cpus, Span};
use godwit_events::{Digest, JobRef, Timestamp, TraceParent, codec};
use godwit_scheduler::Input;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::{submission, survives};
use crate::{Target, bytes_of};

/// A larger array takes the same paths, only more slowly.
const MOST_TASKS: u64 = 16;

pub(crate) const JOB_FILE: Target = Target {
    name: "job-file",
    try_input: |file| JobSpec::parse(file).is_ok_and(try_job),
    seeds: || {
        bytes_of(&[
            include_str!("../../../examples/trainer.yaml"),
            include_str!("../../../examples/elastic.yaml"),
            include_str!("../../../examples/horovod/train.yaml"),
            "{run: [a, b], gpus: 'H100:2', cpus: 500m, memory: 8Gi, array: 0-9:2%3, priority: -1}",
            "{run: a, gpu_memory: 20GB, image: r/i:1, mounts: '/a:/b:ro', secrets: [S], env: {A: 1}}",
            "{run: a, mig: 1g.10gb, after_ok: 1, time_limit: 1h30m, retries: 2, labels: {a: b}}",
            "\u{feff}run: &a x\r\nsetup: *a\r\non_disconnect: stop\r\nlease: 5s\r\n",
            r#"{"run": "a", "gpus": 0.25, "placement": {"spot": "never", "within": "node"}}"#,
        ])
    },
};

pub(crate) fn try_job(spec: JobSpec) -> bool {
    let sent = serde_json::to_value(&spec).expect("a spec is JSON");
    assert_eq!(JobSpec::from_value(sent).as_ref(), Ok(&spec), "the leader reads another job");
    if spec.array.as_ref().is_none_or(|array| array.len() as u64 <= MOST_TASKS) {
        survives(submission(spec));
    }
    true
}

pub(crate) const TENANT_FILE: Target = Target {
    name: "tenant-file",
    try_input: |file| {
        Tenants::parse(file).is_ok_and(|tenants| {
            survives(Input::SetTenants { tenants, dry_run: false });
            true
        })
    },
    seeds: || {
        bytes_of(&[
            include_str!("../../../examples/tenants.yaml"),
            "{half_life: 1d, tenants: {default: {guarantee: {h100: 0.5}, limit: 4, weight: 2}}}",
        ])
    },
};

pub(crate) const SCENARIO: Target = Target {
    name: "scenario",
    try_input: |file| Scenario::parse(file, "fuzzed").is_ok(),
    seeds: || {
        bytes_of(&[
            include_str!("../../scenarios/soak.yaml"),
            include_str!("../../scenarios/partitions.yaml"),
            include_str!("../../scenarios/region-loss.yaml"),
        ])
    },
};

pub(crate) const WORD: Target = Target {
    name: "word",
    try_input: |bytes| {
        str::from_utf8(bytes).is_ok_and(|text| {
            [
                reads_back::<ByteSize>(text),
                reads_back::<Cpus>(text),
                reads_back::<Span>(text),
                reads_back::<Timestamp>(text),
                reads_back::<Gpus>(text),
                reads_back::<ArraySpec>(text),
                reads_back::<Selector>(text),
                reads_back::<Image>(text),
                reads_back::<Mount>(text),
                reads_back::<JobRef>(text),
                reads_back::<Digest>(text),
                reads_back::<Cursor>(text),
                reads_back::<TraceParent>(text),
                text.parse::<CheckpointRef>().is_ok(),
                text.parse::<Identity>().is_ok(),
                text.parse::<Servers>().map(|servers| servers.to_string()).is_ok(),
            ]
            .contains(&true)
        })
    },
    seeds: || {
        bytes_of(&[
            "4.1Gi",
            "1e3",
            "1d2h3.5s",
            "2026-01-31T12:00:00.5+01:00",
            "A100:2..8",
            "0-100:10,7%8",
            "team=vision,exp!=old",
            "12_3",
            "tls://node.a:p%40ss@[::1]:4222,bus",
            "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01",
        ])
    },
};

fn reads_back<T: FromStr + Serialize + DeserializeOwned + PartialEq + Debug>(text: &str) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    assert_eq!(codec::from_json(&codec::to_json(&value)), Ok(value), "from {text:?}");
    true
}
