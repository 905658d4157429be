//! A job file means what its author wrote, or is refused with the field and the fix.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use godwit_events::limits::{MAX_JOB_FILE_BYTES, MAX_SPEC_BYTES};
use godwit_events::spec::{
    self, ArraySpec, CheckpointSpec, Every, GpuRange, JobSpec, Run, Selector, Signal, SpecError,
};
use godwit_events::units::Span;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

const FULL: &str = "\
name: ft-8b
kind: llama-8b
run: |
  cd src
  torchrun train.py
run_on: first
gpus: 2..8
gpus_preferred: 4
gpus_per_node: 2
gpu_memory: 20Gi
gpu_model: [H100, A100 80GB]
cpus: 500m
memory: 64 GB
env: {LR: 1e-4, city: Zürich}
workdir: .
priority: -5
retries: 2
time_limit: 1-12:00:00
placement: {spot: prefer, regions: east, within: rack}
checkpoint:
  {complete: ok/DONE, per_node: yes, grace: 90s, every: 10m, keep: 1, signal: sigusr1, path: /ckpt}
on_disconnect: keep
labels: {team: vision}
array: 0-63%8
";

/// Every job accepted here is also checked to be a valid job file once stored.
fn parse(file: impl AsRef<[u8]>) -> JobSpec {
    let spec = JobSpec::parse(file.as_ref()).unwrap_or_else(|error| panic!("{error}"));
    let stored = serde_json::to_vec(&spec).unwrap();
    assert_eq!(JobSpec::parse(&stored).as_ref(), Ok(&spec));
    assert_eq!(serde_json::from_slice::<JobSpec>(&stored).unwrap(), spec);
    spec
}

fn job(fields: &str) -> JobSpec {
    parse(format!("run: x\n{fields}"))
}

fn refusal(file: impl AsRef<[u8]>) -> SpecError {
    JobSpec::parse(file.as_ref()).expect_err(&String::from_utf8_lossy(file.as_ref()))
}

/// Each case is one line of YAML, the field blamed and part of the message.
fn assert_refused(cases: &[(&str, &str, &str)]) {
    for (yaml, field, reason) in cases {
        let error = refusal(format!("{{run: x,\n {yaml}}}"));
        assert_eq!(
            (error.field.as_deref(), error.line),
            (Some(*field), Some(2)),
            "{yaml}: {error}"
        );
        assert!(error.message.contains(reason), "{yaml}: {error}");
        assert!(!error.to_string().contains(char::is_control), "{yaml}: {error:?}");
    }
}

#[test]
fn a_full_job_has_one_stored_form() {
    let stored = json!({
        "name": "ft-8b", "kind": "llama-8b", "run": "cd src\ntorchrun train.py\n",
        "run_on": "first", "gpus": "2..8", "gpus_preferred": 4, "gpus_per_node": 2,
        "gpu_memory": "20Gi", "gpu_model": ["h100", "a100-80gb"], "cpus": "0.5", "memory": "64G",
        "env": {"LR": "1e-4", "city": "Zürich"}, "workdir": ".", "priority": -5, "retries": 2,
        "time_limit": "1d12h",
        "placement": {"spot": "prefer", "regions": ["east"], "within": "rack"},
        "checkpoint": {
            "complete": "ok/DONE", "per_node": true, "grace": "1m30s", "every": "10m", "keep": 1,
            "signal": "USR1", "path": "/ckpt",
        },
        "labels": {"team": "vision"}, "array": "0-63%8",
    });
    assert_eq!(json!(parse(FULL)), stored);
    assert_eq!(json!(job("priority: 0\nenv:\nimage: null\nplacement: {}")), json!({"run": "x"}));
    assert_eq!(job(""), JobSpec::new(Run::Shell("x".into())));
}

