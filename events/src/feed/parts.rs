//! What several types of event have in common.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::GpuAmount;
use crate::{Checkpoint, JobId, NodeInfo, NodeName, Portion, Seat, Timestamp};

/// A job's place in its array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ArrayTask {
    pub array: JobId,
    pub index: u32,
}

/// What a job has, or is to have, on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub node: NodeName,
    /// Such as 8, or 0.25 for a part of a card.
    pub gpus: GpuAmount,
    /// Positions in the node's list of GPUs. Empty until they are chosen.
    pub devices: Vec<u8>,
    /// The profile of its MIG slice.
    pub mig: Option<String>,
}

impl Place {
    pub(super) fn new(node: &NodeName, cards: u32, devices: &[u8], part: Option<&Portion>) -> Self {
        Self {
            node: node.clone(),
            gpus: part.map_or(GpuAmount::whole(cards), |part| GpuAmount(part.milli().into())),
            devices: devices.into(),
            mig: match part {
                Some(Portion::Mig(slice)) => Some(slice.profile.clone()),
                _ => None,
            },
        }
    }

    pub(super) fn all(seats: &[Seat]) -> Vec<Self> {
        let place =
            |it: &Seat| Self::new(&it.node, it.gpus.len() as u32, &it.gpus, it.portion.as_ref());
        seats.iter().map(place).collect()
    }
}

/// A checkpoint that can be resumed from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointInfo {
    /// Within its job, such as 2.1 for the first save of the second attempt.
    pub checkpoint: String,
    /// The name that the job gave it.
    pub entry: String,
    pub step: Option<u64>,
    pub bytes: u64,
    /// Work after this moment is not in it.
    pub taken_at: Timestamp,
}

impl From<&Checkpoint> for CheckpointInfo {
    fn from(it: &Checkpoint) -> Self {
        Self {
            checkpoint: it.origin.map_or(it.id, |origin| origin.id).to_string(),
            entry: it.entry.clone(),
            step: it.step,
            bytes: it.size().0,
            taken_at: it.taken_at,
        }
    }
}

/// A node's hardware and place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    pub region: String,
    pub zone: Option<String>,
    pub rack: Option<String>,
    pub spot: bool,
    /// The model of each GPU.
    pub gpus: Vec<String>,
    pub cpus: f64,
    pub memory_bytes: u64,
    /// The hardware is made up.
    pub simulated: bool,
}

impl From<&NodeInfo> for Machine {
    fn from(info: &NodeInfo) -> Self {
        Self {
            region: info.region.clone(),
            zone: info.zone.clone(),
            rack: info.rack.clone(),
            spot: info.spot,
            gpus: info.gpus.iter().map(|gpu| gpu.model.clone()).collect(),
            cpus: info.cpus.0 as f64 / 1000.0,
            memory_bytes: info.memory.0,
            simulated: info.simulated,
        }
    }
}
