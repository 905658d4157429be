//! Asking for part of a GPU, and the cards that can give it.

use godwit_events::spec::{GpuPart, Intensity, JobSpec};
use godwit_events::units::{ByteSize, GpuAmount};
use godwit_events::{Gpu, Locality, Mig, MigSlice, NodeInfo, Portion};
use serde_json::json;

const GIB: u64 = 1 << 30;

/// Every job accepted here is also checked to be a valid job file once stored.
fn job(fields: &str) -> JobSpec {
    let spec = JobSpec::parse(format!("run: x\n{fields}").as_bytes());
    let spec = spec.unwrap_or_else(|error| panic!("{fields}: {error}"));
    assert_eq!(JobSpec::parse(&serde_json::to_vec(&spec).unwrap()).as_ref(), Ok(&spec));
    spec
}

fn at_least(milli: u32, gib: u64) -> Option<GpuPart> {
    Some(GpuPart::AtLeast { milli, memory: ByteSize(gib * GIB) })
}

#[test]
fn a_part_of_a_card_is_asked_for_in_three_ways() {
    for quarter in ["0.25", ".25", "'0.250'", "H100:0.25", "gpu:0.25"] {
        assert_eq!(job(&format!("gpus: {quarter}")).gpu_part(), at_least(250, 0), "{quarter}");
    }
    let from_json = JobSpec::from_value(json!({"run": "x", "gpus": 0.07})).unwrap();
    assert_eq!(from_json.gpu_part(), at_least(70, 0));
    assert_eq!(job("gpus: 0.999").gpu_part(), at_least(999, 0));
    assert_eq!(job("gpu_memory: 10Gi").gpu_part(), at_least(1, 10));
    assert_eq!(job("gpus: 0.1\ngpu_memory: 10Gi").gpu_part(), at_least(100, 10));
    for slice in ["3g.40gb", "3G.40GB", "MIG 3g.40gb", "nvidia.com/mig-3g.40gb"] {
        assert_eq!(job(&format!("mig: {slice}")).gpu_part(), Some(GpuPart::Mig("3g.40gb".into())));
    }
    for whole in ["", "gpus: 1.0", "gpus: 0.0", "gpus: 1\ngpu_memory: 10Gi"] {
        assert_eq!(job(whole).gpu_part(), None, "{whole}");
    }
    assert_eq!(job("gpus: 0.5\nGPU-Intensity: Heavy").gpu_intensity, Some(Intensity::Heavy));
}

#[test]
fn secrets_are_names_in_a_list_or_a_mapping() {
    let secrets = |written| json!(job(&format!("secrets: {written}")).secrets);
    assert_eq!(secrets("TOKEN"), json!({"TOKEN": "TOKEN"}));
    assert_eq!(secrets("[A, B]"), json!({"A": "A", "B": "B"}));
    assert_eq!(secrets("{TOKEN: hub.read-only}"), json!({"TOKEN": "hub.read-only"}));
    let pasted = JobSpec::parse(b"run: x\nsecrets: {TOKEN: 'hunter2/=='}").unwrap_err().to_string();
    assert!(pasted.contains("not its value") && !pasted.contains("hunter2"), "{pasted}");
}

