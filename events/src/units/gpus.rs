//! Amounts of GPU.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Decimal, ParseError, text};

/// GPUs in thousandths, written `8` or `0.25`. A number in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuAmount(pub u64);

impl GpuAmount {
    /// The thousandths in one GPU.
    pub const WHOLE: u32 = 1000;

    pub const fn whole(gpus: u32) -> Self {
        Self(gpus as u64 * Self::WHOLE as u64)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / f64::from(Self::WHOLE)
    }
}

impl fmt::Display for GpuAmount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for GpuAmount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let refuse = |complaint: &str| Err(ParseError::new(text, complaint));
        let Some((number, "")) = Decimal::split(text) else {
            return refuse("is not a number of GPUs; write one such as 8 or 0.25");
        };
        match number.times(Self::WHOLE.into()) {
            Some(scaled) if !scaled.whole => {
                refuse("is finer than a thousandth of a GPU; round it to three places")
            }
            Some(scaled) if Self(scaled.value) <= Self::whole(u32::MAX) => Ok(Self(scaled.value)),
            _ => refuse("is too large; write a number of GPUs such as 8"),
        }
    }
}

impl Serialize for GpuAmount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % u64::from(Self::WHOLE) {
            _ if !serializer.is_human_readable() => serializer.serialize_u64(self.0),
            0 => serializer.serialize_u64(self.0 / u64::from(Self::WHOLE)),
            _ => serializer.serialize_f64(self.as_f64()),
        }
    }
}

impl<'de> Deserialize<'de> for GpuAmount {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            text::parsed(input)
        } else {
            u64::deserialize(input).map(Self)
        }
    }
}
