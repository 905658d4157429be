//! A node's GPUs, from the counts that its device plugin advertises.
//!
//! The kubelet chooses which card a pod gets, so these only stand for them: their UUIDs are made up,
//! and MIG slices are dealt onto as few cards as would hold them.

use godwit_events::agent::Assignment;
use godwit_events::limits::{MAX_GPU_SHARERS, MAX_NODE_GPUS};
use godwit_events::spec::MigName;
use godwit_events::units::ByteSize;
use godwit_events::{Gpu, GpuIndex, Mig, MigProfile, MigSlice, Portion};

use crate::cluster::{Host, Room};

const MODEL_LABELS: [&str; 6] = [
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "vodascheduler/accelerator",
    "accelerator",
];
/// In mebibytes.
const MEMORY_LABELS: [&str; 2] = ["nvidia.com/gpu.memory", "karpenter.k8s.aws/instance-gpu-memory"];
const IDLE_WORDS: [&str; 4] = ["nvidia", "tesla", "geforce", "shared"];

pub(super) struct Cards {
    pub(super) gpus: Vec<Gpu>,
    pub(super) foreign: Vec<GpuIndex>,
    pub(super) replicas: Option<u32>,
}

impl Cards {
    /// `left` is what other schedulers leave of the node.
    pub(super) fn of(host: &Host, left: &Room, members: &[Assignment]) -> Self {
        let number = |key: &str| host.labels.get(key)?.parse::<u64>().ok();
        let replicas = number("nvidia.com/gpu.replicas").filter(|replicas| *replicas > 1);
        let each = replicas.map_or(1, |replicas| u32::try_from(replicas).unwrap_or(u32::MAX));
        let memory = MEMORY_LABELS.into_iter().find_map(number).unwrap_or(0);
        let (model, memory) = (model_of(host), ByteSize(memory.saturating_mul(1 << 20)));

        let resource = host.gpu_resource();
        let plain = (host.devices.get(resource).map_or(0, |it| it.installed) / each) as usize;
        let plain = plain.min(MAX_NODE_GPUS);
        let migs =
            std::iter::repeat_n(None, plain).chain(cut_cards(host, &model).into_iter().map(Some));
        let card = |(index, mig)| Gpu {
            uuid: format!("GPU-{}-{index}", host.incarnation.disk),
            model: model.clone(),
            memory,
            locality: Default::default(),
            mig,
        };
        let mut gpus: Vec<Gpu> = migs.take(MAX_NODE_GPUS).enumerate().map(card).collect();

        let members = || members.iter().filter(|member| !member.exited);
        let taken = plain.saturating_sub((left.devices(resource) / each) as usize);
        let mut foreign: Vec<usize> = (0..plain).rev().collect();
        foreign
            .sort_by_key(|index| members().any(|member| member.gpus.contains(&gpus[*index].uuid)));
        let mut foreign: Vec<GpuIndex> =
            foreign[..taken].iter().map(|index| *index as GpuIndex).collect();
        foreign.sort_unstable();

        for (profile, resource, devices) in host.mig_profiles() {
            let mut taken = devices.installed.saturating_sub(left.devices(resource));
            for Gpu { uuid, mig, .. } in gpus.iter_mut().rev() {
                let Some(mig) = mig else { continue };
                mig.fixed.retain(|slice| {
                    let portion = Some(Portion::Mig(slice.clone()));
                    let is_ours =
                        members().any(|it| it.gpus.contains(uuid) && it.portion == portion);
                    let is_taken = taken > 0 && slice.profile == profile && !is_ours;
                    taken -= u32::from(is_taken);
                    !is_taken
                });
            }
        }
        Self { gpus, foreign, replicas: replicas.map(|_| each.min(MAX_GPU_SHARERS as u32)) }
    }
}

/// `NVIDIA-A100-SXM4-80GB` becomes `a100-sxm4-80gb`, which `gpu_model: a100-80gb` matches.
fn model_of(host: &Host) -> String {
    let label = MODEL_LABELS.into_iter().find_map(|key| host.labels.get(key));
    let text = label.map(|text| text.to_lowercase()).unwrap_or_default();
    let words =
        text.split(['-', '_']).filter(|word| !word.is_empty() && !IDLE_WORDS.contains(word));
    Some(words.collect::<Vec<_>>().join("-"))
        .filter(|model| !model.is_empty())
        .unwrap_or("gpu".into())
}

