//! Scenario files: the library, ordinary variation, and bad input.

use std::collections::BTreeSet;
use std::fs;

use godwit_chaos_tests::{Scenario, library};

fn parse(file: impl AsRef<[u8]>) -> Scenario {
    Scenario::parse(file.as_ref(), "test").unwrap()
}

#[test]
fn the_library_holds_every_file_and_each_is_sound() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let files: BTreeSet<_> =
        files.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(files, library().iter().map(|(name, _)| format!("{name}.yaml")).collect());
    for (name, file) in library() {
        assert!(!parse(file).description.is_empty(), "{name}");
    }
}

#[test]
fn the_soak_has_every_kind_of_fault() {
    let error = Scenario::parse(b"faults: [{fault: x}]", "test").unwrap_err().to_string();
    let (_, soak) = library().iter().find(|(name, _)| *name == "soak").unwrap();
    for kind in error.split_once("one of: ").unwrap().1.split(", ") {
        assert!(soak.contains(&format!("fault: {kind},")), "{kind}");
    }
}

#[test]
fn ordinary_variation_changes_nothing() {
    let plain = "faults:\n- {fault: clock_jump, target: leader, by: -90s, count: all}\n\
                 cluster: {regions: [a, b, c], node_timeout: 5s}\n";
    let utf16: Vec<u8> = plain.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        utf16,
        b"Faults:\n- {FAULT: Clock-Jump, by: -1m30s, Count: ALL, region: }\n\
          cluster: {regions: 'a, b, c', nodeTimeout: 5 seconds, nodes: '4'}"
            .to_vec(),
        br#"{"faults": [{"fault": "clock jump", "by": "-00:01:30", "count": "all"}],
            "cluster": {"regions": ["a", "b", "c"], "node-timeout": "5000ms"}}"#
            .to_vec(),
    ] {
        assert_eq!(parse(variant), parse(plain));
    }
    assert_ne!(parse(plain.replace("-90s", "+90s")), parse(plain));
}

#[test]
fn bad_input_is_refused_with_its_line_its_field_and_the_fix() {
    let of_fault = [
        (
            "{fault: kil, target: leader}",
            "line 2: faults[0].fault: \"kil\" is not a fault; did you mean kill?",
        ),
        ("{falt: kill}", "faults[0].falt: unknown key; did you mean fault?"),
        ("kill the leader", "faults[0]: names no fault"),
        ("{fault: kill}", "kill needs a target: leader, follower"),
        ("{fault: kill, target: leeder}", "did you mean leader?"),
        ("{fault: partition, target: nats}", "is not a target of partition; write one of"),
        ("{fault: kill, target: agent, notice: 5s}", "faults[0].notice: unknown key"),
        ("{fault: kill, target: agent, for: 5}", "faults[0].for:"),
        ("{fault: kill, target: agent, for: 11m}", "write 100ms to 10m, not 11m"),
        ("{fault: kill, target: agent, for: 1s, For: 2s}", "given twice"),
        ("{fault: reclaim, count: 0}", "count: write a whole number from 1 to 10000, or all"),
        ("{fault: reclaim, count: 1.5}", "count: write a whole number"),
        ("{fault: delay, target: agent}", "delay needs by"),
        ("{fault: clock_jump, by: --1h}", "faults[0].by:"),
        ("{fault: clock_jump, by: 9999d}", "write 1s to 365d"),
        ("{fault: partition, target: agent, direction: up}", "write one of: both, in, out"),
    ];
    let of_the_rest = [
        ("setle: 1m", "line 3: setle: unknown key; did you mean settle?"),
        ("cluster: 3", "cluster: takes a mapping"),
        ("cluster: {coordinators: 2}", "cluster.coordinators: write 1, 3 or 5"),
        ("cluster: {nodes: 18446744073709551616}", "from 1 to 256"),
        ("cluster: {regions: [a, b]}", "takes three different names"),
        ("cluster: {regions: [a, b, A]}", "takes three different names"),
        ("cluster: {region_delay: 80ms}", "list them under regions"),
        ("random: {at_once: 2}", "random: needs a duration"),
        ("name: \"a\\e[31m\"", "name: write 1 to 200 printable characters"),
        ("run: python train.py", "this is a job file"),
    ];
    let of_the_file = [
        ("", "the scenario file is empty"),
        ("name: x", "faults is missing"),
        ("faults: {fault: reclaim}", "faults: takes a list"),
        ("- {fault: reclaim}", "a scenario is one mapping"),
    ];
    let cases = (of_fault.map(|(fault, error)| (format!("faults:\n- {fault}"), error)).into_iter())
        .chain(
            of_the_rest.map(|(it, error)| (format!("faults:\n- {{fault: reclaim}}\n{it}"), error)),
        )
        .chain(of_the_file.map(|(file, error)| (file.into(), error)));
    for (file, expected) in cases {
        let error = Scenario::parse(file.as_bytes(), "test").unwrap_err().to_string();
        assert!(error.contains(expected), "{file}\n{error}");
    }
}
