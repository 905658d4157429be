//! What this machine has to offer, and all that is done with its GPUs.
//!
//! | module | its job |
//! |---|---|
//! | `driver` | what is asked of the hardware; `nvml` and `simulated` answer |
//! | `discover` | describes the cards, in the same way after a restart |
//! | `gpus` | hands cards to members and takes them back, with `claim` and `hold` |
//! | `slices`, `mps` | keep the holders of one card apart |
//! | `watch` | measures the holders, and stops one that overruns |
//! | `health` | tells a broken card from a broken program |
//! | `ledger` | what the next agent must know |

mod claim;
mod discover;
mod driver;
mod gauges;
mod gpus;
mod health;
mod hold;
mod ledger;
mod mps;
mod nvml;
mod settings;
mod simulated;
mod slices;
mod watch;

use anyhow::Context;
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{NodeInfo, Portion};

pub(crate) use self::gpus::Gpus;
pub use self::nvml::{DriverHealth, driver_health, real_gpu_count};
pub use self::settings::GpuSettings;
pub use self::simulated::{Simulated, check_simulated_model};
use crate::Config;

pub(crate) fn describe(config: &Config, gpus: &Gpus) -> anyhow::Result<NodeInfo> {
    let (cpus, memory) = match &config.simulate {
        Some(machine) => (machine.cpus(), machine.memory()),
        None => (host_cpus()?, host_memory()),
    };
    let info = NodeInfo {
        containers: false,
        kubernetes: None,
        address: config.address.clone().unwrap_or_else(|| default_address(config)),
        region: config.region.clone(),
        zone: config.zone.clone(),
        rack: config.rack.clone(),
        pool: config.pool.clone(),
        spot: config.spot,
        cpus: config.cpus.unwrap_or(cpus),
        memory: config.memory.unwrap_or(memory),
        gpus: gpus.cards.iter().map(|card| card.gpu.clone()).collect(),
        simulated: config.simulate.is_some(),
        version: env!("CARGO_PKG_VERSION").into(),
    };
    info.validate().map_err(anyhow::Error::msg)?;
    Ok(info)
}

fn host_cpus() -> anyhow::Result<Cpus> {
    let count = std::thread::available_parallelism().context("cannot count CPUs; set cpus")?;
    Ok(Cpus(count.get() as u64 * 1000))
}

fn host_memory() -> ByteSize {
    let system = rustix::system::sysinfo();
    ByteSize(system.totalram * u64::from(system.mem_unit))
}

/// A bus on loopback means that every peer is on this machine too.
fn default_address(config: &Config) -> String {
    if config.servers.are_loopback() {
        "127.0.0.1".into()
    } else {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }
}

/// Whether one holder of a card must be gone before the other starts. `None` is the whole card.
pub(crate) fn contend(leaving: Option<&Portion>, next: Option<&Portion>) -> bool {
    match (leaving, next) {
        (Some(Portion::Mig(old)), Some(Portion::Mig(new))) => old.slots() & new.slots() != 0,
        // A fraction has no place on its card, so the newcomer may need the very same memory.
        _ => true,
    }
}
