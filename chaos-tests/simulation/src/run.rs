//! One seed: start a cluster, let jobs and faults loose on it, give it time, and judge it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use godwit_chaos_tests::Rule;
use godwit_chaos_tests::records::{End, Held, Records};
use godwit_events::api::{
    ClusterStatus, ListNodes, ListTenants, NodeState, ReadEvents, SetPolicy, UncordonNode,
};
use godwit_events::planted::Bug;
use godwit_events::units::GpuAmount;

use crate::kernel::{self, Host, Pid, sleep};
use crate::plan::Plan;
use crate::workload::{self, Caller};
use crate::world::network::Trouble;
use crate::world::{Site, World};
use crate::{Options, journal, real};

/// From the end of the faults until every job must have finished, and then until all is quiet.
const TO_FINISH: Duration = Duration::from_secs(60);
const TO_SETTLE: Duration = Duration::from_secs(20);
/// Beyond the faults' span, for a cluster that never answers again.
const LONGEST_RUN: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(crate) fn run(seed: u64, options: &Options) -> anyhow::Result<Infallible> {
    let scratch = real::scratch_of(std::process::id());
    let _ = std::fs::remove_dir_all(&scratch);
    std::fs::create_dir(&scratch).with_context(|| format!("cannot make {scratch:?}"))?;
    real::prepare_process();
    options.bug().into_iter().for_each(Bug::plant);
    journal::open(options, scratch.clone());
    kernel::boot(seed, Arc::new(Host { name: "office".into(), ..Host::default() }));

    let Plan { shape, jobs, faults, span, strikes_at_birth } =
        Plan::of(seed, options.rounds, &options.faults);
    journal::trace(format_args!("{shape:?}"));
    jobs.iter().for_each(|job| journal::trace(format_args!("{job:?}")));
    let world = World::start(shape, &scratch);
    let site = world.site;
    Pid::FIRST.spawn(move || {
        sleep(span + LONGEST_RUN);
        journal::abort(format_args!("{}: the cluster does not answer", Rule::Progress));
    });

    let (users, troubles) = (Crew::new(), Crew::new());
    troubles.spawn(|| set_policy(site));
    wait_until(LONGEST_RUN, || strikes_at_birth || troubles.is_done());
    jobs.into_iter().for_each(|job| users.spawn(move || workload::attend(site, &job)));
    faults.into_iter().for_each(|fault| troubles.spawn(move || fault.strike(world)));
    troubles.spawn(move || site.network.suffer(&[Trouble::Weather(site.shape.weather)], span));
    wait_until(LONGEST_RUN, || troubles.is_done());
    journal::trace("the faults are over");

    let admin = Caller::admin(site);
    for _ in 0..TO_FINISH.as_secs() / 2 {
        if wait_until(Duration::from_secs(2), || users.is_done()) {
            break;
        }
        uncordon(&admin);
    }
    judge(world, &admin);
    journal::close()
}

/// Its times are for runs that last seconds.
fn set_policy(site: &Site) {
    let times = [("interval", "1s"), ("restart_cost", "200ms"), ("node_settle", "1s")];
    let settings = times.map(|(key, value)| (key.into(), value.into())).into();
    let request = SetPolicy { name: Some(site.shape.policy.to_string()), settings };
    Caller::admin(site).call(&request).expect("the policy is valid");
}

/// A drain or a notice that the network held back may have come after its undoing.
fn uncordon(admin: &Caller) {
    use NodeState::{Drained, Draining, Reclaimed, Reclaiming};
    for node in admin.call(&ListNodes {}).unwrap_or_default() {
        if matches!(node.state, Draining | Drained | Reclaiming | Reclaimed) {
            let _ = admin.call(&UncordonNode { node: node.name });
        }
    }
}

fn judge(world: &World, admin: &Caller) {
    let Site { referee, witnesses, .. } = world.site;
    let (mut submissions, mut end) = (witnesses.submissions(), End::default());
    for submission in &mut submissions {
        let Some(job) = submission.acknowledged.first().copied() else { continue };
        match admin.state_of(job) {
            Some(state) => submission.told.push(state),
            None => end.unknown.push(job),
        }
    }
    let nodes = admin.call(&ListNodes {}).expect("an admin may list the nodes");
    for gpu in nodes.into_iter().flat_map(|node| node.gpus) {
        let parts = gpu.portions.iter().map(|portion| (portion.job, portion.gpus));
        let holders = gpu.job.map(|job| (job, GpuAmount::whole(1))).into_iter().chain(parts);
        end.held.extend(holders.map(|(job, share)| Held { device: gpu.uuid.clone(), job, share }));
    }
    let tenants = admin.call(&ListTenants {}).expect("an admin may list the tenants").tenants;
    end.quota_used = GpuAmount(tenants.iter().flat_map(|it| it.used.values()).map(|it| it.0).sum());
    compare_history(world.site, admin);
    referee.audit();

    let is_whole = || {
        let group = admin.call(&ClusterStatus {}).expect("anyone may ask").coordinators;
        group.len() == world.coordinators.len() && group.iter().all(|member| member.voter)
    };
    if !wait_until(TO_SETTLE, is_whole) {
        journal::violation("the group heals: a coordinator is still not a voter");
    }
    let names = || world.coordinators.iter().map(|machine| machine.name());
    wait_until(TO_SETTLE, || {
        witnesses.alive().is_empty() && names().all(|name| referee.has_caught_up(name))
    });
    (end.alive, end.replicas) =
        (witnesses.alive(), names().map(|it| referee.replica(it)).collect());
    for machine in world.coordinators.iter().filter(|it| !it.is_sacrificed.load(Relaxed)) {
        if machine.disk.root.join("data/set-aside-1").exists() {
            journal::violation(format_args!("a crash damages no log: {machine} set its own aside"));
        }
    }
    let (executions, events) = (witnesses.executions(), referee.events());
    let records = Records { submissions, executions, events, end, ..Records::default() };
    godwit_chaos_tests::check(&records).iter().for_each(journal::violation);
}

fn compare_history(site: &Site, admin: &Caller) {
    let (mut history, mut after) = (Vec::new(), 0);
    loop {
        let page = admin.call(&ReadEvents { after, ..ReadEvents::default() });
        let page = page.expect("history can be read");
        history.extend(page.events);
        after = page.next;
        if page.caught_up {
            return site.referee.compare_history(&history, after);
        }
    }
}

/// Says whether it came true in time.
fn wait_until(patience: Duration, is_true: impl Fn() -> bool) -> bool {
    let give_up = kernel::elapsed() + patience;
    while !is_true() {
        if kernel::elapsed() >= give_up {
            return false;
        }
        sleep(LOOK_EVERY);
    }
    true
}

/// Threads in the office, and how many are still at work.
struct Crew(Arc<AtomicUsize>);

impl Crew {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let busy = Arc::clone(&self.0);
        busy.fetch_add(1, Relaxed);
        Pid::FIRST.spawn(move || {
            work();
            busy.fetch_sub(1, Relaxed);
        });
    }

    fn is_done(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}
