//! Amounts of processor time.

use std::fmt;
use std::str::FromStr;

use super::text::inline_schema;
use super::{Decimal, ParseError};

/// CPUs in thousandths, written `8`, `0.5` or `500m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpus(pub u64);

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for Cpus {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let refuse = |complaint: &str| Err(ParseError::new(text, complaint));
        let thousandths = match Decimal::split(text) {
            Some((number, "")) => number.times(1000),
            Some((number, "m")) => number.times(1),
            _ => return refuse("is not a number of CPUs; write one such as 8, 0.5 or 500m"),
        };
        match thousandths {
            Some(scaled) if scaled.whole => Ok(Self(scaled.value)),
            Some(_) => refuse("is finer than a thousandth of a CPU; round it to three places"),
            None => refuse("is too large; write a number of CPUs such as 8"),
        }
    }
}

inline_schema!(Cpus, {
    "type": ["string", "number"],
    "minimum": 0,
    "pattern": "^[0-9.]+ *m?$",
});
