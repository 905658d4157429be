//! What an operator may choose about a node's GPUs.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuSettings {
    /// The agent may turn MIG mode on and off on an idle card.
    pub switch_mig: bool,
    /// Limit fractions through MPS, where its control program is on `PATH`.
    pub mps: bool,
    /// In place of the `libnvidia-ml.so.1` that the loader finds.
    pub nvml_library: Option<PathBuf>,
}

impl Default for GpuSettings {
    fn default() -> Self {
        Self { switch_mig: false, mps: true, nvml_library: None }
    }
}
