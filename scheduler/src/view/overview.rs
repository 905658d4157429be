//! Who has which card, for the dashboard's map.

use std::collections::BTreeMap;

use godwit_events::api::{Claim, NodeTile, Overview, Owner, TaskCounts};
use godwit_events::units::GpuAmount;
use godwit_events::{NodeName, Portion, TenantName, Timestamp};

use crate::State;
use crate::state::{Branch, Job, Node};

impl State {
    /// With a viewer, other tenants' jobs are only the room that they take.
    pub fn overview(&self, viewer: Option<&TenantName>, now: Timestamp) -> Overview {
        let mut owners = Owners::default();
        let tile = |(name, node)| self.tile(name, node, viewer, &mut owners);
        let nodes = self.nodes_by_name().into_iter().map(tile).collect();
        let jobs = match viewer {
            Some(tenant) => self.index.ledger.of(&Branch::own(tenant)).jobs,
            None => TaskCounts { succeeded: 0, failed: 0, cancelled: 0, ..self.totals().jobs },
        };
        Overview {
            seq: self.head().seq,
            time: now,
            totals: self.totals(),
            nodes,
            owners: owners.listed,
            jobs,
            queue: self.queue(viewer, jobs.pending + jobs.suspended, now),
            tenants: self.tenant_list(viewer, now).tenants,
        }
    }

    fn tile<'s>(
        &'s self,
        name: &NodeName,
        node: &Node,
        viewer: Option<&TenantName>,
        owners: &mut Owners<'s>,
    ) -> NodeTile {
        let claims = node.usage.members.iter().filter_map(|(id, rank)| {
            let job = self.job(*id);
            let seat = &Some(job.current()?.member(*rank)).filter(|it| it.is_active())?.seat;
            let is_shown = viewer.is_none_or(|viewer| *viewer == job.tenant);
            Some(Claim {
                job: is_shown.then_some(*id),
                owner: is_shown.then(|| owners.position_of(job)),
                gpus: seat.gpus.clone(),
                part: seat.portion.as_ref().map(|portion| GpuAmount(portion.milli().into())),
                mig: match &seat.portion {
                    Some(Portion::Mig(slice)) => Some(slice.clone()),
                    _ => None,
                },
            })
        });
        let info = &node.info;
        let cards = || (0..).take(info.gpus.len());
        let mut models: Vec<_> = info.gpus.iter().map(|gpu| &gpu.model).collect();
        models.sort();
        models.dedup();
        let quarantine = |gpu| Some((gpu, node.quarantine_of(gpu)?.clone()));
        NodeTile {
            name: name.clone(),
            region: info.region.clone(),
            state: node.state(),
            deadline: node.cordon().and_then(|cordon| cordon.deadline).or(node.cooldown),
            spot: info.spot,
            simulated: info.simulated,
            gpus: info.gpus.len() as u32,
            models: models.into_iter().cloned().collect(),
            mig: cards().filter(|gpu| node.is_in_mig_mode(*gpu)).collect(),
            quarantined: cards().filter_map(quarantine).collect(),
            claims: claims.collect(),
        }
    }
}

#[derive(Default)]
struct Owners<'s> {
    listed: Vec<Owner>,
    positions: BTreeMap<(&'s TenantName, &'s str), u32>,
}

impl<'s> Owners<'s> {
    fn position_of(&mut self, job: &'s Job) -> u32 {
        let name = job.spec.display_name();
        *self.positions.entry((&job.tenant, name)).or_insert_with(|| {
            self.listed.push(Owner { tenant: job.tenant.clone(), name: name.into() });
            self.listed.len() as u32 - 1
        })
    }
}
