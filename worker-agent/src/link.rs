//! The agent's line to the leader. Members carry on by themselves whenever it is down.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use godwit_artifacts::{ClusterStore, Store, StoreError};
use godwit_bus::{Bus, Incoming, Listener, Retry};
use godwit_events::agent::{AssignmentSet, Command, Join, ReadOutput, Report, Stamp, Welcome};
use godwit_events::api::{ApiError, ErrorCode, Reply};
use godwit_events::limits::{MAX_COMMAND_BYTES, MAX_REQUEST_BYTES};
use godwit_events::planted::Bug;
use godwit_events::{NodeInfo, codec, subjects};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::data_dir::{DataDir, Membership};
use crate::devices::Gpus;
use crate::member::Node;
use crate::notices::{self, Listeners};
use crate::roster::Roster;
use crate::runner::Runner;
use crate::telemetry::Telemetry;
use crate::{Config, devices};

pub(crate) const JOIN_PATIENCE: Duration = Duration::from_secs(2);
/// Between reports that hold something which the leader has yet to act on.
pub(crate) const REMINDER: Duration = Duration::from_millis(250);
/// How long a report that nothing waits for is held back. A job that ends within it has its start
/// and its exit in one commit.
const LINGER: Duration = Duration::from_millis(20);
/// A new cluster's leader may welcome a node just before it marks the store.
const MARK_PATIENCE: Duration = Duration::from_secs(5);
pub(crate) const CLOSED: &str = "the connection to NATS is closed";

/// Runs the agent until `shutdown`, and leaves its jobs running for the next one to adopt. If the
/// host is shutting down too, and the settings say so, it first has them saved and moved.
pub fn run(
    config: Config,
    shutdown: impl Future<Output = ()> + 'static,
) -> impl Future<Output = anyhow::Result<()>> {
    boxed(config, Box::pin(shutdown))
}

type Boxed<T> = Pin<Box<dyn Future<Output = T>>>;

/// Keeps the agent's code in this crate. Otherwise each caller compiles all of it again.
#[inline(never)]
fn boxed(config: Config, shutdown: Boxed<()>) -> Boxed<anyhow::Result<()>> {
    Box::pin(serve(config, shutdown))
}

async fn serve(config: Config, shutdown: Boxed<()>) -> anyhow::Result<()> {
    let config = &config;
    let unusable = || format!("cannot use the data folder {}", config.data_dir.display());
    let data = DataDir::open(&config.data_dir).await.with_context(unusable)?;
    let telemetry = Telemetry::start(config)?;
    let gpus = Gpus::open(config, &config.data_dir.canonicalize()?, data.incarnation().boot)?;
    let mut info = devices::describe(config, &gpus)?;
    let runner = Runner::new(config, &data)?;
    info.containers = runner.has_engine();
    let node = Arc::new(Node::new(
        config.name.clone(),
        data.attempts(),
        runner,
        Arc::clone(&gpus),
        telemetry,
    ));
    Telemetry::show(&node);
    // If this fails, it is tried again on joining.
    if let Some(Ok(store)) = data.membership().map(|known| open_store(config, known)) {
        node.store.send_replace(Some(store));
    }
    let roster = Roster::adopt(Arc::clone(&node)).with_context(unusable)?;
    let mut listeners = Listeners::start(&config.notices, &node.notices);
    let (board, attempts) = (node.notices.clone(), data.attempts());
    let farewell = async {
        shutdown.await;
        notices::see_out_a_shutdown(&config.notices, &board, &attempts).await;
    };
    let tracer = node.telemetry.daemon.tracer.clone();
    let link = async {
        let bus = Bus::connect_patiently(&config.servers, &format!("agent {}", config.name)).await;
        node.telemetry.daemon.watch_bus("api", bus.link());
        Link { config, info, data, node, roster, bus }.follow_leader().await
    };
    let ended = tokio::select! {
        ended = link => ended,
        never = gpus.tend() => match never {},
        error = listeners.failure() => Err(error),
        () = farewell => Ok(()),
    };
    tracer.flush().await;
    ended
}

struct Link<'a> {
    config: &'a Config,
    info: NodeInfo,
    data: DataDir,
    node: Arc<Node>,
    roster: Roster,
    bus: Bus,
}

