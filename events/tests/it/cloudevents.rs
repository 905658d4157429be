//! CloudEvents as senders write them, and the document that describes them.

use std::fs;

use godwit_events::api::{ApiError, Selection};
use godwit_events::feed::{Cursor, asyncapi};
use godwit_events::inbox::{Request, RequestEvent, structured};
use proptest::prelude::*;
use serde_json::{Value, json};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

fn read(headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Result<RequestEvent, ApiError> {
    let headers = Vec::from_iter(headers.iter().map(|(a, b)| (a.to_string(), b.to_string())));
    structured(&headers, body.as_ref()).and_then(RequestEvent::read)
}

/// A cancel of job 12, with these attributes changed.
fn cancel(changes: Value) -> String {
    let mut event = json!({
        "specversion": "1.0", "source": "/a b", "id": "é", "type": "godwit.v1.job.cancel",
        "data": {"job": 12},
    });
    changes.as_object().unwrap().iter().for_each(|(name, value)| event[name] = value.clone());
    event.to_string()
}

#[test]
fn every_spelling_of_an_event_is_the_same_event() {
    let plain = read(&[], cancel(json!({}))).unwrap();
    let binary = [
        ("CE-SPECVERSION", "1.0"),
        ("ce-source", " /a%20b"),
        ("Ce-Id", "%C3%A9"),
        ("ce-type", "godwit.v1.job.cancel"),
        ("Content-Type", "application/json"),
    ];
    let labelled =
        [("content-type", "Application/CloudEvents+JSON; charset=utf-8"), ("ce-id", "x")];
    for other in [
        read(&binary, "{\"job\": 12}\r\n"),
        read(&labelled, format!("\u{feff}{}\r\n", cancel(json!({})))),
        read(&[("Content-Type", "application/json")], cancel(json!({"subject": null, "extra": 5}))),
        read(&[], cancel(json!({"data": null, "data_base64": "eyJqb2IiOjEyfQ=="}))),
        read(&[], cancel(json!({"data": "{\"job\": 12}"}))),
    ] {
        assert_eq!(other, Ok(plain.clone()));
    }
    let by_subject = read(&[], cancel(json!({"data": null, "subject": "jobs/12"}))).unwrap();
    let Ok(Request::Cancel(jobs)) = by_subject.request() else { panic!("it is no cancel") };
    assert_eq!(Selection::from(jobs).jobs, ["12".parse().unwrap()]);
}

#[test]
fn what_is_wrong_is_named() {
    let reclaim = |data| json!({"type": "godwit.v1.node.reclaim", "data": data});
    for (changes, field) in [
        (json!({"specversion": "0.3"}), "specversion"),
        (json!({"id": 7}), "id"),
        (json!({"id": ""}), "id"),
        (json!({"id": "a\r\nb"}), "id"),
        (json!({"source": "s".repeat(1025)}), "source"),
        (json!({"type": null}), "type"),
        (json!({"type": "godwit.v1.job.cancelled"}), "type"),
        (json!({"time": "noon"}), "time"),
        (json!({"data_base64": "e30="}), "data"),
        (json!({"data": null, "data_base64": "..."}), "data_base64"),
        (json!({"data": "<job/>"}), "data"),
        (json!({"data": [12]}), "data"),
        (json!({"data": {}}), "data"),
        (json!({"data": {"job": 12, "tenant": "other"}}), "data.tenant"),
        (json!({"data": {"jobs": [true]}}), "data.jobs[0]"),
        (json!({"data": "x".repeat(1 << 20)}), "event"),
        (reclaim(json!({"node": "n"})), "data"),
        (reclaim(json!({"node": "a.b", "within": "2m"})), "data.node"),
    ] {
        let error = read(&[], cancel(changes)).and_then(|event| event.request()).unwrap_err();
        assert_eq!(error.field.as_deref(), Some(field), "{error}");
    }
    let twice = read(&[("ce-id", "1"), ("CE-ID", "2")], "").unwrap_err();
    assert!(twice.message.contains("twice"), "{twice}");
}

#[test]
fn the_asyncapi_document_is_current() {
    let path = format!("{DOCS}/asyncapi.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, format!("{:#}\n", asyncapi())).unwrap();
    }
    let text = fs::read_to_string(path).unwrap();
    let published: Value = serde_json::from_str(&text).unwrap();
    assert!(published == asyncapi(), "run this test with UPDATE_SCHEMA=1");
    for rest in text.split("\"$ref\": \"#").skip(1) {
        let pointer = rest.split('"').next().unwrap();
        assert!(published.pointer(pointer).is_some(), "nothing is at {pointer}");
    }
}

#[test]
fn the_manual_has_every_type() {
    let page = fs::read_to_string(format!("{DOCS}/events.md")).unwrap();
    for kind in asyncapi()["components"]["messages"].as_object().unwrap().keys() {
        let (noun, verb) = kind.strip_prefix("godwit.v1.").unwrap().split_once('.').unwrap();
        let has_it = |row: &str| {
            row.contains(&format!("{noun}.{verb}`"))
                || row.starts_with(&format!("| `{noun}.`")) && row.contains(&format!("`{verb}`"))
        };
        assert!(page.lines().any(has_it), "{kind} is not in events.md");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_cursor_reads_back(cluster: u32, epoch: u32, seq: u64) {
        for cursor in [Cursor::Event { cluster, epoch, seq }, Cursor::Seq(seq), Cursor::Now] {
            prop_assert_eq!(format!(" {cursor}\r\n").to_uppercase().parse(), Ok(cursor));
        }
    }
}
