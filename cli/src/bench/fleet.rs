//! Many stand-in agents on one connection. Each joins, takes its sets, and reports after each one
//! and at every heartbeat, as a real agent does.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use godwit_bus::{Bus, BusError, Incoming, Listener, Retry, Servers};
use godwit_events::agent::{AssignmentSet, Command, Welcome};
use godwit_events::api::{ErrorCode, Reply};
use godwit_events::limits::MAX_COMMAND_BYTES;
use godwit_events::{NodeName, codec, subjects};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::stand_in::StandIn;
use super::workload;

const JOINS_AT_ONCE: usize = 64;
const JOIN_PATIENCE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(10);
/// For a reclaim's last order to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// How its jobs come to an end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Never,
    PerSecond(u32),
    AtOnce,
}

pub(super) struct Fleet {
    bus: Bus,
    nodes: Vec<RefCell<StandIn>>,
    numbers: HashMap<NodeName, usize>,
    heartbeat: Cell<Duration>,
    pub(super) ending: Cell<Ending>,
}

impl Fleet {
    /// `servers` has a bridge's login, which may speak for any node.
    pub(super) async fn connect(servers: &Servers, nodes: u32) -> Result<(Self, Listener)> {
        let bus = Bus::connect(servers, "godwit bench").await?;
        let commands = bus.listen(subjects::all_commands(), MAX_COMMAND_BYTES).await?;
        let nodes = (0..nodes).map(workload::node);
        let nodes: Vec<_> =
            nodes.map(|(name, join)| StandIn::new(name, join.incarnation)).collect();
        let numbers = nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        let nodes = nodes.into_iter().map(RefCell::new).collect();
        let (heartbeat, ending) = (Duration::from_secs(1).into(), Ending::Never.into());
        Ok((Self { bus, nodes, numbers, heartbeat, ending }, commands))
    }

    /// Must run beside whatever else is asked of the fleet.
    pub(super) async fn serve(&self, mut commands: Listener) -> Result<Infallible> {
        let obey = async {
            loop {
                self.obey(commands.next().await.context("the connection to NATS closed")?).await?;
            }
        };
        tokio::select! {
            failed = obey => failed,
            never = self.keep_time() => Ok(never),
        }
    }

    pub(super) async fn join(&self) -> Result<()> {
        let joins = stream::iter(0..self.nodes.len()).map(|number| self.join_one(number));
        joins.buffer_unordered(JOINS_AT_ONCE).try_collect().await
    }

    async fn join_one(&self, number: usize) -> Result<()> {
        let (name, join) = workload::node(number as u32);
        let mut retry = Retry::new(Duration::from_millis(20), Duration::from_millis(500));
        loop {
            let (subject, request) =
                (subjects::from_node(&name, subjects::JOIN), codec::to_json(&join));
            match self.bus.request(subject, request.into(), JOIN_PATIENCE).await {
                Ok(answer) => match codec::from_json(&answer)? {
                    Reply::Ok(Welcome { heartbeat, assignments, .. }) => {
                        self.heartbeat.set(heartbeat.as_duration());
                        self.apply(number, &assignments).await;
                        return Ok(());
                    }
                    Reply::Error(error) if error.code == ErrorCode::Unavailable => {}
                    Reply::Error(error) => bail!("the cluster refused {name}: {error}"),
                },
                Err(refusal @ BusError::Forbidden(_)) => return Err(refusal.into()),
                Err(_) => {}
            }
            retry.pause().await;
        }
    }

    async fn obey(&self, message: Incoming) -> Result<()> {
        let (name, _) = subjects::parse_from_node(&message.subject)?;
        let Some(&number) = self.numbers.get(&name) else { return Ok(()) };
        match codec::from_json(&message.payload?)? {
            Command::Assign(set) => self.apply(number, &set).await,
            Command::Rejoin => bail!("the leader has forgotten {name}"),
        }
        Ok(())
    }

    async fn apply(&self, number: usize, set: &AssignmentSet) {
        let is_fresh =
            self.nodes[number].borrow_mut().apply(set, self.ending.get() == Ending::AtOnce);
        if is_fresh {
            self.report(number).await;
        }
    }

    async fn report(&self, number: usize) {
        let Some(report) = self.nodes[number].borrow_mut().encoded_report() else { return };
        let subject = subjects::from_node(&self.nodes[number].borrow().name, subjects::REPORT);
        // The next heartbeat makes up for one that is lost.
        let _ = self.bus.publish(subject, report.into()).await;
    }

    /// Spreads the heartbeats, and the ends of jobs, evenly over time.
    async fn keep_time(&self) -> Infallible {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let count = self.nodes.len();
        let (mut beating, mut ending) = ((0..count).cycle(), (0..count).rev().cycle());
        let (mut beats, mut ends, mut last) = (0.0, 0.0, Instant::now());
        loop {
            ticks.tick().await;
            let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
            beats += count as f64 * passed.div_duration_f64(self.heartbeat.get()).min(1.0);
            if let Ending::PerSecond(rate) = self.ending.get() {
                ends += f64::from(rate) * passed.as_secs_f64();
            }
            for number in beating.by_ref().take(beats as usize) {
                self.report(number).await;
            }
            for _ in 0..ends as usize {
                let has_ended = |number: &usize| self.nodes[*number].borrow_mut().end_a_job();
                let Some(number) = ending.by_ref().take(count).find(has_ended) else { break };
                self.report(number).await;
            }
            (beats, ends) = (beats.fract(), ends.fract());
        }
    }

    /// Gives so many nodes a notice at one moment. Returns how long each job on them took to be told
    /// to save.
    pub(super) async fn reclaim(&self, nodes: usize) -> Result<Vec<Duration>> {
        let step = (self.nodes.len() / nodes.max(1)).max(1);
        let doomed = || (0..self.nodes.len()).step_by(step).take(nodes);
        let began = Instant::now();
        doomed().for_each(|number| self.nodes[number].borrow_mut().noticed_at = Some(began));
        for number in doomed() {
            self.report(number).await;
        }
        let mut told = HashMap::new();
        while began.elapsed() < STOP_PATIENCE {
            sleep(TICK).await;
            for (number, node) in doomed().map(|number| (number, self.nodes[number].borrow())) {
                if node.undisturbed() == 0 {
                    told.entry(number).or_insert_with(|| Vec::from_iter(node.told_since_notice()));
                }
            }
            if told.len() == doomed().count() {
                // A gang is told when the last of its members on those nodes is.
                let mut members = Vec::from_iter(told.into_values().flatten());
                members.sort_unstable();
                let jobs: HashMap<_, _> = members.into_iter().collect();
                return Ok(jobs.into_values().map(|told| told - began).collect());
            }
        }
        bail!("{STOP_PATIENCE:?} after their nodes' notices, some jobs had not been told to save")
    }
}
