//! What the bridge keeps of a Node.

use std::collections::BTreeMap;

use godwit_events::kubernetes::{GPU_RESOURCE, NAME_LABEL, RESOURCE_LABEL, Taint};
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{Incarnation, Portion};
use godwit_kubeflow::quantity_milli;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use uuid::Uuid;

/// What the device plugin calls a shared GPU, if it is told to rename them.
const SHARED_RESOURCE: &str = "nvidia.com/gpu.shared";
const PRODUCT_LABEL: &str = "nvidia.com/gpu.product";
const GPU_LABELS: [&str; 3] = [PRODUCT_LABEL, "nvidia.com/gpu.memory", "nvidia.com/gpu.replicas"];
const MIG_PREFIX: &str = "nvidia.com/mig-";

/// `Eq` lets two `Arc`s of one host be compared by address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) incarnation: Incarnation,
    pub(crate) address: Option<String>,
    /// With the two that every node gains.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) cordoned: bool,
    pub(crate) is_ready: bool,
    /// What pods may ask for, in all.
    pub(crate) cpus: Cpus,
    pub(crate) memory: ByteSize,
    pub(crate) most_pods: u32,
    /// By resource.
    pub(crate) devices: BTreeMap<String, Devices>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Devices {
    pub(crate) installed: u32,
    /// Those that the device plugin finds healthy.
    pub(crate) usable: u32,
}

impl Host {
    pub(crate) fn of(node: Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let capacity = status.capacity.unwrap_or_default();
        let allocatable = status.allocatable.unwrap_or_else(|| capacity.clone());
        let devices = capacity.keys().chain(allocatable.keys()).filter_map(|resource| {
            let is_gpu = [GPU_RESOURCE, SHARED_RESOURCE].contains(&resource.as_str());
            let usable = count(&allocatable, resource);
            let installed = count(&capacity, resource).max(usable);
            ((is_gpu || resource.starts_with(MIG_PREFIX)) && installed > 0)
                .then(|| (resource.clone(), Devices { installed, usable }))
        });
        let taints = spec.taints.into_iter().flatten().filter_map(|taint| {
            let (value, effect) = (taint.value.unwrap_or_default(), taint.effect.parse().ok()?);
            Some(Taint { key: taint.key, value, effect })
        });
        let uuid = |text: Option<String>| {
            text.and_then(|text| text.parse::<Uuid>().ok()).unwrap_or_default()
        };
        let boot = uuid(status.node_info.map(|system| system.boot_id));
        let mut addresses = status.addresses.into_iter().flatten();
        let mut conditions = status.conditions.iter().flatten();
        let mut host = Self {
            name: node.metadata.name.unwrap_or_default(),
            incarnation: Incarnation { disk: uuid(node.metadata.uid), boot },
            address: addresses.find(|it| it.type_ == "InternalIP").map(|it| it.address),
            labels: node.metadata.labels.unwrap_or_default(),
            taints: taints.collect(),
            cordoned: spec.unschedulable.unwrap_or(false),
            is_ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            cpus: Cpus(thousandths(&allocatable, "cpu")),
            memory: ByteSize(whole(&allocatable, "memory")),
            most_pods: allocatable.get("pods").map_or(u32::MAX, |_| count(&allocatable, "pods")),
            devices: devices.collect(),
        };
        host.labels.insert(NAME_LABEL.into(), host.name.clone());
        host.labels.insert(RESOURCE_LABEL.into(), host.gpu_resource().into());
        host
    }

    /// The resource as which its cards are dealt out, unless they are in MIG mode.
    pub(crate) fn gpu_resource(&self) -> &'static str {
        let is_renamed =
            self.devices.contains_key(SHARED_RESOURCE) && !self.devices.contains_key(GPU_RESOURCE);
        if is_renamed { SHARED_RESOURCE } else { GPU_RESOURCE }
    }

    /// Each MIG profile that it advertises, with its resource.
    pub(crate) fn mig_profiles(&self) -> impl Iterator<Item = (&str, &str, Devices)> {
        let all = self.devices.iter();
        all.filter_map(|(resource, devices)| {
            Some((resource.strip_prefix(MIG_PREFIX)?, resource.as_str(), *devices))
        })
    }

    /// What a pod asks for, to have this many GPUs here or this portion of one.
    pub(crate) fn devices_for(
        &self,
        portion: Option<&Portion>,
        gpus: u32,
    ) -> BTreeMap<String, u32> {
        let resource = match portion {
            Some(Portion::Mig(slice)) => format!("{MIG_PREFIX}{}", slice.profile),
            _ => self.gpu_resource().into(),
        };
        (gpus > 0).then_some((resource, gpus)).into_iter().collect()
    }

    /// While a kubelet or its plugins restart, a node may advertise no GPU and lose its labels for
    /// them. To the leader that would be another machine, so it keeps what it had, as unusable.
    pub(crate) fn remembering(mut self, before: &Self) -> Self {
        if self.devices.is_empty() {
            let unusable = |(resource, had): (&String, &Devices)| {
                (resource.clone(), Devices { usable: 0, ..*had })
            };
            self.devices = before.devices.iter().map(unusable).collect();
            self.labels.insert(RESOURCE_LABEL.into(), self.gpu_resource().into());
        }
        if !self.labels.contains_key(PRODUCT_LABEL) {
            let of_gpus =
                before.labels.iter().filter(|(key, _)| GPU_LABELS.contains(&key.as_str()));
            self.labels.extend(of_gpus.map(|(key, value)| (key.clone(), value.clone())));
        }
        self
    }
}

fn milli(amounts: &BTreeMap<String, Quantity>, resource: &str) -> u128 {
    amounts.get(resource).and_then(|amount| quantity_milli(&amount.0)).unwrap_or(0)
}

fn thousandths(amounts: &BTreeMap<String, Quantity>, resource: &str) -> u64 {
    milli(amounts, resource).try_into().unwrap_or(u64::MAX)
}

fn whole(amounts: &BTreeMap<String, Quantity>, resource: &str) -> u64 {
    (milli(amounts, resource) / 1000).try_into().unwrap_or(u64::MAX)
}

fn count(amounts: &BTreeMap<String, Quantity>, resource: &str) -> u32 {
    whole(amounts, resource).try_into().unwrap_or(u32::MAX)
}
