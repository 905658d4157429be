//! Kubernetes' quantities, whose units are not a job file's: `m` is always milli, and `GB` is none.

use godwit_events::spec::reading::quoted;
use serde_json::Value;

use crate::Result;
use crate::at::At;

/// A quantity in thousandths, rounded up. None if it is malformed, negative or beyond all use.
pub fn quantity_milli(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let (twos, tens) = match (binary, decimal.iter().position(|unit| *unit == suffix)) {
        (Some(step), _) => (10 * (step + 1), 0),
        (_, Some(step)) => (0, 3 * step as i64 - 9),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
    };
    let scaled = digits.checked_mul(1 << twos)?;
    let tens = tens + 3 - fraction.len() as i64;
    let power = u32::try_from(tens.unsigned_abs()).ok().and_then(|tens| 10u128.checked_pow(tens));
    if tens >= 0 {
        scaled.checked_mul(power?)
    } else {
        Some(power.map_or(scaled.min(1), |power| scaled.div_ceil(power)))
    }
}

pub(crate) fn milli(at: &At) -> Result<u128> {
    let text = match at.value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    quantity_milli(text.trim()).ok_or_else(|| {
        let text = quoted(&text);
        at.refuse(format!("{text} is not a quantity to Kubernetes; write 2, 500m, 8G or 8Gi"))
    })
}