#[test]
fn encodings_and_line_endings_change_nothing() {
    let expected = parse(FULL);
    let utf16 = |bom: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("{bom}{FULL}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let tabbed_json = format!("{:#}", json!(expected)).replace("  ", "\t").replace(": ", ":\t");
    for file in [
        format!("\u{feff}{FULL}").into_bytes(),
        FULL.replace('\n', "\r\n").into_bytes(),
        format!("# A comment\n---\n{FULL}---\n").into_bytes(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        format!("\t{tabbed_json}").into_bytes(),
    ] {
        assert_eq!(parse(file), expected);
    }
    assert_eq!(parse(r#"{"run":"\ud83d\ude00 a\/b"}"#).run, Run::Shell("😀 a/b".into()));
}

#[test]
fn yaml_keeps_the_text_that_was_written() {
    for text in ["1e-4", "1.10", "no", "on", "True", "012", "0x1F", "1:30", "-0", ".nan", "1_000"] {
        assert_eq!(job(&format!("env:\n  V: {text}")).env["V"], text);
        assert_eq!(job(&format!("labels:\n  {text}: {text}")).labels[text], text);
    }
    assert_eq!(parse(r#"{"run": "x", "env": {"V": 1.10}}"#).env["V"], "1.10");
    assert_eq!(job("placement: {regions: [no]}").placement.regions, ["no"]);
    assert_eq!(job("workdir: ~").workdir.unwrap(), "~");
    assert_eq!(parse("run: true").run, Run::Shell("true".into()));
    let args = ["sleep", "10", "1.0", "null", "~", "99999999999999999999999"];
    let run = parse(format!("run: [{}]", args.join(", "))).run;
    assert_eq!(run, Run::Args(args.map(String::from).into()));
    assert!(refusal("run: ! grep error log").message.contains("quotes"));
}

#[test]
fn keys_and_keywords_may_vary_in_spelling() {
    let varied =
        "RUN: x\ntime-limit: 1h\nrunOn: FIRST\nPlacement: {Spot: Never}\nenv: {a: 1, A: 2}";
    let standard = "time_limit: 1h\nrun_on: first\nplacement: {spot: never}\nenv: {a: 1, A: 2}";
    assert_eq!(parse(varied), job(standard));
    // A flag laid over the file must replace its key, not sit beside it.
    let mut value = spec::read_value(varied.as_bytes()).unwrap();
    value["time_limit"] = json!("2h");
    assert_eq!(JobSpec::from_value(value).unwrap().time_limit, Some(Span::from_secs(7200)));
    let twice = JobSpec::from_value(json!({"run": "x", "Run": "y"})).unwrap_err();
    assert_eq!(twice.to_string(), "run: is given twice; remove one");
}

#[test]
fn anchors_and_merges_work() {
    let spec = job("env: &shared {A: 1, B: 2}\nlabels: {B: 3, <<: *shared}");
    assert_eq!(json!(spec.labels), json!({"A": "1", "B": "3"}));
}

#[test]
fn an_unknown_key_suggests_the_nearest() {
    assert_refused(&[
        ("gpu: 1", "gpu", "did you mean gpus?"),
        ("memroy: 1Gi", "memroy", "did you mean memory?"),
        ("command: x", "command", "did you mean run?"),
        ("spot: never", "spot", "did you mean spot, under placement?"),
        ("placement: {region: a}", "placement.region", "did you mean regions?"),
        ("checkpoint: {retries: 1}", "checkpoint.retries", "retries, at the top level"),
        (
            "checkpoint: {zzz: null}",
            "checkpoint.zzz",
            "the keys here are preset, complete, per_node",
        ),
        ("run: y", "run", "twice"),
        ("env: {A: 1, A: 2}", "env.A", "twice"),
    ]);
    assert_eq!(refusal("name: a").field.unwrap(), "run");
}

#[test]
fn a_lease_needs_a_job_that_stops_and_a_length_that_can_be_renewed() {
    assert_refused(&[
        ("lease: 30s", "lease", "on_disconnect: stop"),
        ("on_disconnect: STOP, lease: 10ms", "lease", "at least 1s"),
        ("on_disconnect: stop, lease: 2h", "lease", "limit of 1h"),
    ]);
}

#[test]
fn extreme_numbers_name_their_field() {
    let fields = "gpus nodes gpus_per_node gpus_preferred gpu_memory cpus memory retries \
                  time_limit array";
    for field in fields.split(' ') {
        for number in ["1E", "NaN", ".inf", "-1", "4294967295e9", "18446744073709551615", "1e999"] {
            assert_refused(&[(&format!("{field}: {number}"), field, "")]);
        }
    }
    assert_refused(&[
        ("nodes: 4096, gpus_per_node: 65536", "nodes", "limit"),
        ("nodes: 4294967295, gpus_per_node: 4294967295", "gpus_per_node", "limit"),
        ("priority: 2147483648", "priority", "out of range"),
        ("retries: -1", "retries", "negative"),
        ("memory: 8000m", "memory", "milli or mega"),
        ("memory: 64", "memory", "without a unit"),
        ("time_limit: 1:30", "time_limit", "hours or minutes"),
        ("time_limit: 0", "time_limit", "leave it out"),
        ("array: 0-100000", "array", "limit"),
        ("array: 0-4294967295", "array", "too many"),
        ("array: '0-4000000000,5'", "array", "too many"),
    ]);
}

#[test]
fn fields_must_agree() {
    assert_refused(&[
        ("gpus: 8, nodes: 2, gpus_per_node: 4", "nodes", "with gpus"),
        ("nodes: 2", "nodes", "gpus_per_node"),
        ("gpus: 8..2", "gpus", "backwards"),
        ("gpus: 0..2", "gpus", "start at 0"),
        ("gpus: 2...8", "gpus", "2..8"),
        ("gpus: H100", "gpus", "H100:8"),
        ("gpus: 4..10, gpus_per_node: 4", "gpus", "10 is not a multiple"),
        ("gpus: 2..8, gpus_preferred: 9", "gpus_preferred", "outside"),
        ("nodes: 1..4, gpus_per_node: 2, gpus_preferred: 3", "gpus_preferred", "multiple"),
        ("gpus_per_node: 0", "gpus_per_node", "at least 1"),
        ("gpus: 0, gpu_model: h100", "gpu_model", "0 GPUs"),
        ("gpus: H100:8, gpu_model: a100", "gpu_model", "leaves out h100"),
        ("nodes: 2, gpus_per_node: 8, placement: {within: node}", "placement.within", "2 nodes"),
    ]);
}

#[test]
fn unsafe_or_misshapen_values_are_refused() {
    assert_refused(&[
        ("name: 12", "name", "job id"),
        ("name: 12_3", "name", "job id"),
        (r#"name: "a\e[2J""#, "name", "control"),
        (r#"labels: {a: "x\u202Ey"}"#, "labels.a", "control"),
        ("labels: {a=b: c}", "labels.a=b", "cannot hold"),
        (r#"env: {A: "\0"}"#, "env.A", "NUL"),
        ("env: {A: null}", "env.A", "no value"),
        ("env: {A: [1]}", "env.A", "not a list"),
        ("env: {A: }", "env.A", "no value"),
        (r#"after_ok: "a\n""#, "after_ok", "control"),
        ("env: [A=1]", "env", "mapping"),
        ("env: {A-B: 1}", "env.A-B", "letters"),
        ("env: {GODWIT_JOB_ID: 1}", "env.GODWIT_JOB_ID", "set by Godwit"),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "env.CUDA_VISIBLE_DEVICES", "set by Godwit"),
        ("placement: [never]", "placement", "mapping"),
        ("placement: {spot: no}", "placement.spot", "allow, prefer, never, only"),
        ("checkpoint: {complete: ../DONE}", "checkpoint.complete", "inside"),
        ("checkpoint: {complete: /DONE}", "checkpoint.complete", "inside"),
        ("checkpoint: {path: ckpt}", "checkpoint.path", "absolute"),
        ("checkpoint: {keep: 0}", "checkpoint.keep", "at least 1"),
        ("checkpoint: {every: 0}", "checkpoint.every", "never"),
        ("checkpoint: {signal: KILL}", "checkpoint.signal", "TERM"),
        ("array: 10", "array", "ambiguous"),
        ("array: 0-9%0", "array", "no task"),
    ]);
    assert!(!refusal("\"\\e[2J\": 1").to_string().contains('\x1b'));
    for run in ["''", "[]", "['']", "{a: b}", "\"a\\0\""] {
        assert_eq!(refusal(format!("run: {run}")).field.unwrap(), "run");
    }
}

#[test]
fn broken_and_oversized_files_are_refused() {
    let bomb = (1..12).fold("a0: &a0 [x, x]\n".to_owned(), |file, level| {
        format!("{file}a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))
    });
    for (file, reason) in [
        (String::new(), "empty"),
        ("# Nothing\n".into(), "empty"),
        ("- run: x".into(), "mapping"),
        ("run: x\n---\nrun: y".into(), "line 3: a second"),
        ("run: x\nenv:\n\tA: 1".into(), "spaces"),
        ("run: echo a: b".into(), "quote"),
        ("{\"run\": \"x\"".into(), "not valid"),
        ("run: x\n\0gpus: 8".into(), "line 2: this is not UTF-8"),
        ("```yaml\nrun: x\n```".into(), "Line 1 is a Markdown fence"),
        ("// A job\n{\"run\": \"x\"}".into(), "Line 1 is a // comment"),
        ("name: a\nrun:\u{a0}x".into(), "Line 2 has a no-break space"),
        ("run: &a [*a]".into(), "itself"),
        (bomb, "aliases"),
        (format!("run: {}", "[".repeat(40) + &"]".repeat(40)), "nested"),
        (format!("run: {}", "[".repeat(100_000)), "line 1"),
        (format!("run: {}", "x".repeat(MAX_SPEC_BYTES)), "run: makes the job"),
        (format!("run: x\n#{}", "x".repeat(MAX_JOB_FILE_BYTES)), "over the limit"),
    ] {
        let error = refusal(file).to_string();
        assert!(error.contains(reason), "expected {reason:?} in {error:?}");
    }
    assert!(refusal(b"run: caf\xe9").message.contains("UTF-8"));
}

#[test]
fn stored_specs_are_read_without_rules() {
    let most = u32::MAX;
    let stored = json!({
        "run": "x", "name": "12", "nodes": most, "gpus_per_node": most, "array": "0-999999",
        "newer": [1], "checkpoint": {"newer": true},
    });
    let spec: JobSpec = serde_json::from_value(stored).unwrap();
    assert_eq!(spec.gpu_range(), GpuRange { min: most, max: most, step: most });
    assert_eq!(spec.checkpoint, Some(CheckpointSpec::default()));
}

#[test]
fn gpus_add_up_whichever_way_they_are_given() {
    for (fields, min, max, step) in [
        ("", 1, 1, 1),
        ("gpus: 0", 0, 0, 1),
        ("gpus: 4.0", 4, 4, 1),
        ("gpus: H100:2..8", 2, 8, 1),
        ("gpus_per_node: 4", 4, 4, 4),
        ("nodes: 1-4\ngpus_per_node: 8\ngpu_memory: 80G", 8, 32, 8),
    ] {
        assert_eq!(job(fields).gpu_range(), GpuRange { min, max, step }, "{fields}");
    }
    assert_eq!(job("gpus: gpu:H100:8").gpu_models(), ["h100"]);
    assert!(job("gpus: gpu:8").gpu_models().is_empty());
    assert_eq!(job("gpus: h100:8\ngpu_model: a100, h100").gpu_models(), ["a100", "h100"]);
}

#[test]
fn models_match_by_whole_words() {
    for wanted in ["h100", "H100", "h100-80gb", "h100-sxm-80gb"] {
        assert!(spec::model_matches(wanted, "h100-sxm-80gb"), "{wanted}");
    }
    for wanted in ["a10", "a100-80gb", "a100-40", ""] {
        assert!(!spec::model_matches(wanted, "a100-40gb"), "{wanted}");
    }
}

#[test]
fn the_checkpoint_section_has_short_forms() {
    for form in ["", "{}", "true", "Yes", "{complete: DONE, grace: 2m, every: auto, keep: 3}"] {
        assert_eq!(json!(job(&format!("checkpoint: {form}")))["checkpoint"], json!({}), "{form}");
    }
    for form in ["false", "off", "null"] {
        assert_eq!(job(&format!("checkpoint: {form}")).checkpoint, None, "{form}");
    }
    let section = job("checkpoint: {every: never, signal: SIGTERM}").checkpoint.unwrap();
    assert_eq!((section.every, section.signal), (Every::Never, Some(Signal::Term)));
}

#[test]
fn dependencies_are_one_or_a_list() {
    let spec = job("after_ok: 12\nafter_any: [12_3, prepare]");
    assert_eq!(spec.after_ok, ["12".parse().unwrap()]);
    assert_eq!(spec.after_any, ["12_3".parse().unwrap(), "prepare".parse().unwrap()]);
}

#[test]
fn a_job_with_no_name_is_called_after_its_command() {
    for (file, name) in [
        ("{name: ft, run: x}", "ft"),
        ("run: LR=1 /usr/bin/env sleep 5", "env"),
        ("run: [python, -u, src/train.py]", "train.py"),
        ("run: \"#!/bin/sh\\nnvidia-smi\"", "nvidia-smi"),
        ("run: \"\\e[2J\"", "job"),
    ] {
        assert_eq!(parse(file).display_name(), name);
    }
}

#[test]
fn selectors_need_every_condition() {
    let labels = BTreeMap::from([("team".to_owned(), "vision".to_owned())]);
    for (text, matches) in [
        ("team=vision,exp!=old,team,!draft", true),
        ("team=speech", false),
        ("team!=vision", false),
        ("team,exp", false),
        ("!team", false),
    ] {
        let selector: Selector = text.parse().unwrap();
        assert_eq!((selector.matches(&labels), json!(selector)), (matches, json!(text)));
    }
    assert_eq!(" team == vision ".parse::<Selector>(), "team=vision".parse());
    for text in ["", "a,", "=b", "a b", "!a=b"] {
        assert!(text.parse::<Selector>().is_err(), "{text:?}");
    }
}

#[test]
fn the_published_schema_is_current() {
    let path = format!("{DOCS}/job.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, format!("{:#}\n", spec::schema())).unwrap();
    }
    let published: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert!(published == spec::schema(), "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn the_reference_has_every_key_and_valid_examples() {
    let page = fs::read_to_string(format!("{DOCS}/job-file.md")).unwrap();
    for key in spec::schema()["properties"].as_object().unwrap().keys() {
        assert!(page.contains(&format!("| `{key}` |")), "{key} has no row");
    }
    let examples = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    assert!(examples.map(parse).count() > 0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_json(text in "([^\0]|[\x01-\u{a0}\u{2028}\u{feff}\u{ffff}]){0,20}") {
        let file = json!({"run": ["x", text], "env": {"V": text}}).to_string();
        prop_assert_eq!(&parse(file).env["V"], &text);
    }

    #[test]
    fn a_damaged_file_is_refused_or_stored_faithfully(at in 0..FULL.len(), byte in 0..128u8) {
        let mut file = FULL.as_bytes().to_vec();
        file[at] = byte;
        match JobSpec::parse(&file) {
            Ok(spec) => prop_assert_eq!(parse(json!(spec).to_string()), spec),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }

    #[test]
    fn array_indexes_are_the_union_of_the_ranges(
        ranges in prop::collection::vec((0..50u32, 0..20u32, 1..5usize), 1..5),
    ) {
        let written: Vec<_> =
            ranges.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more)).collect();
        let expected: BTreeSet<u32> =
            ranges.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step)).collect();
        let array: ArraySpec = format!("{}%8", written.join(",")).parse().unwrap();
        prop_assert_eq!((array.len() as usize, array.limit()), (expected.len(), Some(8)));
        prop_assert!(array.indexes().eq(expected));
        prop_assert_eq!(array.to_string().parse(), Ok(array));
    }
}

#[test]
fn images_and_mounts_are_read_in_their_usual_forms() {
    let names = ["ubuntu", "docker:24", "a/b_c:2.4-RC1", "Host.test:5000/a/b:1", "a:1@sha256:0f"];
    for name in names {
        assert_eq!(job(&format!("image: docker://{name}")).image.unwrap().as_str(), name);
    }
    let spec = job("image: a\nmounts: [/a/, '/b c:/mnt//b:RO', /c:ro, /d:/e:rw]");
    assert_eq!(json!(spec.mounts), json!(["/a", "/b c:/mnt/b:ro", "/c:ro", "/d:/e"]));
}

#[test]
fn what_an_engine_could_misread_is_refused() {
    let cases = [
        ("image: --privileged", "image", "not an image's name"),
        ("image: 'a/b --privileged'", "image", "not an image's name"),
        ("image: a/../b", "image", "not an image's name"),
        ("image: oci-archive:/root/x.tar", "image", "a file on the node"),
        ("image: dir:x", "image", "a file on the node"),
        ("image: PyTorch/pytorch", "image", "lower case"),
        ("mounts: /data", "mounts", "needs image"),
        ("shm: 1Gi", "shm", "needs image"),
        ("image: a\nshm: 0", "shm", "at least 1Mi"),
        ("image: a\nmounts: data:/data", "mounts", "absolute"),
        ("image: a\nmounts: /data/../etc", "mounts", "no .."),
        ("image: a\nmounts: /a:/b:ro,suid", "mounts", "not a mount"),
        ("image: a\nmounts: /a://proc/./sys", "mounts", "another path"),
        ("image: a\nmounts: [/a:/m, /b:/m/]", "mounts", "two are at"),
        ("image: a\nmounts: [{/a: /b}]", "mounts", "no space after the colon"),
        ("setup: [a, b]", "setup", "one script"),
        ("volumes: /a", "volumes", "did you mean mounts"),
    ];
    for (keys, field, words) in cases {
        let error = JobSpec::parse(format!("run: x\n{keys}").as_bytes()).unwrap_err();
        assert_eq!(error.field.as_deref(), Some(field), "{keys}: {error}");
        assert!(error.to_string().contains(words), "{keys}: {error}");
    }
}
