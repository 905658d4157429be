//! What the agent asks of its GPUs. Every call may block, and cards are named by UUID.

use std::path::PathBuf;

use anyhow::Result;
use godwit_events::units::ByteSize;
use godwit_events::{Gpu, MigProfile, MigSlice};

use super::hold::Hold;
use crate::folder::Folder;

pub(super) trait Driver: Send + Sync {
    /// The cards, without their `mig`.
    fn survey(&self) -> Survey;

    /// `None` for a card that has no such mode.
    fn mig_mode(&self, gpu: &str) -> Result<Option<bool>>;
    fn set_mig_mode(&self, gpu: &str, on: bool) -> Result<()>;
    /// This may fail, or be empty, while MIG mode is off.
    fn layout(&self, gpu: &str) -> Result<Layout>;
    /// Makes a GPU instance, and a compute instance that fills it. It may fail halfway.
    fn cut(&self, gpu: &str, slice: &MigSlice) -> Result<()>;
    /// Succeeds if there is no such slice.
    fn destroy(&self, gpu: &str, slice: &MigSlice) -> Result<()>;

    /// Whether MPS can cap the memory and compute of this card's clients.
    fn can_limit(&self, gpu: &str) -> bool;
    /// The device files that the holder of these cards, or of this slice of one, has no use for.
    fn other_device_files(&self, gpus: &[String], slice: Option<&MigSlice>) -> Vec<PathBuf>;

    /// What each holder uses, where that can be told.
    fn measure(&self, holders: &[(Folder, Hold)]) -> Vec<Option<Usage>>;
    /// What has gone wrong with a card. An Xid may be told only once.
    fn troubles(&self, gpu: &str, holders: &[(Folder, Hold)]) -> Vec<Trouble>;
}

pub(super) struct Survey {
    pub(super) cards: Vec<Gpu>,
    /// Every card that the driver counts has answered.
    pub(super) is_complete: bool,
}

pub(super) struct Layout {
    pub(super) profiles: Vec<MigProfile>,
    pub(super) instances: Vec<Instance>,
}

pub(super) struct Instance {
    pub(super) slice: MigSlice,
    /// The `MIG-` UUID of each of its compute instances. CUDA cannot use it without one.
    pub(super) devices: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// On the GPU where it uses most.
    pub(super) memory: ByteSize,
    pub(super) busy_percent: Option<u8>,
}

pub(super) enum Trouble {
    Xid(u64),
    /// How many there have been since the card was last reset.
    UncorrectedErrors(u64),
    Lost(String),
}

/// The cause of an error that passes once some process has let go.
#[derive(Debug)]
pub(super) struct InUse;

impl std::fmt::Display for InUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a process is still using it")
    }
}

impl std::error::Error for InUse {}
