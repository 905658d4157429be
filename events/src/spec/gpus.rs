//! How many GPUs a job wants, and of which model.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use super::forms::{self, text_serde, whole_number};
use crate::units::text::inline_schema;
use crate::units::{Decimal, GpuAmount, ParseError};

/// A count (`4`) or a range that includes both ends (`2..8`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CountRange {
    pub min: u32,
    pub max: u32,
}

impl fmt::Display for CountRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { min, max } = self;
        f.pad(&if min == max { min.to_string() } else { format!("{min}..{max}") })
    }
}

impl FromStr for CountRange {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        // Slurm writes a range as `2-8`.
        let dashed = || text.split_once('-').filter(|(min, _)| !min.is_empty());
        let (min, max) = text.split_once("..").or_else(dashed).unwrap_or((text, text));
        // Without this, `2...8` would be read as 2 to 0.8.
        let is_number = |end: &str| {
            end.trim().trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
        };
        if !is_number(min) || !is_number(max) {
            return Err(ParseError::new(text, "is not a count or a range; write 4 or 2..8"));
        }
        Ok(Self { min: whole_number(min)?, max: whole_number(max)? })
    }
}

text_serde!(CountRange);
inline_schema!(CountRange, {
    "type": ["integer", "string"],
    "minimum": 1,
    "pattern": r"^[0-9]+( *(\.\.|-) *[0-9]+)?$",
});

/// The `gpus` field: `4`, `2..8`, `0.25` or `H100:8`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gpus {
    pub min: u32,
    pub max: u32,
    /// Thousandths of one card, for a fraction. The range is then 1 to 1.
    pub milli: Option<u32>,
    /// In lower case.
    pub model: Option<String>,
}

impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = match self.milli {
            Some(milli) => GpuAmount(milli.into()).to_string(),
            None => CountRange { min: self.min, max: self.max }.to_string(),
        };
        match &self.model {
            Some(model) => f.pad(&format!("{model}:{count}")),
            None => f.pad(&count),
        }
    }
}

impl FromStr for Gpus {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |complaint: &str| Err(ParseError::new(text, complaint));
        let lower = text.trim().to_lowercase();
        // Slurm's `--gres` puts `gpu:` first, and it names no model.
        let request = lower.strip_prefix("gpu:").unwrap_or(&lower);
        let (model, count) = match request.split_once(':') {
            Some((model, count)) => (Some(model_slug(model)), count.trim()),
            None => (None, request),
        };
        if count.contains(':') || count.starts_with(char::is_alphabetic) {
            return refuse("is not a number of GPUs; write 4, 2..8, 0.25 or, with a model, H100:8");
        }
        if let Some((number, "")) = Decimal::split(count)
            && number.times(1).is_some_and(|scaled| !scaled.whole)
        {
            return match u32::try_from(count.parse::<GpuAmount>()?.0) {
                Ok(milli @ ..GpuAmount::WHOLE) => {
                    Ok(Self { min: 1, max: 1, milli: Some(milli), model })
                }
                _ => refuse(
                    "is a fraction of more than one GPU; write one below 1, or a whole number",
                ),
            };
        }
        let CountRange { min, max } = count.parse()?;
        Ok(Self { min, max, milli: None, model })
    }
}

text_serde!(Gpus);
inline_schema!(Gpus, {
    "anyOf": [
        {"type": "integer", "minimum": 0},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "string", "pattern": r"^([^:]+:){0,2} *([0-9]+( *(\.\.|-) *[0-9]+)?|0?\.[0-9]+)$"},
    ],
});

/// The totals of GPUs that a job can run on: `min`, `min + step`, and so on up to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GpuRange {
    pub min: u32,
    pub max: u32,
    /// Never 0.
    pub step: u32,
}

/// Whether a card of `model` satisfies a job that wants `wanted`: each word wanted must be a whole
/// word of the model, in order. So `h100` matches `h100-80gb`, but `a10` does not match `a100-40gb`.
pub fn model_matches(wanted: &str, model: &str) -> bool {
    let mut offered = words(model);
    let mut wanted = words(wanted).peekable();
    wanted.peek().is_some() && wanted.all(|word| offered.any(|own| own.eq_ignore_ascii_case(word)))
}

fn words(model: &str) -> impl Iterator<Item = &str> {
    model.split(['-', '_', ' ']).filter(|word| !word.is_empty())
}

fn model_slug(model: &str) -> String {
    words(model).collect::<Vec<_>>().join("-").to_lowercase()
}

pub(super) fn models<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(forms::names(input)?.iter().map(|model| model_slug(model)).collect())
}
