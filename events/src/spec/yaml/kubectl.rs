//! Unquoted text as `kubectl` types it, which is by YAML 1.1: `on` is true, and `0644` is octal.

use serde_json::Value;

/// A patch to a pod's affinity, within a TrainJob, is over 20 deep.
pub(super) const NESTING: usize = 48;

pub(super) fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    let (sign, size) = match text.strip_prefix('-') {
        Some(size) => (-1, size),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    if !size.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let size = size.replace('_', "").to_ascii_lowercase();
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((size.strip_prefix(prefix)?, radix)))
        .unwrap_or((&size, 10));
    let is_whole = digits.chars().all(|c| c.is_digit(radix));
    if let Some(whole) = i64::from_str_radix(digits, radix).ok().filter(|_| is_whole) {
        return Some((sign * whole).into());
    }
    let real = size.parse::<f64>().ok().filter(|real| real.is_finite())? * sign as f64;
    // Go writes 2.0 and 1e9 as whole numbers, and the API server takes them as such.
    Some(if real == (real as i64) as f64 { (real as i64).into() } else { real.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn unquoted_text_has_the_type_that_kubectl_gives_it() {
        for (text, typed) in [
            ("0644", json!(420)),
            ("0x1F", json!(31)),
            ("0", json!(0)),
            ("-1_000", json!(-1000)),
            ("2.0", json!(2)),
            ("1e9", json!(1_000_000_000)),
            ("0.5", json!(0.5)),
            ("off", json!(false)),
            ("500m", json!("500m")),
            ("1.2.3", json!("1.2.3")),
            ("0-1", json!("0-1")),
            ("-np", json!("-np")),
            ("inf", json!("inf")),
        ] {
            assert_eq!(super::plain(text), typed, "{text}");
        }
    }
}
