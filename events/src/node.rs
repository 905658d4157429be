//! What a node says about itself when it joins.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Mig;
use crate::kubernetes::KubeNode;
use crate::limits::MAX_NODE_GPUS;
use crate::units::{ByteSize, Cpus};

/// A position in [`NodeInfo::gpus`], which is fixed while a job holds any of them.
pub type GpuIndex = u8;

/// One life of one machine. If either part changes, whatever ran there is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incarnation {
    /// Made when the agent first uses its data folder.
    pub disk: Uuid,
    /// The kernel's boot id.
    pub boot: Uuid,
}

/// A node's hardware and place. Stored as JSON, so it may gain fields that have defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeInfo {
    /// Where the other members of a gang reach this node.
    pub address: String,
    pub region: String,
    pub zone: Option<String>,
    pub rack: Option<String>,
    /// Replaces the pool name made from region, GPU model and `spot`.
    pub pool: Option<String>,
    pub spot: bool,
    pub cpus: Cpus,
    pub memory: ByteSize,
    pub gpus: Vec<Gpu>,
    /// It has a container engine, and so can run jobs that name an image.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub containers: bool,
    /// Set if a kubelet runs its work, and no agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<Box<KubeNode>>,
    /// The hardware above is made up. The jobs are still real processes.
    pub simulated: bool,
    /// The agent's release.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// As CUDA takes it: `GPU-` and a UUID.
    pub uuid: String,
    /// A lower-case slug such as `h100-80gb`.
    pub model: String,
    pub memory: ByteSize,
    #[serde(default)]
    pub locality: Locality,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mig: Option<Mig>,
}

/// GPUs of a node that have the same number at a level are close at that level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Locality {
    pub nvlink: Option<u16>,
    pub pcie_switch: Option<u16>,
    pub numa: Option<u16>,
}

impl NodeInfo {
    /// Checks the text of one field, such as a region or an address.
    pub fn check_word(text: &str) -> Result<(), &'static str> {
        let plain = |c: char| c.is_ascii_graphic() && c != ',';
        if (1..=253).contains(&text.len()) && text.chars().all(plain) {
            Ok(())
        } else {
            Err("use 1 to 253 ASCII characters, with no space or comma")
        }
    }

    /// Checks a description that came over the bus. The message starts with the field at fault.
    pub fn validate(&self) -> Result<(), String> {
        let places = [("zone", &self.zone), ("rack", &self.rack), ("pool", &self.pool)];
        let places = places.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?)));
        let gpus =
            self.gpus.iter().flat_map(|g| [("gpus.uuid", &g.uuid), ("gpus.model", &g.model)]);
        let always =
            [("address", &self.address), ("region", &self.region), ("version", &self.version)];
        for (field, text) in always.into_iter().chain(places).chain(gpus) {
            Self::check_word(text).map_err(|advice| format!("{field}: {advice}"))?;
        }
        if self.gpus.len() > MAX_NODE_GPUS {
            return Err(format!("gpus: a node may have at most {MAX_NODE_GPUS}"));
        }
        let mut foreign = self.kubernetes.iter().flat_map(|node| &node.foreign);
        if foreign.any(|gpu| usize::from(*gpu) >= self.gpus.len()) {
            return Err("kubernetes.foreign: names a GPU that the node does not have".into());
        }
        let mut migs = self.gpus.iter().flat_map(|gpu| &gpu.mig);
        migs.try_for_each(Mig::validate).map_err(|advice| format!("gpus.mig: {advice}"))?;
        let mut seen = HashSet::new();
        match self.gpus.iter().find(|gpu| !seen.insert(&gpu.uuid)) {
            Some(twice) => Err(format!("gpus: {} is listed twice", twice.uuid)),
            None => Ok(()),
        }
    }
}
