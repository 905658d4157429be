//! A reader's place in the feed.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::units::text::{self, inline_schema, quoted};
use crate::{ClusterId, Seq};

/// One history. A restored backup starts another, in which the same numbers mean other events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeline {
    pub cluster: ClusterId,
    pub epoch: u32,
}

/// Reading starts after this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cursor {
    /// An event's `id`, such as `5f0c2a9e-1-1042`. `cluster` is the start of the cluster's id.
    Event { cluster: u32, epoch: u32, seq: Seq },
    /// A bare number, which is taken to be of the present timeline.
    Seq(Seq),
    /// The newest event, written `now`.
    Now,
}

impl Timeline {
    pub fn cursor(self, seq: Seq) -> Cursor {
        Cursor::Event { cluster: self.short_id(), epoch: self.epoch, seq }
    }

    /// The event that `cursor` names, or why it names none of the events up to `newest`.
    pub fn locate(self, cursor: Cursor, newest: Seq) -> Result<Seq, String> {
        let fault = match cursor {
            Cursor::Now => return Ok(newest),
            Cursor::Event { cluster, .. } if cluster != self.short_id() => {
                format!("is of another cluster than {}", self.cluster)
            }
            Cursor::Event { epoch, .. } if epoch != self.epoch => format!(
                "is of epoch {epoch}, and the cluster is in epoch {}: a backup has been restored",
                self.epoch
            ),
            Cursor::Event { seq, .. } | Cursor::Seq(seq) if seq <= newest => return Ok(seq),
            Cursor::Event { .. } | Cursor::Seq(_) => format!("is past the newest event, {newest}"),
        };
        Err(format!("the cursor {cursor} {fault}; start again with no cursor, or from `now`"))
    }

    pub(crate) fn source(self) -> String {
        format!("urn:uuid:{}", self.cluster)
    }

    fn short_id(self) -> u32 {
        self.cluster.0.as_fields().0
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event { cluster, epoch, seq } => write!(f, "{cluster:08x}-{epoch}-{seq}"),
            Self::Seq(seq) => seq.fmt(f),
            Self::Now => f.write_str("now"),
        }
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || match text.trim().splitn(4, '-').collect::<Vec<_>>()[..] {
            [now] if now.eq_ignore_ascii_case("now") => Some(Self::Now),
            [seq] => seq.parse().ok().map(Self::Seq),
            [cluster, epoch, seq] if cluster.len() == 8 => Some(Self::Event {
                cluster: u32::from_str_radix(cluster, 16).ok()?,
                epoch: epoch.parse().ok()?,
                seq: seq.parse().ok()?,
            }),
            _ => None,
        };
        parse().ok_or_else(|| {
            format!("{} is not a cursor; give an event's id, its number, or `now`", quoted(text))
        })
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Cursor {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        text::parsed(input)
    }
}

inline_schema!(Cursor, {"type": "string", "examples": ["5f0c2a9e-1-1042"]});
