//! What goes wrong. Each fault has a thread of its own, and undoes itself before that ends.

mod group;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use godwit_events::api::{DrainNode, PreemptNode, TransferLeader, UncordonNode};

use crate::journal;
use crate::kernel::{Pid, sleep};
use crate::plan::{pick, up_to};
use crate::workload::Caller;
use crate::world::network::{Trouble, Weather};
use crate::world::{Machine, World};

const STORM: Weather = Weather { loss: 0.1, repeats: 0.2, stragglers: 0.2 };
const NOTICE: Duration = Duration::from_millis(800);
const MAX_JUMP_MILLIS: i64 = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Kind {
    KillCoordinator,
    RestartCoordinator,
    PauseCoordinator,
    CutCoordinatorPower,
    Blackout,
    IsolateCoordinator,
    WipeCoordinator,
    DamageCoordinator,
    ChangeMembers,
    TransferLeader,
    RefuseWrite,
    FailDisk,
    SlowDisk,
    KillAgent,
    PauseAgent,
    FreezeNode,
    CutNodePower,
    IsolateNode,
    ReplaceNode,
    Reclaim,
    Drain,
    OneWayPartition,
    Disconnect,
    BusOutage,
    Storm,
    ClockJump,
    StoreOutage,
    SlowStore,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    kind: Kind,
    at: Duration,
    lasts: Duration,
    /// For the choice of victims.
    rng: Rng,
}

impl Fault {
    pub(crate) fn draw(kind: Kind, at: Duration, rng: &mut Rng) -> Self {
        // On either side of each timeout: a heartbeat's, an election's and a node's.
        let longest = Duration::from_millis(pick(rng, &[300, 1500, 2500, 3500]));
        Self { kind, at, lasts: longest / 2 + up_to(rng, longest / 2), rng: rng.fork() }
    }

    pub(crate) fn strike(mut self, world: &'static World) {
        sleep(self.at);
        let leader = world.site.referee.leader();
        let leader = world.coordinators.iter().find(|it| Some(it.name()) == leader.as_deref());
        let rng = &mut self.rng;
        let peer = &world.coordinators[rng.usize(..world.coordinators.len())];
        let coordinator = leader.filter(|_| rng.bool()).unwrap_or(peer);
        let node = &world.nodes[rng.usize(..world.nodes.len())];
        let either = pick(rng, &[coordinator, node]);

        let (network, store, lasts) = (&world.site.network, &world.site.store, self.lasts);
        match self.kind {
            Kind::KillCoordinator => self.take_down(&[coordinator], Machine::kill),
            Kind::KillAgent => self.take_down(&[node], Machine::kill),
            Kind::RestartCoordinator => self.take_down(&[coordinator], Machine::stop),
            Kind::CutNodePower => self.take_down(&[node], Machine::cut_power),
            Kind::CutCoordinatorPower => {
                coordinator.disk.await_sync(Duration::from_secs(1));
                self.take_down(&[coordinator], Machine::cut_power);
            }
            Kind::Blackout => {
                coordinator.disk.await_sync(Duration::from_secs(1));
                self.take_down(&Vec::from_iter(&world.coordinators), Machine::cut_power);
            }
            Kind::WipeCoordinator | Kind::DamageCoordinator | Kind::ChangeMembers
                if !group::sacrifice(world, coordinator) => {}
            Kind::WipeCoordinator => self.take_down(&[coordinator], Machine::replace),
            Kind::DamageCoordinator => self.take_down(&[coordinator], group::damage),
            Kind::ChangeMembers => self.take_down(&[coordinator], group::remove_and_add),
            Kind::TransferLeader => {
                self.announce(&format_args!("to {peer}"));
                let to = peer.name().parse().expect("its coordinator has that name");
                let _ = Caller::admin(world.site).call(&TransferLeader { to });
            }
            Kind::ReplaceNode => self.take_down(&[node], Machine::replace),
            Kind::Reclaim => {
                let (name, within) = (name_of(node), NOTICE.into());
                let _ = Caller::admin(world.site).call(&PreemptNode { node: name, within });
                sleep(NOTICE);
                self.take_down(&[node], Machine::replace);
            }
            Kind::Drain => {
                self.announce(&node);
                let admin = Caller::admin(world.site);
                let _ = admin.call(&DrainNode { node: name_of(node), within: Some(NOTICE.into()) });
                sleep(lasts);
                let _ = admin.call(&UncordonNode { node: name_of(node) });
            }
            Kind::PauseCoordinator => self.pause(coordinator, None),
            Kind::PauseAgent => self.pause(node, None),
            Kind::FreezeNode => self.pause(node, Some(node.job_process())),
            Kind::IsolateCoordinator => self.isolate(coordinator),
            Kind::IsolateNode => self.isolate(node),
            Kind::OneWayPartition => {
                let (victim, other) = (Some(either.address), Some(peer.address));
                let ways = [(victim, None), (None, victim), (victim, other), (other, victim)];
                let way = rng.usize(..ways.len());
                let words = [format!("from {either}"), format!("to {either}")];
                let pairs =
                    [format!("from {either} to {peer}"), format!("from {peer} to {either}")];
                self.announce(&[words, pairs].concat()[way]);
                network.suffer(&[Trouble::Blocked { from: ways[way].0, to: ways[way].1 }], lasts);
            }
            Kind::Disconnect => {
                self.announce(&either);
                network.suffer(&[Trouble::Disconnected(Some(either.address))], lasts);
            }
            Kind::BusOutage => {
                self.announce(&"everyone");
                network.suffer(&[Trouble::Disconnected(None)], lasts);
            }
            Kind::Storm => {
                self.announce(&"everyone");
                network.suffer(&[Trouble::Weather(STORM)], lasts);
            }
            Kind::ClockJump => {
                let by = rng.i64(-MAX_JUMP_MILLIS..MAX_JUMP_MILLIS);
                self.announce(&format_args!("{either} by {by} ms"));
                either.host.skew.fetch_add(by, Relaxed);
                sleep(lasts);
                either.host.skew.fetch_sub(by, Relaxed);
            }
            Kind::RefuseWrite => {
                self.announce(&"whoever leads");
                world.site.refuses_a_write.store(true, Relaxed);
            }
            Kind::FailDisk => self.afflict(&coordinator, &coordinator.disk.broken),
            Kind::SlowDisk => self.afflict(&coordinator, &coordinator.disk.slowed),
            Kind::StoreOutage => self.afflict(&"the store", &store.broken),
            Kind::SlowStore => self.afflict(&"the store", &store.slowed),
        }
    }

