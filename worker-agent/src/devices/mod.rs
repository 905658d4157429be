//! What this machine has to offer: real hardware, or a made-up machine for trying Godwit out.

mod gpus;
mod nvml;
mod settings;
mod simulated;

use anyhow::Context;
use godwit_events::NodeInfo;
use godwit_events::units::{ByteSize, Cpus};

pub(crate) use self::gpus::Gpus;
pub use self::nvml::real_gpu_count;
pub use self::settings::GpuSettings;
pub use self::simulated::{Simulated, check_simulated_model};
use crate::Config;

pub(crate) fn describe(config: &Config) -> anyhow::Result<NodeInfo> {
    let (gpus, cpus, memory) = match &config.simulate {
        Some(machine) => (machine.cards(&config.name)?, machine.cpus(), machine.memory()),
        None => (nvml::gpus()?, host_cpus()?, host_memory()),
    };
    let info = NodeInfo {
        address: config.address.clone().unwrap_or_else(|| default_address(config)),
        region: config.region.clone(),
        zone: config.zone.clone(),
        rack: config.rack.clone(),
        pool: config.pool.clone(),
        spot: config.spot,
        cpus: config.cpus.unwrap_or(cpus),
        memory: config.memory.unwrap_or(memory),
        gpus,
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
