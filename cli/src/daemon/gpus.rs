//! The settings of `godwit agent` that are about its GPUs.

use std::path::PathBuf;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use godwit_worker_agent::GpuSettings;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct GpuFlags {
    /// Let the agent turn MIG mode on and off on idle cards
    #[arg(long, env = "GODWIT_SWITCH_MIG", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", default_value_t = false)]
    #[arg(value_parser = BoolishValueParser::new())]
    switch_mig: bool,
    /// Limit fractions of a GPU through MPS, where nvidia-cuda-mps-control is on PATH
    #[arg(long, env = "GODWIT_MPS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", default_value_t = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    mps: bool,
    /// The NVML library [default: the driver's libnvidia-ml.so.1]
    #[arg(long, env = "GODWIT_NVML_LIBRARY", value_name = "FILE")]
    nvml_library: Option<PathBuf>,
}

impl From<GpuFlags> for GpuSettings {
    fn from(GpuFlags { switch_mig, mps, nvml_library }: GpuFlags) -> Self {
        Self { switch_mig, mps, nvml_library }
    }
}
