//! Nodes, for `godwit nodes`.

use godwit_events::api::{ApiError, ErrorCode, GpuView, NodeView, PortionView, Totals};
use godwit_events::units::{ByteSize, Cpus, GpuAmount};
use godwit_events::{NodeName, Portion};

use crate::State;
use crate::state::{Node, stays_in_mig_mode};

impl State {
    pub fn totals(&self) -> Totals {
        self.index.totals
    }

    /// In order of name, with `node-2` before `node-10`.
    pub fn node_views(&self) -> Vec<NodeView> {
        let nodes = self.nodes_by_name().into_iter();
        nodes.map(|(name, node)| self.describe_node(name, node)).collect()
    }

    pub(super) fn nodes_by_name(&self) -> Vec<(&NodeName, &Node)> {
        let mut nodes: Vec<_> = self.nodes.iter().map(|(name, node)| (name, &**node)).collect();
        nodes.sort_by_key(|(name, _)| {
            let name = name.as_str();
            (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len(), name)
        });
        nodes
    }

    pub(crate) fn find_node(&self, name: &NodeName) -> Result<&Node, ApiError> {
        self.nodes.get(name).map(|node| &**node).ok_or_else(|| {
            let message = format!("there is no node {name}; `godwit nodes` lists them");
            ApiError::new(ErrorCode::NotFound, message)
        })
    }

    pub(crate) fn node_view(&self, name: &NodeName) -> Result<NodeView, ApiError> {
        Ok(self.describe_node(name, self.find_node(name)?))
    }

    fn describe_node(&self, name: &NodeName, node: &Node) -> NodeView {
        let info = &node.info;
        let idle = |gpu: &godwit_events::Gpu| GpuView {
            uuid: gpu.uuid.clone(),
            model: gpu.model.clone(),
            memory: gpu.memory,
            job: None,
            portions: Vec::new(),
            mig: stays_in_mig_mode(gpu),
            quarantine: node.quarantined.get(&gpu.uuid).cloned(),
            foreign: false,
        };
        let mut gpus: Vec<GpuView> = info.gpus.iter().map(idle).collect();
        node.foreign().iter().for_each(|gpu| gpus[usize::from(gpu)].foreign = true);
        let mut jobs = Vec::new();
        for (id, rank) in &node.usage.members {
            let member = self.job(*id).current().map(|attempt| attempt.member(*rank));
            let Some(member) = member.filter(|member| member.is_active()) else { continue };
            for gpu in &member.seat.gpus {
                let view = &mut gpus[usize::from(*gpu)];
                let Some(portion) = &member.seat.portion else {
                    view.job = Some(*id);
                    continue;
                };
                let mig = match portion {
                    Portion::Mig(slice) => Some(slice.clone()),
                    Portion::Fraction { .. } => None,
                };
                view.mig |= mig.is_some();
                view.portions.push(PortionView {
                    job: *id,
                    gpus: GpuAmount(portion.milli().into()),
                    mig,
                });
            }
            jobs.push(*id);
        }
        NodeView {
            name: name.clone(),
            state: node.state(),
            deadline: node.cordon().and_then(|cordon| cordon.deadline).or(node.cooldown),
            address: info.address.clone(),
            pool: node.pool(),
            notice: self.notice_of(node),
            region: info.region.clone(),
            zone: info.zone.clone(),
            rack: info.rack.clone(),
            spot: info.spot,
            simulated: info.simulated,
            gpus,
            cpus: info.cpus,
            cpus_used: Cpus(node.usage.taken.cpus),
            memory: info.memory,
            memory_used: ByteSize(node.usage.taken.memory),
            jobs,
            joined_at: node.joined_at,
        }
    }
}
