//! Listens to the agents, and notices those that have gone quiet.
//!
//! The leader judges silence only when a message that it sent itself comes back through NATS.
//! While the bus is down or frozen none does, so no lease can run out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use bytes::Bytes;
use futures_util::FutureExt;
use godwit_bus::{Identity, Incoming};
use godwit_events::agent::{Command, Join, Probed, Report};
use godwit_events::api::ApiError;
use godwit_events::limits::MAX_REPORT_BYTES;
use godwit_events::{NodeName, subjects};
use godwit_scheduler::Input;
use tokio::task::{consume_budget, unconstrained};
use tokio::time::MissedTickBehavior;
use uuid::Uuid;

use super::caller::parse;
use super::leases::Leases;
use super::release::Asker;
use super::unread::Unread;
use super::{Caller, Office, unavailable};

const TAKEN_FOR_EACH_READ: usize = 256;

struct Roll {
    office: Arc<Office>,
    leases: Leases,
    /// When a set was last sent again. A replaced machine that still talks has an entry of its
    /// own (`false`), so that it cannot use up its successor's turn.
    resent: HashMap<(NodeName, bool), Instant>,
}

enum Message {
    Join(Join),
    Report(Report),
    Probe,
}

pub(super) async fn listen(office: Arc<Office>) -> anyhow::Result<Infallible> {
    let (bus, config) = (&office.coordinator.bus, &office.coordinator.config);
    let mut messages = bus.listen(subjects::all_from_nodes(), MAX_REPORT_BYTES).await?;
    let echo_subject = format!("{}.{}", Identity::Coordinator.inbox(), Uuid::new_v4().simple());
    let mut echoes = bus.listen(echo_subject.clone(), 0).await?;
    let mut link = bus.link();

    let (timeout, heartbeat) =
        (config.node_timeout.as_duration(), config.heartbeat().as_duration());
    let leases = Leases::new(timeout, heartbeat, Instant::now());
    let mut ticks = tokio::time::interval(leases.look_every());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut roll = Roll { office: office.clone(), leases, resent: HashMap::new() };
    let mut unread = Unread::default();
    loop {
        // Taking a message costs so little that it need not count against this task's time.
        for _ in 0..TAKEN_FOR_EACH_READ.min(unread.room()) {
            let Some(message) = unconstrained(messages.next()).now_or_never() else { break };
            unread.push(message.context("the bus is closed")?);
        }
        // In this order, so that no node is judged while its report lies unread.
        tokio::select! {
            biased;
            Ok(()) = link.changed() => roll.leases.grant_grace(),
            () = consume_budget(), if !unread.is_empty() => {
                if let Some(message) = unread.pop() {
                    roll.hear(message).await;
                }
            }
            message = messages.next(), if unread.is_empty() => {
                unread.push(message.context("the bus is closed")?);
            }
            Some(_) = echoes.next(), if unread.is_empty() => roll.call().await,
            _ = ticks.tick() => drop(bus.publish(echo_subject.clone(), Bytes::new()).await),
        }
    }
}

impl Roll {
    async fn hear(&mut self, incoming: Incoming) {
        // These have listeners of their own.
        if matches!(incoming.subject.rsplit('.').next(), Some(subjects::EXEC | subjects::LEASE)) {
            return;
        }
        let bytes = incoming.payload.as_ref().map_or(0, Bytes::len);
        let message = read(&incoming);
        let caller = || Caller::new(&self.office.coordinator.bus, incoming.reply.clone());
        match message {
            Ok((node, Message::Join(join))) => self.join(node, join, bytes, caller()).await,
            Ok((node, Message::Report(report))) => self.report(node, report, bytes).await,
            Ok((_, Message::Probe)) => caller().answer(Ok(self.probed())).await,
            Err(error) => {
                tracing::debug!("refused a message on {:?}: {error}", incoming.subject);
                caller().refuse(error).await;
            }
        }
    }

    fn probed(&self) -> Probed {
        let coordinator = &self.office.coordinator;
        let (leader, store) = (coordinator.config.name.clone(), coordinator.store.location());
        Probed { cluster: self.office.cluster, leader, store, now: crate::now() }
    }

    async fn join(&mut self, node: NodeName, join: Join, bytes: usize, caller: Caller) {
        if !*self.office.store_marked.borrow() {
            return caller.refuse(unavailable("the leader cannot write to the store yet")).await;
        }
        if join.cluster.is_none_or(|cluster| cluster == self.office.cluster) {
            self.leases.renew(&node, Instant::now());
        }
        let asker = Asker::Joiner(caller, node.clone());
        self.office.queue.push(Input::Join { node, join }, bytes, asker).await;
    }

    async fn report(&mut self, node: NodeName, report: Report, bytes: usize) {
        let (state, now) = (self.office.state(), Instant::now());
        let known =
            state.node_stamp(&node).filter(|_| report.applied.cluster == self.office.cluster);
        let Some((incarnation, stamp)) = known else {
            return self.office.command(&node, &Command::Rejoin).await;
        };
        let current = report.incarnation == incarnation;
        if !current || report.applied != stamp {
            // An agent reports after every set, so answering each report could loop.
            let pause = self.leases.look_every();
            let key = (node.clone(), current);
            if self.resent.get(&key).is_none_or(|last| now - *last >= pause) {
                self.resent.insert(key, now);
                self.office.assign(&state, &node).await;
            }
        }
        if current {
            self.leases.renew(&node, now);
            self.office.progress.note(&node, &report.members, now);
            if !state.is_routine(&node, &report, self.office.clock.now()) {
                // If the queue is full, the next heartbeat says it all again.
                self.office.queue.push(Input::Report { node, report }, bytes, Asker::Nobody).await;
            }
        }
    }

    /// The roll call. A node is named at each one until its loss is committed.
    async fn call(&mut self) {
        let now = Instant::now();
        let timeout = self.office.coordinator.config.node_timeout.as_duration();
        self.resent.retain(|_, last| now - *last < timeout);
        self.office.progress.forget_older_than(timeout, now);
        let silent = self.leases.expired(self.office.state().live_nodes(), now);
        if !silent.is_empty() {
            self.office.queue.push(Input::Silent(silent), 0, Asker::Nobody).await;
        }
    }
}

fn read(incoming: &Incoming) -> Result<(NodeName, Message), ApiError> {
    let (node, kind) = subjects::parse_from_node(&incoming.subject)
        .map_err(|error| ApiError::invalid("node", error.to_string()))?;
    match kind {
        subjects::JOIN => Ok((node, Message::Join(parse(&incoming.payload)?))),
        subjects::REPORT => Ok((node, Message::Report(parse(&incoming.payload)?))),
        subjects::PROBE => Ok((node, Message::Probe)),
        _ => Err(ApiError::invalid("operation", "an agent sends join, report or probe")),
    }
}