    fn take_down(&self, machines: &[&'static Machine], down: impl Fn(&Machine)) {
        let free = |it: &&Machine| !it.is_taken.swap(true, Relaxed);
        let machines: Vec<_> = machines.iter().copied().filter(free).collect();
        if machines.is_empty() {
            return;
        }
        self.announce(&format_args!("{machines:?}"));
        machines.iter().for_each(|machine| down(machine));
        sleep(self.lasts);
        machines.into_iter().for_each(release);
    }

    fn pause(&self, machine: &'static Machine, jobs: Option<Pid>) {
        if machine.is_taken.swap(true, Relaxed) {
            return;
        }
        self.announce(&machine);
        let processes: Vec<_> = machine.daemon_process().into_iter().chain(jobs).collect();
        processes.iter().copied().for_each(Pid::pause);
        sleep(self.lasts);
        processes.into_iter().for_each(Pid::resume);
        release(machine);
    }

    fn isolate(&self, machine: &Machine) {
        self.announce(&machine);
        let it = Some(machine.address);
        let ways =
            [Trouble::Blocked { from: it, to: None }, Trouble::Blocked { from: None, to: it }];
        machine.site.network.suffer(&ways, self.lasts);
    }

    fn afflict(&self, victim: &dyn std::fmt::Display, affliction: &AtomicUsize) {
        self.announce(victim);
        affliction.fetch_add(1, Relaxed);
        sleep(self.lasts);
        affliction.fetch_sub(1, Relaxed);
    }

    fn announce(&self, victim: &dyn std::fmt::Display) {
        let kind = self.kind.to_possible_value().expect("each kind has a name");
        journal::trace(format_args!("FAULT {}: {victim}, for {:?}", kind.get_name(), self.lasts));
        journal::count(&format!("fault {}", kind.get_name()));
        journal::count("faults");
    }
}

fn release(machine: &'static Machine) {
    journal::trace(format_args!("{machine} is back"));
    machine.is_taken.store(false, Relaxed);
    machine.start();
}

fn name_of(node: &Machine) -> godwit_events::NodeName {
    node.name().parse().expect("its agent has that name")
}
