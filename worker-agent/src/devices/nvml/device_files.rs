//! The files through which a process reaches a card or a slice.

use std::path::PathBuf;

use godwit_events::MigSlice;
use nvml_wrapper::Device;

use super::mig;

/// Lines such as `gpu0/gi1/ci0/access 13`, for every slice that there could be.
const CAPABILITIES: &str = "/proc/driver/nvidia-caps/mig-minors";

pub(super) fn of_others(
    cards: &[(String, Device)],
    gpus: &[String],
    slice: Option<&MigSlice>,
) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for (uuid, device) in cards {
        let Ok(minor) = device.minor_number() else { continue };
        if !gpus.contains(uuid) {
            files.push(format!("/dev/nvidia{minor}").into());
        } else if let Some(instance) = slice.and_then(|slice| mig::instance_id(device, slice)) {
            let table = std::fs::read_to_string(CAPABILITIES).unwrap_or_default();
            files.extend(other_slices(&table, minor, instance));
        }
    }
    files
}

fn other_slices(table: &str, card: u32, instance: u32) -> Vec<PathBuf> {
    let (card, own) = (format!("gpu{card}/"), format!("gpu{card}/gi{instance}/"));
    let rows = table.lines().filter_map(|line| line.split_once(' '));
    let others = rows.filter(|(name, _)| name.starts_with(&card) && !name.starts_with(&own));
    others.map(|(_, minor)| format!("/dev/nvidia-caps/nvidia-cap{}", minor.trim()).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_is_kept_from_the_others_of_its_card() {
        let table = "monitor 2\ngpu1/gi1/access 147\ngpu1/gi1/ci0/access 148\n\
                     gpu1/gi11/access 237\ngpu10/gi2/access 1371\n";
        assert_eq!(other_slices(table, 1, 1), [PathBuf::from("/dev/nvidia-caps/nvidia-cap237")]);
    }
}
