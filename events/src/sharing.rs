//! Parts of a GPU, and what keeps their holders apart. These types are stored; see [`crate::Event`].

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{ByteSize, GpuAmount};
use crate::{GpuIndex, Mig, MigSlice};

/// The part of one card that a member has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Portion {
    /// This many thousandths of its memory and of its compute.
    Fraction {
        milli: u32,
    },
    Mig(MigSlice),
}

impl Portion {
    /// What it counts for in quotas and usage, in thousandths. A slice counts by its memory.
    pub fn milli(&self) -> u32 {
        match self {
            Self::Fraction { milli } => *milli,
            Self::Mig(slice) => Mig::milli(slice.size),
        }
    }

    /// Its part of a card with this much memory. A slice has a little less, as its profile says.
    pub fn memory_of(&self, card: ByteSize) -> ByteSize {
        let part = u128::from(card.0) * u128::from(self.milli()) / u128::from(GpuAmount::WHOLE);
        ByteSize(part.try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Portion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fraction { milli } => GpuAmount((*milli).into()).fmt(f),
            Self::Mig(slice) => f.pad(&slice.profile),
        }
    }
}

/// A portion of a particular card of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Berth {
    pub gpu: GpuIndex,
    pub portion: Portion,
}

/// What holds a member to the GPU that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// It has whole cards, or a MIG slice, to itself.
    Isolated,
    /// MPS caps its memory and compute. A fault in a neighbour can still reach it.
    Limited,
    /// Nothing caps it. The agent watches its memory, and stops it if it overruns.
    Advisory,
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Isolated => "isolated",
            Self::Limited => "limited",
            Self::Advisory => "advisory",
        })
    }
}
