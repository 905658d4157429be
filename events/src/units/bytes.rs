//! Amounts of memory and storage.

use std::fmt;
use std::str::FromStr;

use super::text::inline_schema;
use super::{Decimal, ParseError};

/// A number of bytes: `8Gi` counts in 1024s, `8G` and `8GB` in 1000s. Part of a byte rounds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(pub u64);

type Units = [(&'static str, u64); 6];

const BINARY: Units = [
    ("Ei", 1 << 60),
    ("Pi", 1 << 50),
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
];

const DECIMAL: Units = [
    ("E", 10u64.pow(18)),
    ("P", 10u64.pow(15)),
    ("T", 10u64.pow(12)),
    ("G", 10u64.pow(9)),
    ("M", 10u64.pow(6)),
    ("k", 10u64.pow(3)),
];

/// Below this a number with no unit is more likely megabytes, as in Slurm, or gigabytes.
const SMALLEST_BARE: u64 = 16 << 20;

impl ByteSize {
    /// Text that reads back as exactly this size, which `Display` gives up for brevity.
    pub(super) fn exact(&self) -> String {
        let readable = self.to_string();
        if readable.parse() == Ok(*self) {
            return readable;
        }
        let units = BINARY.iter().chain(&DECIMAL).filter(|(_, size)| self.0.is_multiple_of(*size));
        let (name, size) = units.max_by_key(|(_, size)| size).unwrap_or(&("B", 1));
        format!("{}{name}", self.0 / size)
    }

    /// To one decimal place, in the largest of `units` that fits.
    fn rounded(self, units: &Units) -> String {
        let (name, size) = *units.iter().find(|(_, size)| self.0 >= *size).unwrap_or(&("B", 1));
        let tenths = (u128::from(self.0) * 10 + u128::from(size / 2)) / u128::from(size);
        match tenths % 10 {
            0 => format!("{}{name}", tenths / 10),
            digit => format!("{}.{digit}{name}", tenths / 10),
        }
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let exact = [&BINARY, &DECIMAL]
            .into_iter()
            .map(|units| self.rounded(units))
            .find(|text| text.parse() == Ok(*self));
        f.pad(&exact.unwrap_or_else(|| self.rounded(&BINARY)))
    }
}

impl FromStr for ByteSize {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let refuse = |complaint: &str| ParseError::new(text, complaint);
        let not_a_size = || refuse("is not a size; write a number and a unit: 512Mi, 8Gi or 1.5GB");
        let (number, unit) = Decimal::split(text).ok_or_else(not_a_size)?;
        if unit == "m" {
            return Err(refuse("is ambiguous, as m can mean milli or mega; write Mi or MB"));
        }
        let size = unit_size(unit).ok_or_else(not_a_size)?;
        let bytes = number.times(size).ok_or_else(|| refuse("is too large; keep below 16Ei"))?;
        if unit.is_empty() && (1..SMALLEST_BARE).contains(&bytes.value) {
            return Err(refuse("is ambiguous without a unit; add one, such as Gi, Mi or B"));
        }
        Ok(Self(bytes.value))
    }
}

fn unit_size(unit: &str) -> Option<u64> {
    let prefix = unit.strip_suffix(['b', 'B']).unwrap_or(unit);
    if prefix.is_empty() || unit.eq_ignore_ascii_case("bytes") {
        return Some(1);
    }
    let mut units = BINARY.iter().chain(&DECIMAL);
    units.find(|(name, _)| name.eq_ignore_ascii_case(prefix)).map(|(_, size)| *size)
}

inline_schema!(ByteSize, {
    "type": ["string", "number"],
    "minimum": 0,
    "pattern": r"^[0-9.]+([eE][+-]?[0-9]+)? *([kKmMgGtTpPeE][iI]?)?([bB](ytes)?)?$",
});
