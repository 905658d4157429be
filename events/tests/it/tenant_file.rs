//! A tenant file means what its admin wrote, or is refused with the line, the field and the fix.

use godwit_events::api::ApplyTenants;
use godwit_events::codec;
use godwit_events::spec::{JobSpec, SpecError};
use godwit_events::tenants::Tenants;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const FULL: &str = "\
half_life: 12h
tenants:
  research:
    guarantee: {h100: 16, a100: 8}
    limit: 32.5
    weight: 2.5
    max_priority: 10
    regions: [east]
    max_queued: 1000
    max_running: 100
    tenants:
      vision: {guarantee: {h100: 8}, user: vision, share_gpus: true}
      speech:
";

/// Every file accepted here is also checked to mean the same in a request, and once stored.
fn parse(file: impl AsRef<[u8]>) -> Tenants {
    let tenants = Tenants::parse(file.as_ref()).unwrap_or_else(|error| panic!("{error}"));
    let request =
        ApplyTenants { file: Tenants::checked_value(file.as_ref()).unwrap(), dry_run: false };
    let request: ApplyTenants = codec::from_json(&codec::to_json(&request)).unwrap();
    assert_eq!(Tenants::from_value(request.file).as_ref(), Ok(&tenants));
    assert_eq!(serde_json::from_slice::<Tenants>(&codec::to_json(&tenants)).unwrap(), tenants);
    tenants
}

fn refusal(file: impl AsRef<[u8]>) -> SpecError {
    Tenants::parse(file.as_ref()).expect_err(&String::from_utf8_lossy(file.as_ref()))
}

/// The stored terms of tenant `a`, given those that were written.
fn terms(written: &str) -> Value {
    json!(parse(format!("tenants: {{a: {{{written}}}}}")))["tenants"]["a"].clone()
}

#[track_caller]
fn assert_refused(written: &str, field: &str, advice: &str) {
    let error = refusal(format!("tenants: {{a: {{{written}}}}}"));
    assert_eq!(error.field, Some(format!("tenants.a.{field}")), "{error}");
    assert!(error.message.contains(advice), "{written}: {error}");
}

#[test]
fn every_term_is_read() {
    let read = json!(parse(FULL));
    assert_eq!(read["half_life"], "12h");
    let expected = json!({
        "parent": null, "guarantee": {"h100": 16, "a100": 8}, "limit": {"*": 32.5}, "weight": 2.5,
        "max_priority": 10, "regions": ["east"], "max_queued": 1000, "max_running": 100,
        "user": null, "share_gpus": false,
    });
    assert_eq!(read["tenants"]["research"], expected);
    let (vision, speech) = (&read["tenants"]["vision"], &read["tenants"]["speech"]);
    assert_eq!((&vision["user"], &vision["share_gpus"]), (&json!("vision"), &json!(true)));
    assert_eq!((&speech["parent"], &speech["weight"]), (&json!("research"), &json!(1.0)));
    assert_eq!(parse("tenants: {}"), Tenants::default());
}

