//! Whether the driver works, and what to do if it does not.

use std::fs;
use std::path::Path;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

pub enum DriverHealth {
    Working {
        version: String,
        cards: u32,
    },
    /// There is neither a driver nor a card for one.
    NoHardware,
    Broken {
        what: String,
        remedy: &'static str,
    },
}

/// This blocks.
pub fn driver_health(library: Option<&Path>) -> DriverHealth {
    const REBOOT: &str = "look for an Xid in dmesg, then reset the card or reboot";
    let nvml = match super::start(library) {
        Ok(nvml) => nvml,
        Err(_) if library.is_none() && !has_nvidia_card() => return DriverHealth::NoHardware,
        Err(error) => {
            let remedy = match error {
                NvmlError::LibloadingError(_) if library.is_some() => {
                    "name the driver's libnvidia-ml.so.1 in nvml_library, or remove that setting"
                }
                NvmlError::LibloadingError(_) => {
                    "install NVIDIA's driver; in a container, pass it in with --gpus all"
                }
                NvmlError::LibRmVersionMismatch => {
                    "the driver was upgraded while it was loaded; reboot"
                }
                NvmlError::DriverNotLoaded => {
                    "run `modprobe nvidia`; after a kernel upgrade, build the module again"
                }
                NvmlError::NoPermission => "let this user open /dev/nvidia*",
                _ => REBOOT,
            };
            return DriverHealth::Broken { what: format!("NVML did not start: {error}"), remedy };
        }
    };
    match count_cards(&nvml) {
        Ok(cards) => {
            let version = nvml.sys_driver_version().unwrap_or_else(|_| "driver".into());
            DriverHealth::Working { version, cards }
        }
        Err(what) => DriverHealth::Broken { what, remedy: REBOOT },
    }
}

fn count_cards(nvml: &Nvml) -> Result<u32, String> {
    let count = nvml.device_count().map_err(|error| format!("cannot count the GPUs: {error}"))?;
    for index in 0..count {
        let answer = nvml.device_by_index(index).and_then(|card| card.memory_info());
        answer.map_err(|error| format!("GPU {index} of {count} does not answer: {error}"))?;
    }
    Ok(count)
}

/// The kernel lists cards whether or not they have a driver.
fn has_nvidia_card() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        let read = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        read("vendor").trim() == "0x10de" && read("class").starts_with("0x03")
    })
}
