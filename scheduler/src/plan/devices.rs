//! Choosing GPUs within a node: the closest together that there are enough of.

use std::collections::BTreeMap;

use godwit_events::{GpuIndex, Locality};

use crate::state::Node;

/// From the fastest link to the slowest.
const LEVELS: [fn(Locality) -> Option<u16>; 3] =
    [|gpu| gpu.nvlink, |gpu| gpu.pcie_switch, |gpu| gpu.numa];

/// The node must have `count` free GPUs of this model.
pub(super) fn choose(node: &Node, model: &str, count: u32) -> Vec<GpuIndex> {
    let count = count as usize;
    let locality = |gpu: &GpuIndex| node.info.gpus[usize::from(*gpu)].locality;
    let mut free: Vec<GpuIndex> = node.idle(node.cards(model)).iter().collect();
    assert!(free.len() >= count, "a layout takes only free GPUs");

    // At each level, keep to the smallest group that is large enough, and spare the larger ones.
    for level in LEVELS {
        let mut groups: BTreeMap<u16, Vec<GpuIndex>> = BTreeMap::new();
        for gpu in &free {
            if let Some(group) = level(locality(gpu)) {
                groups.entry(group).or_default().push(*gpu);
            }
        }
        let roomy = groups.into_values().filter(|group| group.len() >= count);
        free = roomy.min_by_key(Vec::len).unwrap_or(free);
    }
    // What spans groups all the same should take them whole, the largest first.
    let peers = |gpu: &GpuIndex, level: fn(Locality) -> Option<u16>| {
        let group = level(locality(gpu));
        let size = free.iter().filter(|other| level(locality(other)) == group).count();
        (std::cmp::Reverse(size), group)
    };
    let mut chosen = free.clone();
    chosen.sort_by_key(|gpu| LEVELS.map(|level| peers(gpu, level)));
    chosen.truncate(count);
    chosen.sort_unstable();
    chosen
}
