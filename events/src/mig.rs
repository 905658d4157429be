//! Multi-Instance GPU: the slices into which a card can be cut.
//!
//! A card has eight memory slots. A slice takes a run of them, and may start only where its
//! profile allows, so a card with enough free slots may still have no place for it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::model_matches;
use crate::units::{ByteSize, GpuAmount};

/// How a card may be used through MIG. A card that may not has none of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mig {
    /// The agent may turn MIG on and off, so the card also serves whole or in fractions.
    /// Otherwise it is in MIG mode, and stays there.
    pub switchable: bool,
    pub profiles: Vec<MigProfile>,
    /// Slices that were cut beforehand. They are used as they are, and never destroyed.
    pub fixed: Vec<MigSlice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MigProfile {
    /// Such as `3g.40gb`.
    pub name: String,
    /// What a job can use, which is a little less than the name says.
    pub memory: ByteSize,
    /// In slots.
    pub size: u8,
    /// Where the agent can cut it. Empty if it cannot, and only fixed slices have this profile.
    pub starts: Vec<u8>,
}

/// One MIG instance, by its profile and its slots.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct MigSlice {
    pub profile: String,
    pub start: u8,
    pub size: u8,
}

impl MigSlice {
    /// One bit for each slot that it takes.
    pub fn slots(&self) -> u8 {
        Mig::slots(self.start, self.size)
    }
}

/// Compute units, slots and legal starts, which all cards so far have in common.
const GEOMETRY: [(u8, u8, &[u8]); 6] = [
    (1, 1, &[0, 1, 2, 3, 4, 5, 6]),
    (1, 2, &[0, 2, 4, 6]),
    (2, 2, &[0, 2, 4]),
    (3, 4, &[0, 4]),
    (4, 4, &[0]),
    (7, 8, &[0]),
];

/// For slices of 1, 2, 4 and 8 slots: the gigabytes in the name, and the usable mebibytes.
const MODELS: [(&str, [(u16, u64); 4]); 4] = [
    ("a100-40gb", [(5, 4_864), (10, 9_856), (20, 19_968), (40, 40_192)]),
    ("a100-80gb", [(10, 9_728), (20, 19_968), (40, 40_192), (80, 80_384)]),
    ("h100-80gb", [(10, 9_984), (20, 20_096), (40, 40_448), (80, 81_152)]),
    ("h200", [(18, 16_384), (35, 33_280), (71, 71_424), (141, 143_360)]),
];

impl Mig {
    pub const SLOTS: u8 = 8;

    /// What a slice of this many slots counts for, in thousandths of a card.
    pub fn milli(slots: u8) -> u32 {
        u32::from(slots) * GpuAmount::WHOLE / u32::from(Self::SLOTS)
    }

    /// The profiles of an A100, H100 or H200, for simulated cards. A real card's come from its driver.
    pub fn known_profiles(model: &str) -> Vec<MigProfile> {
        let Some((_, sizes)) = MODELS.iter().find(|(known, _)| model_matches(known, model)) else {
            return Vec::new();
        };
        let profile = |(compute, size, starts): (u8, u8, &[u8])| {
            let (named, usable) = sizes[size.ilog2() as usize];
            let (name, memory) = (format!("{compute}g.{named}gb"), ByteSize(usable << 20));
            MigProfile { name, memory, size, starts: starts.to_vec() }
        };
        GEOMETRY.into_iter().map(profile).collect()
    }

    /// One bit for each slot of a run.
    pub fn slots(start: u8, size: u8) -> u8 {
        (((1_u32 << size.min(Self::SLOTS)) - 1) << start.min(Self::SLOTS)) as u8
    }

    pub fn profile(&self, name: &str) -> Option<&MigProfile> {
        self.profiles.iter().find(|profile| profile.name == name)
    }

    pub(crate) fn validate(&self) -> Result<(), &'static str> {
        const MAX_PROFILES: usize = 32;
        let is_on_card =
            |start: u8, size: u8| size > 0 && start.saturating_add(size) <= Self::SLOTS;
        let is_sound = |profile: &MigProfile| {
            crate::NodeInfo::check_word(&profile.name).is_ok()
                && profile.starts.len() <= Self::SLOTS.into()
                && profile.starts.iter().chain(&[0]).all(|start| is_on_card(*start, profile.size))
        };
        if self.profiles.len() > MAX_PROFILES || !self.profiles.iter().all(is_sound) {
            return Err("list at most 32 profiles, each with a name and places within 8 slots");
        }
        if self.switchable && !self.fixed.is_empty() {
            return Err("a card with fixed slices cannot be switchable");
        }
        let mut taken = 0;
        for slice in &self.fixed {
            let is_listed = self.profile(&slice.profile).is_some_and(|p| p.size == slice.size);
            if !is_listed || !is_on_card(slice.start, slice.size) || taken & slice.slots() != 0 {
                return Err("fixed slices must be of listed profiles, and must not overlap");
            }
            taken |= slice.slots();
        }
        Ok(())
    }
}
