//! Bytes from outside are read or refused, quickly and with the field at fault.

use godwit_events::api::{MissingBlobs, PutBlob, ReadLog, Status};
use godwit_events::codec::{self, DecodeError};
use godwit_events::limits::{MAX_NAME_BYTES, MAX_NESTING, MAX_NODE_GPUS};
use godwit_events::units::{ByteSize, Span};
use godwit_events::{
    Batch, Gpu, JobId, JobRef, Locality, NodeInfo, NodeName, TenantName, Timestamp, subjects,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn refusal<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> DecodeError {
    codec::from_json::<T>(json.as_ref()).err().expect("it should have been refused")
}

#[test]
fn a_bad_field_is_named() {
    for (error, field, words) in [
        (refusal::<ReadLog>(r#"{"attempt": {"job": -1}}"#), "attempt.job", "expected u64"),
        (refusal::<ReadLog>(r#"{"attempt": {"job": 1}}"#), "attempt", "missing field `number`"),
        (refusal::<Status>(r#"{"job": 1, "wiat": "1s"}"#), "wiat", "unknown field"),
        (refusal::<Status>(r#"{"job": 1.5}"#), "job", "a job's id or name"),
        (refusal::<MissingBlobs>(r#"{"digests": ["abc"]}"#), "digests[0]", "64 hexadecimal"),
        (refusal::<PutBlob>(r#"{"data": "not base64!"}"#), "data", "Invalid"),
    ] {
        assert_eq!(error.field.as_deref(), Some(field), "{error}");
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
fn what_is_not_one_json_value_is_refused() {
    for bytes in [&b""[..], b"{", b"{\"job\": 1} x", b"{\"job\": \"\xff\"}", b"\0", b"null"] {
        assert!(!refusal::<Status>(bytes).message.is_empty());
    }
    let with_bom: Status = codec::from_json("\u{feff}{\"job\": 1}\r\n".as_bytes()).unwrap();
    assert_eq!(with_bom.job, JobRef::Id(JobId(1)));
}

#[test]
fn an_error_does_not_repeat_a_huge_or_unprintable_message() {
    let huge = refusal::<Status>(format!("{{\"{}\": 1}}", "k".repeat(500_000)));
    assert!(huge.to_string().len() < 1100);
    let escape = refusal::<Status>(r#"{"\u001b[2J\n": 1}"#).to_string();
    assert!(!escape.contains(char::is_control), "{escape:?}");
}

#[test]
fn nesting_is_bounded_and_brackets_in_text_do_not_count() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    codec::from_json::<Value>(nested(2 * MAX_NESTING).as_bytes()).unwrap();
    for json in [nested(2 * MAX_NESTING + 1), "{\"a\":".repeat(100_000)] {
        assert!(refusal::<Value>(json).message.contains("levels deep"));
    }

    let text = format!("\"\\\\\\\"{}\"", "[".repeat(100));
    codec::from_json::<String>(text.as_bytes()).unwrap();
    let after_a_backslash = format!("[\"\\\\\", {}]", nested(100));
    assert!(refusal::<Value>(after_a_backslash).message.contains("levels deep"));
}

#[test]
fn stored_bytes_must_be_of_this_version_and_no_longer_than_their_value() {
    let decode = |bytes: &[u8]| codec::decode::<u8>(bytes).map_err(|error| error.message);
    assert_eq!(decode(&[1, 7]), Ok(7));
    assert!(decode(&[2, 7]).unwrap_err().contains("format version 2 is unknown"));
    assert!(decode(&[]).unwrap_err().contains("no bytes"));
    assert!(decode(&[1, 7, 0, 0]).unwrap_err().contains("2 stray bytes"));
}

#[test]
fn a_length_beyond_the_input_is_refused() {
    for length in [1_000, 1 << 32, 1 << 50, u64::MAX] {
        let mut bytes = codec::encode(&length);
        bytes.extend(b"abc");
        assert!(codec::decode::<String>(&bytes).is_err());
        assert!(codec::decode::<Vec<Batch>>(&bytes).is_err());
    }
}

#[test]
fn a_large_value_is_not_taken_for_a_bad_length() {
    // Each is one byte stored and eight decoded, and together they pass the smallest limit.
    for count in [(1 << 20) - 8, 1 << 21] {
        let zeros = vec![0_u64; count];
        assert_eq!(codec::decode::<Vec<u64>>(&codec::encode(&zeros)).unwrap().len(), count);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_are_refused_or_are_a_batch(event in prop::collection::vec(0..40_u8, 0..6)) {
        let bytes = [&[1, 9, 8, 7, 6, 1][..], &event].concat();
        if let Ok(batch) = codec::decode::<Batch>(&bytes) {
            prop_assert_eq!(codec::encode(&batch), bytes);
        }
    }

    #[test]
    fn a_time_reads_back_from_its_text(millis in 0..=Timestamp::MAX.0) {
        prop_assert_eq!(Timestamp(millis).to_string().parse(), Ok(Timestamp(millis)));
    }
}

#[test]
fn a_name_is_one_token_of_a_subject_and_one_part_of_a_path() {
    let longest = "x".repeat(MAX_NAME_BYTES);
    for good in ["a", "Team_7-b", &longest] {
        let tenant: TenantName = good.parse().unwrap();
        assert_eq!(subjects::parse_api(&subjects::api(&tenant, "why")), Ok((tenant, "why")));
    }
    let too_long = format!("{longest}x");
    for bad in ["", "a.b", "*", ">", "a b", "..", "a/b", "a\n", "é", &too_long] {
        let error = bad.parse::<NodeName>().unwrap_err().to_string();
        assert!(error.contains("not a valid node name; use 1 to 63 letters"), "{error}");
        // Neither encoding is a way round the check.
        assert!(codec::from_json::<NodeName>(&codec::to_json(bad)).is_err());
        assert!(codec::decode::<NodeName>(&codec::encode(bad)).is_err());
    }
    assert!(subjects::parse_api("godwit.v1.api.a/b.why").is_err());
}

#[test]
fn a_job_is_named_by_id_task_or_name() {
    let name = |text: &str| JobRef::Name(text.into());
    for (text, job) in [
        ("12", JobRef::Id(JobId(12))),
        ("12_3", JobRef::Task { array: JobId(12), index: 3 }),
        ("12_", name("12_")),
        ("12_3_4", name("12_3_4")),
        ("+12", name("+12")),
        ("ft_8b", name("ft_8b")),
    ] {
        assert_eq!((text.parse().as_ref(), job.to_string().as_str()), (Ok(&job), text));
        assert_eq!(codec::from_json(&codec::to_json(&job)), Ok(job));
    }
    assert_eq!(codec::from_json(b"\"12\""), Ok(JobRef::Id(JobId(12))));
    for (text, words) in
        [("", "give a job"), ("18446744073709551616", "too large"), ("1_4294967296", "too large")]
    {
        assert!(text.parse::<JobRef>().unwrap_err().contains(words));
    }
}

#[test]
fn times_are_read_with_any_offset_and_shown_in_utc() {
    for text in ["2030-01-31T14:20:00Z", "2030-01-31t16:20:00+02:00", "2030-01-31 14:20Z"] {
        assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), "2030-01-31T14:20:00.000Z");
    }
    for text in ["2030-01-31T14:20:00", "2030-02-30T00:00:00Z", "yesterday", ""] {
        assert!(text.parse::<Timestamp>().unwrap_err().contains("write it like"));
    }
}

#[test]
fn times_saturate_at_both_ends() {
    assert_eq!("1969-01-01T00:00:00Z".parse(), Ok(Timestamp(0)));
    assert_eq!(Timestamp(5) - Span(9), Timestamp(0));
    assert_eq!(Timestamp(5).since(Timestamp(9)), Span(0));
    assert_eq!(Timestamp(5) + Span(u64::MAX), Timestamp::MAX);
    assert_eq!(Timestamp(u64::MAX).to_string(), "9999-01-01T00:00:00.000Z");
}

fn node(gpus: usize) -> NodeInfo {
    let gpu = |number| Gpu {
        uuid: format!("GPU-{number}"),
        model: "h100-80gb".into(),
        memory: ByteSize(80 << 30),
        locality: Locality::default(),
        mig: None,
    };
    NodeInfo {
        address: "::1".into(),
        region: "east".into(),
        version: "0.1.0".into(),
        gpus: (0..gpus).map(gpu).collect(),
        ..NodeInfo::default()
    }
}

#[test]
fn a_bad_node_description_is_refused_by_field() {
    assert_eq!(node(0).validate(), Ok(()));
    assert_eq!(node(MAX_NODE_GPUS).validate(), Ok(()));
    assert!(node(MAX_NODE_GPUS + 1).validate().unwrap_err().starts_with("gpus: a node may have"));

    let assert_refused = |start: &str, spoil: fn(&mut NodeInfo)| {
        let mut info = node(2);
        spoil(&mut info);
        let error = info.validate().unwrap_err();
        assert!(error.starts_with(start), "{error}");
    };
    assert_refused("address: ", |info| info.address.clear());
    assert_refused("region: ", |info| info.region = "us east".into());
    assert_refused("zone: ", |info| info.zone = Some("\u{1b}[2J".into()));
    assert_refused("rack: ", |info| info.rack = Some("r".repeat(254)));
    assert_refused("pool: ", |info| info.pool = Some(String::new()));
    assert_refused("version: ", |info| info.version = "1\n".into());
    assert_refused("gpus.uuid: ", |info| info.gpus[1].uuid = "GPU-1,GPU-0".into());
    assert_refused("gpus.model: ", |info| info.gpus[1].model = "é".into());
    assert_refused("gpus: GPU-0 is listed twice", |info| info.gpus[1].uuid = "GPU-0".into());
}

#[test]
fn a_node_description_may_gain_fields() {
    let info: NodeInfo = codec::from_json(br#"{"region": "east", "added_later": [1]}"#).unwrap();
    assert_eq!(info, NodeInfo { region: "east".into(), ..NodeInfo::default() });
}
