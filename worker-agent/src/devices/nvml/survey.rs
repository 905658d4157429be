//! The cards that the driver sees: their models, and how close they are to each other.

use godwit_events::units::ByteSize;
use godwit_events::{Gpu, Locality};
use nvml_wrapper::enum_wrappers::device::{P2pCapabilitiesIndex, P2pStatus, TopologyLevel};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

/// Leaves out a card that does not answer.
pub(super) fn describe(nvml: &Nvml, devices: &[&Device]) -> Vec<Gpu> {
    // A link's far end may be an NVSwitch, so ask about each pair instead of following links.
    let nvlink = groups(devices, |a, b| {
        matches!(a.p2p_status(b, P2pCapabilitiesIndex::NvLink), Ok(P2pStatus::Ok))
    });
    let pcie_switch = groups(devices, |a, b| {
        use TopologyLevel::{Internal, Multiple, Single};
        matches!(nvml.topology_common_ancestor(a, b), Ok(Internal | Single | Multiple))
    });
    let describe = |(index, device): (usize, &&Device)| {
        let memory = ByteSize(device.memory_info()?.total);
        let locality =
            Locality { nvlink: nvlink[index], pcie_switch: pcie_switch[index], numa: numa(device) };
        Ok(Gpu {
            uuid: device.uuid()?,
            model: slug(&device.name()?, memory),
            memory,
            locality,
            mig: None,
        })
    };
    let skip = |error: &NvmlError| tracing::warn!("a GPU does not answer: {error}");
    devices.iter().enumerate().filter_map(|at| describe(at).inspect_err(skip).ok()).collect()
}

/// NVML's own NUMA call is only for GPUs whose memory is a node, so ask the kernel.
fn numa(device: &Device) -> Option<u16> {
    let pci = device.pci_info().ok()?;
    let slot = format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
    let node = std::fs::read_to_string(format!("/sys/bus/pci/devices/{slot}/numa_node")).ok()?;
    node.trim().parse().ok()
}

/// Numbers each connected group by its first item. An item that is linked to none has no group.
fn groups<T>(items: &[T], linked: impl Fn(&T, &T) -> bool) -> Vec<Option<u16>> {
    let mut labels: Vec<usize> = (0..items.len()).collect();
    for later in 0..items.len() {
        for earlier in (0..later).filter(|&earlier| linked(&items[earlier], &items[later])) {
            let (a, b) = (labels[earlier], labels[later]);
            labels.iter_mut().filter(|label| **label == a.max(b)).for_each(|l| *l = a.min(b));
        }
    }
    let shared = |label: &usize| labels.iter().filter(|other| *other == label).count() > 1;
    labels.iter().map(|label| shared(label).then_some(*label as u16)).collect()
}

/// `NVIDIA A100-SXM4-40GB` is `a100-40gb`: the chip and the memory on the box.
fn slug(marketing_name: &str, memory: ByteSize) -> String {
    const NOISE: [&str; 7] = ["nvidia", "tesla", "geforce", "quadro", "sxm", "pcie", "hbm"];
    let name = marketing_name.to_ascii_lowercase();
    let (mut words, mut stated) = (Vec::new(), None);
    for word in name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        match word.strip_suffix("gb").and_then(|size| size.parse().ok()) {
            Some(size) => stated = Some(size),
            None if NOISE.iter().any(|noise| word.starts_with(noise)) => {}
            None => words.push(word),
        }
    }
    let size = format!("{}gb", stated.unwrap_or_else(|| nominal_gigabytes(memory)));
    words.push(&size);
    words.join("-")
}

/// Error correction hides up to a sixteenth of a card's memory, and firmware a little more.
fn nominal_gigabytes(memory: ByteSize) -> u64 {
    let visible = memory.0.div_ceil(1 << 30);
    let sold = [16, 24, 32, 48].into_iter().find(|&size| (size * 15 / 16..size).contains(&visible));
    sold.unwrap_or(visible)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_name_the_chip_and_the_memory_on_the_box() {
        for (name, mebibytes, expected) in [
            ("NVIDIA H100 80GB HBM3", 81_559, "h100-80gb"),
            ("NVIDIA H100 PCIe", 81_559, "h100-80gb"),
            ("NVIDIA H200", 143_771, "h200-141gb"),
            ("NVIDIA A100-SXM4-40GB", 40_960, "a100-40gb"),
            ("Tesla T4", 15_360, "t4-16gb"),
            ("Tesla V100-SXM2-32GB", 32_768, "v100-32gb"),
            ("NVIDIA L4", 23_034, "l4-24gb"),
            ("NVIDIA L40S", 46_068, "l40s-48gb"),
            ("NVIDIA GeForce RTX 4090", 24_564, "rtx-4090-24gb"),
        ] {
            assert_eq!(slug(name, ByteSize(mebibytes << 20)), expected);
        }
    }

    #[test]
    fn groups_join_through_a_common_neighbour() {
        let links = [(0, 3), (1, 3), (2, 4)];
        let found = groups(&[0, 1, 2, 3, 4, 5], |a, b| links.contains(&(*a, *b)));
        assert_eq!(found, [Some(0), Some(0), Some(2), Some(0), Some(2), None]);
    }
}
