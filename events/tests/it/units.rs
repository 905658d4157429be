//! Quantities are read exactly or refused with the reason, and read back equal once written.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::time::Duration;

use godwit_events::units::{ByteSize, Cpus, Span};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

fn assert_refused<T: FromStr<Err: Display> + Debug>(texts: &[&str], reason: &str) {
    for text in texts {
        match text.parse::<T>() {
            Ok(value) => panic!("{text:?} was read as {value:?}"),
            Err(error) => assert!(error.to_string().contains(reason), "{text:?}: {error}"),
        }
    }
}

fn through_json<T: Serialize + DeserializeOwned>(value: T) -> T {
    serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
}

#[test]
fn sizes_are_read_exactly() {
    for (texts, bytes) in [
        (&["8Gi", "8GiB", "8gi", " 8 GiB ", "8192Mi", "8589934592"][..], 8 << 30),
        (&["8G", "8GB", "8 gb", "8g", "8000M", "8000mb", "8e9", "0.8E+10"], 8_000_000_000),
        (&["4.1Gi"], 4_402_341_479),
        (&["1E", "1EB", "1E18"], 1_000_000_000_000_000_000),
        (&["64B", "64 bytes", "0.0625Ki"], 64),
        (&["0", "0Gi", "0e999999999999"], 0),
        (&["18446744073709551615"], u64::MAX),
        (&["9007199254740993"], (1 << 53) + 1),
    ] {
        for text in texts {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)), "{text}");
        }
    }
}

#[test]
fn doubtful_sizes_are_refused() {
    assert_refused::<ByteSize>(&["8000m"], "milli or mega");
    assert_refused::<ByteSize>(&["64", "8000", "0.5"], "without a unit");
    assert_refused::<ByteSize>(&["16Ei", "18446744073709551616", "1e400"], "too large");
    assert_refused::<ByteSize>(&["", "NaN", "-1", "-1Gi", "Gi", "1,5Gi", "8Gx", "0x10"], "8Gi");
}

#[test]
fn sizes_print_readably() {
    for text in ["0B", "999B", "1.5Gi", "4.1Gi", "80G", "80Gi", "1E"] {
        assert_eq!(text.parse::<ByteSize>().unwrap().to_string(), text);
    }
    let card = ByteSize(81_559 << 20);
    assert_eq!(format!("{card:>7}"), " 79.6Gi");
    assert_eq!(json!(card), "81559Mi");
}

#[test]
fn cpus_are_thousandths() {
    for (text, thousandths, shown) in [
        ("8", 8000, "8"),
        ("0.5", 500, "0.5"),
        ("500m", 500, "0.5"),
        ("100.0", 100_000, "100"),
        ("0", 0, "0"),
    ] {
        assert_eq!(text.parse(), Ok(Cpus(thousandths)));
        assert_eq!(Cpus(thousandths).to_string(), shown);
    }
    assert_refused::<Cpus>(&["0.0001", "0.5m", "1e-999"], "thousandth");
    assert_refused::<Cpus>(&["18446744073709551615"], "too large");
    assert_refused::<Cpus>(&["", "-1", "NaN", "500M", "1E"], "500m");
}

#[test]
fn spans_are_read_exactly() {
    for (texts, millis) in [
        (&["1h30m", "1h 30m", "1.5h", "90 minutes", "90M", "01:30:00", "0-1:30"][..], 5_400_000),
        (&["36h", "1.5 days", "1-12:00:00", "1-12", "36:00:00"], 129_600_000),
        (&["250ms", "0.25s"], 250),
        (&["0", "0s"], 0),
    ] {
        for text in texts {
            assert_eq!(text.parse(), Ok(Span(millis)), "{text}");
        }
    }
}

#[test]
fn doubtful_spans_are_refused() {
    assert_refused::<Span>(&["30", "0.5"], "without a unit");
    assert_refused::<Span>(&["1:30"], "hours or minutes");
    assert_refused::<Span>(&["0.5ms"], "millisecond");
    assert_refused::<Span>(&["1e30s", "999999999999-0", "18446744073709551615ms 1s"], "time");
    assert_refused::<Span>(&["", "-1", "-5m", "NaN", "1h30", "1m1m", "1y", "1:2:3:4"], "1h30m");
}

#[test]
fn rounding_keeps_two_units() {
    for (exact, rounded) in [
        ("2d4h59m", "2d4h"),
        ("1h30m15s", "1h30m"),
        ("14m3s900ms", "14m3s"),
        ("3s250ms", "3s"),
        ("250ms", "250ms"),
        ("0s", "0s"),
    ] {
        let span: Span = exact.parse().unwrap();
        assert_eq!(span.to_string(), exact);
        assert_eq!(span.rounded().to_string(), rounded);
    }
}

#[test]
fn span_arithmetic_saturates() {
    let longest = Span(u64::MAX);
    assert_eq!(longest + longest, longest);
    assert_eq!(longest * 2, longest);
    assert_eq!(Span::ZERO - longest, Span::ZERO);
    assert_eq!(Span::from_secs(3) / 2, Span::from_millis(1500));
    assert_eq!(Span::from_secs(3) / 0, longest);
    assert_eq!(Span::from_secs(u64::MAX), longest);
    assert_eq!(Span::from(Duration::MAX), longest);
}

#[test]
fn json_numbers_are_read_like_their_text() {
    assert_eq!(serde_json::from_value::<Cpus>(json!(0.1)).unwrap(), Cpus(100));
    assert_eq!(serde_json::from_value::<ByteSize>(json!(1e9)).unwrap(), ByteSize(1_000_000_000));
    assert_eq!(serde_json::from_value::<Span>(json!(0)).unwrap(), Span::ZERO);
    assert!(serde_json::from_value::<Span>(json!(30)).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_quantity_reads_back_equal(bits: u64, down in 0..64u32, up in 0..64u32) {
        let number = bits >> down << up;
        prop_assert_eq!(through_json(ByteSize(number)), ByteSize(number));
        prop_assert_eq!(through_json(Cpus(number)), Cpus(number));
        prop_assert_eq!(through_json(Span(number)), Span(number));
    }

    #[test]
    fn whatever_is_read_can_be_written(text in "[0-9]{0,22}[-.:eEé ]?[0-9]{0,22}(|Gi|E|m|d|ms)") {
        if let Ok(size) = text.parse::<ByteSize>() {
            prop_assert_eq!(through_json(size), size);
        }
        if let Ok(cpus) = text.parse::<Cpus>() {
            prop_assert_eq!(through_json(cpus), cpus);
        }
        if let Ok(span) = text.parse::<Span>() {
            prop_assert_eq!(through_json(span), span);
        }
    }
}
