//! The simulated site: machines, the network between them, and the store that they share.

mod daemon;
pub(crate) mod disk;
mod machine;
pub(crate) mod network;
mod platter;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use godwit_coordinator::Network as Distance;

use self::disk::Disk;
pub(crate) use self::machine::{Machine, Role};
use self::network::{Address, Network};
use crate::plan::Shape;
use crate::referee::Referee;
use crate::workload::Witnesses;

/// Where the users and the operator sit.
pub(crate) const OFFICE: Address = 0;

/// What every machine is connected to. It lasts as long as the real process.
pub(crate) struct Site {
    pub(crate) shape: Shape,
    pub(crate) network: Arc<Network>,
    pub(crate) store: Arc<Disk>,
    pub(crate) referee: Referee,
    pub(crate) witnesses: Witnesses,
    /// Raft is to refuse the next batch.
    pub(crate) refuses_a_write: AtomicBool,
}

pub(crate) struct World {
    pub(crate) site: &'static Site,
    pub(crate) coordinators: Vec<Machine>,
    pub(crate) nodes: Vec<Machine>,
}

impl World {
    pub(crate) fn start(shape: Shape, scratch: &Path) -> &'static Self {
        let latency = match shape.network {
            Distance::Lan => Duration::from_micros(400),
            Distance::Wan => Duration::from_millis(20),
        };
        let site: &'static Site = Box::leak(Box::new(Site {
            network: Network::start(latency, shape.max_payload),
            store: Disk::mount(scratch.join("store"), false),
            referee: Referee::default(),
            witnesses: Witnesses::default(),
            refuses_a_write: false.into(),
            shape,
        }));
        let mut addresses = OFFICE + 1..;
        let mut machines = |role, count| {
            let numbered = (1..=count).zip(addresses.by_ref());
            numbered.map(|(number, at)| Machine::new(site, role, number, at, scratch)).collect()
        };
        let coordinators = machines(Role::Coordinator, site.shape.coordinators);
        let nodes = machines(Role::Node, site.shape.nodes);
        let world: &'static Self = Box::leak(Box::new(Self { site, coordinators, nodes }));
        world.coordinators.iter().chain(&world.nodes).for_each(Machine::start);
        world
    }
}