#[test]
fn a_request_that_no_card_could_mean_is_refused() {
    for (fields, field, advice) in [
        ("gpus: 1.5", "gpus", "more than one GPU"),
        ("gpus: 0.0005", "gpus", "thousandth"),
        ("gpus: 0.25..1", "gpus", "whole number"),
        ("gpus: -0.5", "gpus", "write"),
        ("gpus: 0,25", "gpus", "write"),
        ("gpus: 0.5\ngpus_per_node: 1", "gpus_per_node", "whole GPUs"),
        ("gpus: 0\ngpu_memory: 1Gi", "gpu_memory", "0 GPUs"),
        ("mig: 3g", "mig", "3g.40gb"),
        ("mig: 0g.5gb", "mig", "3g.40gb"),
        ("mig: 3g.40gb\ngpus: 1", "gpus", "one slice"),
        ("mig: 3g.40gb\ngpu_memory: 1Gi", "gpu_memory", "one slice"),
        ("gpu_intensity: medium", "gpu_intensity", "heavy"),
        ("secrets: {A: ../b}", "secrets.A", "no dot first"),
        ("secrets: [hub-token]", "secrets.hub-token", "variable's name"),
        ("secrets: [A]\nenv: {A: b}", "secrets.A", "also set under env"),
        ("secrets: [CUDA_VISIBLE_DEVICES]", "secrets.CUDA_VISIBLE_DEVICES", "set by Godwit"),
        ("env: {CUDA_MPS_PIPE_DIRECTORY: /}", "env.CUDA_MPS_PIPE_DIRECTORY", "set by Godwit"),
    ] {
        let error = JobSpec::parse(format!("run: x\n{fields}").as_bytes()).expect_err(fields);
        assert_eq!(error.field.as_deref(), Some(field), "{error}");
        assert!(error.message.contains(advice) && error.line.is_some(), "{fields}: {error}");
    }
}

#[test]
fn every_amount_reads_back_exactly() {
    for milli in (0..3_000).chain([10_000, 100_000, 4_294_967_294_999]) {
        let amount = GpuAmount(milli);
        assert_eq!(amount.to_string().parse(), Ok(amount));
        assert_eq!(serde_json::from_value::<GpuAmount>(json!(amount)).unwrap(), amount);
    }
    assert_eq!(json!([GpuAmount(8_000), GpuAmount(250)]).to_string(), "[8,0.25]");
    for odd in ["", "-1", "1/4", "25%", "0.0001", "4294967296", "nan"] {
        assert!(odd.parse::<GpuAmount>().is_err(), "{odd}");
    }
}

fn slice(profile: &str, start: u8, size: u8) -> MigSlice {
    MigSlice { profile: profile.into(), start, size }
}

#[test]
fn a_slice_counts_by_its_memory() {
    let half = Portion::Mig(slice("3g.40gb", 4, 4));
    assert_eq!((half.milli(), half.to_string().as_str()), (500, "3g.40gb"));
    assert_eq!(Portion::Fraction { milli: 250 }.memory_of(ByteSize(80 * GIB)), ByteSize(20 * GIB));
}

#[test]
fn a_node_cannot_describe_slices_that_no_card_could_hold() {
    let validate = |change: &dyn Fn(&mut Mig)| {
        let mut mig = Mig { profiles: Mig::known_profiles("h100-80gb"), ..Mig::default() };
        change(&mut mig);
        let (uuid, model, locality) = ("GPU-a".into(), "h100-80gb".into(), Locality::default());
        let gpus = vec![Gpu { uuid, model, memory: ByteSize(80 * GIB), locality, mig: Some(mig) }];
        let [address, region, version] = ["127.0.0.1", "east", "1"].map(String::from);
        NodeInfo { address, region, version, gpus, ..NodeInfo::default() }.validate()
    };
    let halves = || vec![slice("4g.40gb", 0, 4), slice("3g.40gb", 4, 4)];
    assert_eq!(validate(&|mig| mig.fixed = halves()), Ok(()));
    let faults: [&dyn Fn(&mut Mig); 7] = [
        &|mig| (mig.fixed, mig.switchable) = (halves(), true),
        &|mig| mig.fixed = vec![slice("4g.40gb", 0, 4), slice("1g.10gb", 3, 1)],
        &|mig| mig.fixed = vec![slice("3g.40gb", 255, 4)],
        &|mig| mig.fixed = vec![slice("9g.90gb", 0, 4)],
        &|mig| mig.profiles[0].starts = vec![8],
        &|mig| mig.profiles[0].size = 0,
        &|mig| mig.profiles[0].name = "\x1b[2J".into(),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        assert!(validate(fault).is_err_and(|why| why.starts_with("gpus.mig: ")), "fault {number}");
    }
}
