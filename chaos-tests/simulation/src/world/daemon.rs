//! The real coordinator and agent, with settings that crowd a long life into a few seconds.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use godwit_bus::Servers;
use godwit_coordinator::Witness;
use godwit_events::Batch;
use godwit_events::units::{ByteSize, Span};
use godwit_scheduler::State;
use godwit_worker_agent::{Post, Simulated, StandIn};
use tokio::runtime::Builder;

use super::{Machine, Role};
use crate::kernel::Pid;
use crate::workload;

const GPUS_PER_NODE: u32 = 2;
const REFUSAL_UNSEEN: Duration = Duration::from_millis(400);

pub(super) fn run(
    machine: &'static Machine,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    let servers = machine.site.network.servers(machine.address, Pid::own());
    let mut builder = Builder::new_current_thread();
    if machine.role == Role::Node {
        builder.enable_io();
    }
    // A process that exits does not wait for its threads.
    let runtime = Box::leak(Box::new(builder.enable_time().build()?));
    match machine.role {
        Role::Coordinator => {
            runtime.block_on(godwit_coordinator::run(coordinator(machine, servers)?, shutdown))
        }
        Role::Node => {
            runtime.block_on(godwit_worker_agent::run(agent(machine, servers)?, shutdown))
        }
    }
}

fn coordinator(
    machine: &'static Machine,
    servers: Servers,
) -> anyhow::Result<godwit_coordinator::Config> {
    let (site, data) = (machine.site, machine.disk.root.join("data"));
    let store = site.store.root.display().to_string();
    let mut config = godwit_coordinator::Config::new(machine.name().parse()?, servers, data, store);
    let members = (1..=site.shape.coordinators).map(|n| Role::Coordinator.name(n).parse());
    config.members = members.collect::<Result<_, _>>()?;
    config.network = site.shape.network;
    config.node_timeout = Span::from_millis(1250);
    config.snapshot_bytes = ByteSize(1 << 10);
    config.scheduling.kill_grace = Span::from_millis(500);
    config.scheduling.retry_backoff = Span::from_millis(200);
    config.scheduling.fault_cooldown = Span::from_secs(1);
    if site.shape.forgets_jobs_early {
        config.scheduling.finished_retention = Span::from_secs(1);
    }
    config.witness = Some(Arc::new(Aboard(machine)));
    Ok(config)
}

fn agent(
    machine: &'static Machine,
    servers: Servers,
) -> anyhow::Result<godwit_worker_agent::Config> {
    let data = machine.disk.root.join("data");
    let mut config = godwit_worker_agent::Config::new(machine.name().parse()?, servers, data);
    config.simulate = Some(Simulated { gpus: GPUS_PER_NODE, model: "l4".into() });
    // Nothing of the real machine is to be looked at.
    config.address = Some(machine.name().into());
    config.containers.engine = Some("none".into());
    (config.cgroups, config.jobs_as_agent, config.gpus.mps) = (false, true, false);
    config.stand_in = Some(Arc::new(Aboard(machine)));
    Ok(config)
}

/// The simulation's hands and eyes inside a daemon.
#[derive(Debug)]
struct Aboard(&'static Machine);

impl StandIn for Aboard {
    fn supervise(&self, post: Post) {
        let machine = self.0;
        machine.job_process().spawn(move || workload::execute(machine, post));
    }
}

impl Witness for Aboard {
    fn elected(&self, term: u64) {
        self.0.site.referee.elected(self.0.name(), term);
    }

    fn applied(&self, index: u64, batch: &Batch, took_effect: bool, state: &State) {
        self.0.site.referee.applied(self.0.name(), index, batch, took_effect, state);
    }

    fn refusal(&self) -> Option<Duration> {
        self.0.site.refuses_a_write.swap(false, Ordering::Relaxed).then_some(REFUSAL_UNSEEN)
    }

    fn restored(&self, state: &State) {
        self.0.site.referee.restored(self.0.name(), state);
    }
}
