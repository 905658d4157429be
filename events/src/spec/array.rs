//! Job arrays in Slurm's notation: `0-63%8`, `1,3,5-9`, `0-100:10`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::str::FromStr;

use super::forms::text_serde;
use crate::units::ParseError;
use crate::units::text::inline_schema;

/// Ranges that overlap can only be counted by walking them, so their total is bounded.
const MAX_OVERLAPPING_INDEXES: u64 = 500_000;

const NOT_AN_ARRAY: &str =
    "is not an array; write indexes such as 0-63, 1,3,5-9 or 0-100:10, and %8 to run 8 at a time";

/// The indexes of an array's tasks, of which there is at least one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArraySpec {
    /// Sorted.
    ranges: Vec<Stride>,
    len: u32,
    limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Stride {
    first: u32,
    last: u32,
    step: u32,
}

impl ArraySpec {
    /// The number of tasks.
    #[expect(clippy::len_without_is_empty, reason = "an array is never empty")]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Each task's index, ascending and distinct.
    pub fn indexes(&self) -> impl Iterator<Item = u32> + use<> {
        merged(&self.ranges)
    }

    /// How many tasks may run at once.
    pub fn limit(&self) -> Option<u32> {
        self.limit
    }

    fn read(text: &str) -> Result<Self, &'static str> {
        if number(text).is_ok() {
            return Err(
                "is ambiguous, as it can be a count or an index; write FIRST-LAST, as in 0-9",
            );
        }
        let (list, limit) = split_number(text, '%')?;
        if limit == Some(0) {
            return Err("would let no task run; write %1 or more, or leave the % out");
        }
        let mut ranges = list.split(',').map(Stride::read).collect::<Result<Vec<_>, _>>()?;
        ranges.sort_unstable();
        ranges.dedup();
        let written = ranges.iter().map(Stride::len).sum();
        let len = if ranges.windows(2).all(|pair| pair[0].last < pair[1].first) {
            written
        } else if written <= MAX_OVERLAPPING_INDEXES {
            merged(&ranges).count() as u64
        } else {
            return Err("has too many tasks in ranges that overlap; list each index once");
        };
        let len = len.try_into().map_err(|_| "has too many tasks; write a smaller range")?;
        Ok(Self { ranges, len, limit })
    }
}

impl Stride {
    fn read(text: &str) -> Result<Self, &'static str> {
        let (range, step) = split_number(text, ':')?;
        let range = range.replace("..", "-");
        let (first, last) = split_number(&range, '-')?;
        let first = number(first)?;
        match (last, step) {
            (None, Some(_)) => Err(NOT_AN_ARRAY),
            (_, Some(0)) => Err("has a step of 0; write 1 or more after the colon"),
            (Some(last), _) if last < first => Err("runs backwards; put the lower index first"),
            _ => Ok(Self { first, last: last.unwrap_or(first), step: step.unwrap_or(1) }),
        }
    }

    fn len(&self) -> u64 {
        u64::from((self.last - self.first) / self.step) + 1
    }
}

fn number(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().map_err(|error: std::num::ParseIntError| match error.kind() {
        std::num::IntErrorKind::PosOverflow => "holds a number above 4294967295; use smaller ones",
        _ => NOT_AN_ARRAY,
    })
}

/// Splits off the number that follows `mark`, if the mark is there.
fn split_number(text: &str, mark: char) -> Result<(&str, Option<u32>), &'static str> {
    match text.split_once(mark) {
        Some((before, after)) => Ok((before, Some(number(after)?))),
        None => Ok((text, None)),
    }
}

fn merged(ranges: &[Stride]) -> impl Iterator<Item = u32> + use<> {
    let mut left: BinaryHeap<_> = ranges.iter().copied().map(Reverse).collect();
    let mut previous = None;
    std::iter::from_fn(move || {
        let Reverse(range) = left.pop()?;
        let next = range.first.checked_add(range.step).filter(|next| *next <= range.last);
        left.extend(next.map(|first| Reverse(Stride { first, ..range })));
        Some(range.first)
    })
    .filter(move |index| previous.replace(*index) != Some(*index))
}

impl FromStr for ArraySpec {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::read(text).map_err(|complaint| ParseError::new(text, complaint))
    }
}

impl fmt::Display for ArraySpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, &Stride { first, last, step }) in self.ranges.iter().enumerate() {
            write!(f, "{}{first}", if position == 0 { "" } else { "," })?;
            // A lone number would not read back.
            if last != first || step != 1 || self.ranges.len() == 1 {
                write!(f, "-{last}")?;
            }
            if step != 1 {
                write!(f, ":{step}")?;
            }
        }
        self.limit.map_or(Ok(()), |limit| write!(f, "%{limit}"))
    }
}

text_serde!(ArraySpec);
inline_schema!(ArraySpec, {
    "type": "string",
    "pattern": r"^[0-9]+((-|\.\.)[0-9]+(:[0-9]+)?)?(, *[0-9]+((-|\.\.)[0-9]+(:[0-9]+)?)?)*(%[0-9]+)?$",
});