#[test]
fn ordinary_variation_changes_nothing() {
    let expected = parse(FULL);
    let utf16: Vec<_> =
        format!("\u{feff}{FULL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse(utf16), expected);
    for varied in [
        format!("\u{feff}---\r\n{}", FULL.replace('\n', "\r\n")),
        FULL.replace("tenants", "Tenants").replace("max_q", "maxQ").replace("half_l", "HALF-L"),
        FULL.replace("h100", "H100").replace("true", "Yes").replace("[east]", "east"),
        FULL.replace("32.5", "{Any: '32.50'}").replace("12h", "12 hours"),
        FULL.replace("speech:", "speech: {limit: , tenants: }"),
        Tenants::checked_value(FULL.as_bytes()).unwrap().to_string(),
    ] {
        assert_eq!(parse(&varied), expected, "{varied}");
    }
    let merged = parse("tenants:\n  a: &team {limit: 4, weight: 2}\n  b: {<<: *team, weight: 3}");
    assert_eq!(json!(merged)["tenants"]["b"]["limit"], json!({"*": 4}));
    assert_eq!(terms("limit: {A100 80GB: 0}")["limit"], json!({"a100-80gb": 0}));
    assert_eq!(terms("user: 02001:300")["user"], "2001:300");
}

#[test]
fn a_refusal_names_the_line_the_field_and_the_nearest_key() {
    let error = refusal(FULL.replace("speech:", "speech:\n        Wieght: 2"));
    let expected =
        "line 14: tenants.research.tenants.speech.Wieght: unknown key; did you mean weight?";
    assert_eq!(error.to_string(), expected);

    assert_refused("quota: 8", "quota", "did you mean guarantee?");
    assert_refused("half_life: 1d", "half_life", "top level");
    assert_refused("vision: {}", "vision", "children go under tenants");
    assert_refused("limit: 1, Limit: 2", "Limit", "twice");
    assert_refused("limit: -1", "limit", "not a number of GPUs");
    assert_refused("limit: 0.0001", "limit", "thousandth");
    assert_refused("limit: 10000001", "limit", "over the limit");
    assert_refused("limit: [8]", "limit", "{h100: 8");
    assert_refused("limit: 'h100:8'", "limit", "{h100: 8");
    assert_refused("limit: {h100:8}", "limit.h100:8", "space after the colon");
    assert_refused("limit: {h100: }", "limit.h100", "no value");
    assert_refused("limit: {H100: 1, h100: 2}", "limit.h100", "already given");
    assert_refused("limit: {'h*': 1}", "limit.h*", "not a GPU model");
    assert_refused("max_queued: -1", "max_queued", "negative");
    assert_refused("max_priority: 1.5", "max_priority", "whole number");
    assert_refused("regions: [east, '']", "regions", "not a region");
    assert_refused("share_gpus: maybe", "share_gpus", "true or false");
    assert_refused("tenants: [b, c]", "tenants", "no dash");
    assert_refused("tenants: {b.c: }", "tenants.b.c", "not a valid tenant name");
    assert_refused("tenants: {A: }", "tenants.A", "also declared as tenants.a");
    assert_refused("tenants: {weight: 2}", "tenants.weight", "indent it");
    assert_refused(
        "regions: east, tenants: {b: {regions: west}}",
        "tenants.b.regions",
        "only east",
    );
    for weight in ["0", "0.0009", "1001", "-1", "nan", "inf", "heavy"] {
        assert_refused(&format!("weight: {weight}"), "weight", "0.001 to 1000");
    }
}

#[test]
fn jobs_are_never_given_root_or_another_tenants_user() {
    for root in ["root", "Root", "0", "000", "+0", "0:100", "100:0"] {
        assert_refused(&format!("user: '{root}'"), "user", "cannot run as root");
    }
    for odd in ["", "-1", "4294967295", "1:2:3", "a b", "../a", "a:staff"] {
        assert_refused(&format!("user: '{odd}'"), "user", "not an account");
    }
    let error = refusal("tenants:\n  a: {user: 2001}\n  b: {user: '2001:5'}");
    assert!(error.to_string().starts_with("line 3: tenants.b.user: 2001 is also the user of a"));
}

#[test]
fn a_file_that_was_cut_short_or_mistaken_removes_nobody() {
    for (file, advice) in [
        ("", "tenants: {}"),
        ("# nothing yet\n", "tenants: {}"),
        ("tenants:\n", "tenants: {}"),
        ("half_life: 1d\n", "tenants: {}"),
        ("name: x\nrun: python x.py\n", "this is a job file"),
        ("research: {guarantee: 8}", "indent a tenant under tenants"),
        ("- research", "one mapping"),
        ("tenants: {a: }\n---\ntenants: {b: }", "second YAML document"),
        ("half_life: 2000d\ntenants: {}", "over the limit"),
    ] {
        let error = refusal(file);
        assert!(error.message.contains(advice), "{file}: {error}");
    }
    assert!(Tenants::from_value(Value::Null).is_err());
    assert!(JobSpec::parse(FULL.as_bytes()).unwrap_err().message.contains("godwit tenant apply"));
}

#[test]
fn a_parent_covers_its_childrens_guarantees() {
    let children = "tenants: {b: {guarantee: {h100: 6, any: 1}}, c: {guarantee: {h100: 2.5}}}";
    assert_eq!(terms(children)["guarantee"], json!({"h100": 8.5, "*": 1}));
    for enough in ["9.5", "{h100: 9.5}", "{h100: 8.5, t4: 1}", "{h100-80gb: 4.5, any: 5}"] {
        terms(&format!("guarantee: {enough}, {children}"));
    }
    for (short, advice) in [
        ("9", "guaranteed 1 of any model and 8.5 h100, and it has 9 of any model"),
        ("{h100: 8, t4: 50}", "guaranteed 8.5 h100, and it has 8 h100"),
        ("0", "it has none"),
    ] {
        assert_refused(&format!("guarantee: {short}, {children}"), "guarantee", advice);
    }
}

#[test]
fn a_guarantee_stays_within_every_limit_that_binds_it() {
    terms("guarantee: 16, limit: {h100: 4}");
    terms("guarantee: {h100: 4, a100: 4}, limit: {any: 8, h100: 4, t4: 0}");
    assert_refused("guarantee: {h100: 4, a100: 5}, limit: 8", "limit", "less than the 9");
    assert_refused("guarantee: {h100-80gb: 5}, limit: {h100: 4}", "limit", "less than the 5");
    let below = "guarantee: 16, limit: {h100: 4}, tenants: {b: {guarantee: {h100: 8}}}";
    assert_refused(below, "limit", "4 h100 is less than the 8");
}

#[test]
fn the_tree_is_bounded() {
    let chain = |depth: usize| {
        let name = |level: usize| format!("{}{level}", "t".repeat(60));
        let level = |n: usize| format!("{0}tenants:\n{0} {1}:\n", "  ".repeat(n), name(n));
        let terms = format!("{}guarantee: {{h100: 1}}\n", "  ".repeat(depth));
        (0..depth).map(level).chain([terms]).collect::<String>()
    };
    assert_eq!(parse(chain(Tenants::MAX_DEPTH)).tenants.len(), Tenants::MAX_DEPTH);
    let error = refusal(chain(Tenants::MAX_DEPTH + 1));
    assert!(error.line == Some(14) && error.message.contains("6 tenants deep"), "{error}");

    let many = |count: usize, terms: &str| {
        format!("tenants:\n{}", (0..count).map(|n| format!(" t{n}: {terms}\n")).collect::<String>())
    };
    assert_eq!(parse(many(10_000, "{guarantee: 1}")).tenants.len(), 10_000);
    assert!(refusal(many(10_001, "")).message.contains("limit of 10000 tenants"));
    let error = refusal(many(10_000, "{guarantee: {h100: 1}, limit: {h100: 2}, max_queued: 5}"));
    assert!(error.message.contains("bytes; it may hold 10000 tenants, but only"), "{error}");
}

const PATTERNS: [&str; 5] = ["any", "a100", "h100", "h100-80gb", "h100-94gb"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    /// Hall's theorem, by brute force: no set of wants may exceed all that it could draw on.
    #[test]
    fn guarantees_fit_exactly_when_they_can_all_be_met(
        wanted in [0..4_u32, 0..4, 0..4, 0..4, 0..4],
        held in [0..3_u32, 0..5, 0..3, 0..5, 0..5],
    ) {
        let overlap = |a: usize, b: usize| a == b || a.min(b) == 0 || a.min(b) == 2;
        let fits = (0..32).all(|set: u32| {
            let members = || (0..5).filter(move |n| set >> n & 1 == 1);
            let sources = (0..5).filter(|source| members().any(|n| overlap(n, *source)));
            members().map(|n| wanted[n]).sum::<u32>() <= sources.map(|n| held[n]).sum()
        });
        let quota = |amounts: [u32; 5]| PATTERNS.into_iter().zip(amounts).collect::<Value>();
        let child = json!({"b": {"guarantee": quota(wanted)}});
        let file = json!({"tenants": {"a": {"guarantee": quota(held), "tenants": child}}});
        prop_assert_eq!(Tenants::from_value(file).is_ok(), fits);
    }
}
