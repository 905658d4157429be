//! Lengths of time.

use std::fmt::{self, Write};
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

use super::text::inline_schema;
use super::{Decimal, ParseError};

/// A length of time in milliseconds, written `90s`, `1h30m`, `1.5 hours` or, as in Slurm,
/// `1-12:00:00`. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub u64);

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const SHOWN_UNITS: [(&str, u64); 5] =
    [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", 1)];

const NOT_A_SPAN: &str = "is not a length of time; write one such as 30s, 1h30m, 2d or 01:30:00";
const TOO_LONG: &str = "is too long; write a length of time such as 36h";

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(SECOND))
    }

    pub const fn as_duration(self) -> Duration {
        Duration::from_millis(self.0)
    }

    /// Cut to its two most significant units, for display: `2d4h`, `14m3s`. Milliseconds are kept
    /// only below a second.
    pub const fn rounded(self) -> Self {
        let grain = match self.0 {
            DAY.. => HOUR,
            HOUR.. => MINUTE,
            SECOND.. => SECOND,
            _ => 1,
        };
        Self(self.0 - self.0 % grain)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Span {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Span {
    type Output = Self;

    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<u64> for Span {
    type Output = Self;

    /// Dividing by zero saturates too.
    fn div(self, divisor: u64) -> Self {
        Self(self.0.checked_div(divisor).unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        let mut left = self.0;
        for (name, size) in SHOWN_UNITS {
            if left >= size {
                write!(text, "{}{name}", left / size)?;
                left %= size;
            }
        }
        f.pad(if text.is_empty() { "0s" } else { &text })
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let is_clock = text.contains([':', '-']) && !text.contains(char::is_alphabetic);
        let millis = if is_clock { read_clock(text) } else { read_units(text) };
        millis.map(Self).map_err(|complaint| ParseError::new(text, complaint))
    }
}

/// Numbers with units, largest first: `1h30m`.
fn read_units(text: &str) -> Result<u64, &'static str> {
    if let Some((number, "")) = Decimal::split(text) {
        let zero = number.times(1).map(|scaled| scaled.value).filter(|value| *value == 0);
        return zero.ok_or("is ambiguous without a unit; add s, m, h or d");
    }
    let (mut rest, mut total, mut previous) = (text, 0u64, u64::MAX);
    loop {
        let (number, tail) = Decimal::split(rest).ok_or(NOT_A_SPAN)?;
        let (unit, tail) = tail.split_at(tail.bytes().take_while(u8::is_ascii_alphabetic).count());
        let size = unit_size(unit).filter(|size| *size < previous).ok_or(NOT_A_SPAN)?;
        let millis = number.times(size).ok_or(TOO_LONG)?;
        if !millis.whole {
            return Err("is finer than a millisecond; round it");
        }
        total = total.checked_add(millis.value).ok_or(TOO_LONG)?;
        (rest, previous) = (tail.trim_start(), size);
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

fn unit_size(unit: &str) -> Option<u64> {
    Some(match unit.to_ascii_lowercase().as_str() {
        "ms" | "msec" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        "w" | "week" | "weeks" => 7 * DAY,
        _ => return None,
    })
}

/// Slurm's forms: `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.
fn read_clock(text: &str) -> Result<u64, &'static str> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Vec<&str> = [days].into_iter().chain(clock.split(':')).collect();
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    if parts.len() > 4 || !parts.iter().all(is_number) {
        return Err(NOT_A_SPAN);
    }
    if parts.len() == 3 && !text.contains('-') {
        return Err("is ambiguous, as it can start with hours or minutes; write 1h30m or 1m30s");
    }
    parts.iter().zip([DAY, HOUR, MINUTE, SECOND]).try_fold(0u64, |total, (part, size)| {
        let count: u64 = part.parse().map_err(|_| TOO_LONG)?;
        count.checked_mul(size).and_then(|millis| total.checked_add(millis)).ok_or(TOO_LONG)
    })
}

inline_schema!(Span, {
    "anyOf": [
        {"type": "string", "pattern": "^(0|([0-9.]+ *[A-Za-z]+ *)+)$"},
        {"type": "string", "pattern": "^([0-9]+-[0-9]+(:[0-9]+){0,2}|[0-9]+:[0-9]+:[0-9]+)$"},
        {"const": 0},
    ],
});