fn cut_cards(host: &Host, model: &str) -> Vec<Mig> {
    let known = Mig::known_profiles(model);
    let profile = |name: &str| {
        let known = known.iter().find(|profile| profile.name == name).cloned();
        known
            .or_else(|| guess_profile(name))
            .map(|profile| MigProfile { starts: Vec::new(), ..profile })
    };
    let advertised = host.mig_profiles();
    let mut profiles: Vec<_> =
        advertised.filter_map(|(name, _, it)| Some((profile(name)?, it.installed))).collect();
    profiles.sort_by_key(|(profile, _)| std::cmp::Reverse(profile.size));
    let empty =
        Mig { profiles: profiles.iter().map(|(it, _)| it.clone()).collect(), ..Mig::default() };
    let end = |card: &Mig| card.fixed.last().map_or(0, |slice| slice.start + slice.size);
    let mut cards: Vec<Mig> = Vec::new();
    for (profile, count) in &profiles {
        for _ in 0..(*count as usize).min(MAX_NODE_GPUS * usize::from(Mig::SLOTS)) {
            // No slice starts in a card's last slot.
            let fits =
                |card: &Mig| end(card) + profile.size <= Mig::SLOTS && end(card) < Mig::SLOTS - 1;
            let index = cards.iter().position(fits).unwrap_or_else(|| {
                cards.push(empty.clone());
                cards.len() - 1
            });
            let start = end(&cards[index]);
            cards[index].fixed.push(MigSlice {
                profile: profile.name.clone(),
                start,
                size: profile.size,
            });
        }
    }
    cards
}

/// For a card that Godwit does not know, from a name such as `3g.40gb`.
fn guess_profile(name: &str) -> Option<MigProfile> {
    let MigName { compute, gigabytes } = name.parse().ok()?;
    let size = compute.checked_next_power_of_two().filter(|size| *size <= Mig::SLOTS)?;
    let memory = ByteSize(u64::from(gigabytes) * 1_000_000_000);
    Some(MigProfile { name: name.into(), memory, size, starts: Vec::new() })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::cluster::Pod;

    /// `others` is what a pod of another scheduler's asks for.
    fn cards(labels: Value, capacity: Value, others: Value) -> Cards {
        let node =
            json!({"metadata": {"name": "n", "labels": labels}, "status": {"capacity": capacity}});
        let container = json!({"name": "c", "resources": {"limits": others}});
        let pod = json!({"metadata": {}, "spec": {"nodeName": "n", "containers": [container]}});
        let (host, pod) = (Host::of(from_value(node).unwrap()), Pod::of(from_value(pod).unwrap()));
        Cards::of(&host, &Room::on(&host, [&pod]), &[])
    }

    #[test]
    fn a_shared_card_of_which_another_has_a_replica_is_set_aside_whole() {
        let labels =
            json!({"nvidia.com/gpu.product": "Tesla-T4-SHARED", "nvidia.com/gpu.replicas": "4"});
        let cards = cards(
            labels,
            json!({"nvidia.com/gpu.shared": "8"}),
            json!({"nvidia.com/gpu.shared": "1"}),
        );
        assert_eq!((cards.gpus.len(), cards.foreign, cards.replicas), (2, vec![1], Some(4)));
        assert_eq!(cards.gpus[0].model, "t4");
    }

    #[test]
    fn slices_fill_as_few_cards_as_hold_them_less_those_that_others_have() {
        let capacity = json!({"nvidia.com/gpu": "1", "nvidia.com/mig-1g.10gb": "10", "nvidia.com/mig-3g.40gb": "1"});
        let labels = json!({"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"});
        let cards = cards(labels, capacity, json!({"nvidia.com/mig-1g.10gb": "2"}));
        let slices = cards.gpus.iter().map(|gpu| gpu.mig.as_ref().map(|mig| mig.fixed.len()));
        assert_eq!(slices.collect::<Vec<_>>(), [None, Some(4), Some(5)]);
    }
}