impl Link<'_> {
    async fn follow_leader(mut self) -> anyhow::Result<()> {
        // Subscribing first leaves no gap between the welcome and the next set.
        let name = &self.config.name;
        let mut commands = self.bus.listen(subjects::commands(name), MAX_COMMAND_BYTES).await?;
        let mut readers = self.bus.listen(subjects::output(name), MAX_REQUEST_BYTES).await?;
        self.roster.take_calls(&self.bus).await?;
        loop {
            let welcome = self.join().await?;
            self.settle_in(&welcome).await?;
            self.node.telemetry.set_joined(Some(self.bus.link()));
            self.follow(welcome, &mut commands, &mut readers).await?;
            self.node.telemetry.set_joined(None);
        }
    }

    async fn join(&self) -> anyhow::Result<Welcome> {
        let join = Join {
            cluster: self.data.membership().map(|known| known.cluster),
            incarnation: self.data.incarnation(),
            info: self.info.clone(),
        };
        let subject = subjects::from_node(&self.config.name, subjects::JOIN);
        let mut retry = Retry::new(Duration::from_millis(20), Duration::from_millis(500));
        let mut last_trouble = String::new();
        loop {
            let request = codec::to_json(&join).into();
            let trouble = match self.bus.request(subject.clone(), request, JOIN_PATIENCE).await {
                Err(error) => error.to_string(),
                Ok(answer) => match codec::from_json(&answer) {
                    Ok(Reply::Ok(welcome)) if self.is_outdated(&welcome) => {
                        "the leader is from before a restore that this node has seen".into()
                    }
                    Ok(Reply::Ok(welcome)) => return Ok(welcome),
                    Ok(Reply::Error(error)) => match error.code {
                        ErrorCode::Unavailable | ErrorCode::Internal => error.to_string(),
                        _ => bail!("the cluster refused {}: {error}", self.config.name),
                    },
                    Err(error) => format!("cannot read the answer: {error}"),
                },
            };
            if trouble != last_trouble {
                tracing::info!("waiting for a leader to join: {trouble}");
                last_trouble = trouble;
            }
            retry.pause().await;
        }
    }

    fn is_outdated(&self, welcome: &Welcome) -> bool {
        self.data.membership().is_some_and(|known| welcome.assignments.stamp.epoch < known.epoch)
    }

    /// Opens the cluster's store, and binds the data folder to the cluster.
    async fn settle_in(&mut self, welcome: &Welcome) -> anyhow::Result<()> {
        let Stamp { cluster, epoch, .. } = welcome.assignments.stamp;
        let membership = Membership { cluster, epoch, store: welcome.store.clone() };
        let store = open_store(self.config, &membership)?;
        let give_up = Instant::now() + MARK_PATIENCE;
        // A store that fails is no proof of the wrong one, and whatever uses it will retry.
        while let Ok(false) = store.is_marked().await {
            ensure!(
                Instant::now() < give_up,
                "{} is not the store that the coordinators use; share theirs with this node, and \
                 set the agent's store if it is mounted at another path",
                self.config.store.as_ref().unwrap_or(&welcome.store)
            );
            sleep(Duration::from_millis(20)).await;
        }
        self.data.remember(membership)?;
        self.node.store.send_replace(Some(store));
        tracing::info!("joined cluster {cluster} with {} GPUs", self.info.gpus.len());
        Ok(())
    }

    /// Returns when the leader asks this node to join again.
    async fn follow(
        &mut self,
        welcome: Welcome,
        commands: &mut Listener,
        readers: &mut Listener,
    ) -> anyhow::Result<()> {
        let heartbeat = welcome.heartbeat.as_duration().max(Duration::from_millis(10));
        let mut applied = self.apply(welcome.assignments).await?;
        let mut link = self.bus.link();
        let mut outlook = self.node.notices.subscribe();
        let mut answers = JoinSet::new();
        loop {
            self.report(applied).await;
            let pause = if self.has_news() { REMINDER } else { heartbeat };
            let mut due = Instant::now() + pause.min(heartbeat);
            loop {
                tokio::select! {
                    command = commands.next() => match decode(command.context(CLOSED)?) {
                        Ok(Command::Rejoin) => return Ok(()),
                        // A restored cluster may remember an earlier machine of this name.
                        Ok(Command::Assign(set))
                            if set.stamp.supersedes(&applied) && set.stamp.epoch > applied.epoch =>
                        {
                            return Ok(());
                        }
                        Ok(Command::Assign(set))
                            if set.stamp.supersedes(&applied) || Bug::AcceptStaleSets.is_planted() =>
                        {
                            applied = self.apply(set).await?;
                            due = due.min(self.next_report());
                        }
                        Ok(Command::Assign(set)) if set.stamp == applied => break,
                        // Unanswered, or a leader that resends on a mismatch would never rest.
                        Ok(Command::Assign(set)) => tracing::debug!("ignored {:?}", set.stamp),
                        Err(error) => tracing::warn!("ignored a command: {error}"),
                    },
                    request = readers.next() => self.answer(request.context(CLOSED)?, &mut answers),
                    Some(_) = answers.join_next() => {}
                    ended = self.roster.forget_next() => ended?,
                    () = self.node.changed.notified() => due = due.min(self.next_report()),
                    () = self.node.gpus.faulted.notified() => break,
                    Ok(()) = outlook.changed() => break,
                    Ok(()) = link.changed() => break,
                    () = tokio::time::sleep_until(due) => break,
                }
                if due <= Instant::now() {
                    break;
                }
            }
        }
    }

    /// Whether it has anything to say that the leader has yet to act on.
    fn has_news(&self) -> bool {
        self.roster.awaits_leader()
            || !self.node.gpus.faults().is_empty()
            || self.node.notices.is_urgent()
    }

    fn next_report(&self) -> Instant {
        Instant::now() + if self.has_news() { Duration::ZERO } else { LINGER }
    }

    async fn apply(&mut self, set: AssignmentSet) -> anyhow::Result<Stamp> {
        if set.incarnation != self.data.incarnation() {
            self.roster.kill_all().await;
            bail!(
                "another machine has joined as {}, so this one has killed its jobs; give each \
                 agent a name of its own",
                self.config.name
            );
        }
        let stamp = set.stamp;
        self.node.gpus.note_quarantined(&set.quarantined);
        self.node.telemetry.members.store(set.assignments.len() as u32, Ordering::Relaxed);
        self.roster.apply(set);
        Ok(stamp)
    }

    async fn report(&self, applied: Stamp) {
        let incarnation = self.data.incarnation();
        let warnings = self.node.notices.warnings();
        // In this order, an exit never goes without the fault that was found before it.
        let members = self.roster.reports(&warnings);
        let faults = self.node.gpus.faults();
        let mut report = Report { incarnation, applied, members, faults, warning: None };
        for warning in warnings {
            report.warning = warning;
            let subject = subjects::from_node(&self.config.name, subjects::REPORT);
            let sent = self.bus.publish(subject, codec::to_json(&report).into());
            // Each report says everything, so the next makes up for one that is lost.
            let _ = timeout(REMINDER, sent).await;
        }
    }

    fn answer(&self, request: Incoming, answers: &mut JoinSet<()>) {
        let Some(reply_to) = request.reply.clone() else { return };
        let wanted = decode(request).and_then(|request: ReadOutput| {
            Ok((self.roster.find(request.attempt, request.rank)?, request))
        });
        let bus = self.bus.clone();
        answers.spawn(async move {
            let chunk = match wanted {
                Ok((member, request)) => member.read_output(&request).await,
                Err(error) => Err(error),
            };
            // The reader asks again if this is lost.
            let _ = bus.publish(reply_to, codec::to_json(&Reply::from(chunk)).into()).await;
        });
    }
}

pub(crate) fn open_store(
    config: &Config,
    membership: &Membership,
) -> Result<ClusterStore, StoreError> {
    let location = config.store.as_ref().unwrap_or(&membership.store);
    Ok(Store::open_with(location, &config.store_access)?
        .near(&config.region)
        .cluster(membership.cluster))
}

pub(crate) fn decode<T: DeserializeOwned>(message: Incoming) -> Result<T, ApiError> {
    let bytes = message.payload.map_err(|e| ApiError::new(ErrorCode::Invalid, e.to_string()))?;
    Ok(codec::from_json(&bytes)?)
}
