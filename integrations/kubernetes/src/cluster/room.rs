//! What a node has left. The API server would accept a binding beyond it.

use std::collections::BTreeMap;

use godwit_kubeflow::Needs;

use super::{Host, Pod};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Room {
    pub(crate) cpus: u64,
    pub(crate) memory: u64,
    pods: u32,
    devices: BTreeMap<String, u32>,
    /// More will come free by itself.
    pub(crate) has_leavers: bool,
}

impl Room {
    /// Beside these pods, of which it counts those that are on the node.
    pub(crate) fn on<'a>(host: &Host, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let devices = host.devices.iter().map(|(resource, it)| (resource.clone(), it.usable));
        let mut room = Self {
            cpus: host.cpus.0,
            memory: host.memory.0,
            pods: host.most_pods,
            devices: devices.collect(),
            has_leavers: false,
        };
        for pod in
            pods.into_iter().filter(|pod| pod.takes_room() && pod.node.as_ref() == Some(&host.name))
        {
            room.take(&pod.needs);
            room.has_leavers |= pod.is_leaving();
        }
        room
    }

    pub(crate) fn devices(&self, resource: &str) -> u32 {
        self.devices.get(resource).copied().unwrap_or(0)
    }

    /// The first thing of which there is too little.
    pub(crate) fn lack<'a>(&self, needs: &'a Needs) -> Option<&'a str> {
        let device =
            needs.devices.iter().find(|(resource, count)| self.devices(resource) < **count);
        let others = [
            ("cpu", self.cpus < needs.cpus.0),
            ("memory", self.memory < needs.memory.0),
            ("pods", self.pods == 0),
        ];
        let other = others.into_iter().find_map(|(name, lacks)| lacks.then_some(name));
        device.map(|(resource, _)| resource.as_str()).or(other)
    }

    pub(crate) fn take(&mut self, needs: &Needs) {
        self.cpus = self.cpus.saturating_sub(needs.cpus.0);
        self.memory = self.memory.saturating_sub(needs.memory.0);
        self.pods = self.pods.saturating_sub(1);
        for (resource, count) in &needs.devices {
            self.devices
                .entry(resource.clone())
                .and_modify(|left| *left = left.saturating_sub(*count));
        }
    }
}
