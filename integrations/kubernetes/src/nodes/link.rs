//! The bridge's line to the leader, on which it does for every node what an agent does for one.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use godwit_bus::{Bus, Incoming};
use godwit_events::agent::{AssignmentSet, Command, Join, MemberReport, Report, Warning, Welcome};
use godwit_events::api::{ApiError, ErrorCode, Reply};
use godwit_events::limits::MAX_COMMAND_BYTES;
use godwit_events::units::Span;
use godwit_events::{Exit, ExitStatus, NodeName, codec, subjects};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::describe::{describe, is_reported, is_seated, name_of};
use super::warning::Outlook;
use super::{Duty, report_of};
use crate::bridge::Bridge;
use crate::cluster::{Complaint, Host, Pod, Room, View};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const JOIN_PATIENCE: Duration = Duration::from_secs(2);
/// Between joins of one node, each of which is an entry in the log if something has changed.
const JOIN_PAUSE: Duration = Duration::from_millis(500);
const JOINS_AT_ONCE: usize = 64;
/// For so long a deleted node says that it has gone, in case the first word is lost.
const FAREWELL: Duration = Duration::from_secs(5);

struct Link {
    host: Arc<Host>,
    deleted: Option<Instant>,
    /// What it would say of itself now, and what the leader has accepted.
    wanted: Option<Join>,
    joined: Option<Join>,
    /// What `wanted` was made from: the node, what others leave of it, and when its set came.
    basis: Option<(Arc<Host>, Room, Option<Instant>)>,
    is_refused: bool,
    /// `None` while a join is under way.
    may_join_at: Option<Instant>,
    duty: Option<Arc<Duty>>,
    heartbeat: Duration,
    last_report: Option<(Instant, Vec<MemberReport>, std::mem::Discriminant<Warning>)>,
    outlook: Outlook,
    complaint: Complaint,
}

struct Links {
    bridge: Arc<Bridge>,
    links: BTreeMap<NodeName, Link>,
    joins: JoinSet<(NodeName, Join, Result<Welcome, ApiError>)>,
    /// A set or a node has changed, which the descriptions and the board do not yet show.
    is_stale: bool,
}

pub(crate) async fn speak_for_all(bridge: Arc<Bridge>) -> anyhow::Result<Infallible> {
    let mut commands = bridge.bus.listen(subjects::all_commands(), MAX_COMMAND_BYTES).await?;
    let (mut view, reports) = (bridge.mirror.changes(), bridge.board.reports());
    let mut all = Links { bridge, links: BTreeMap::new(), joins: JoinSet::new(), is_stale: true };
    let mut looks = interval(LOOK_EVERY);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            command = commands.next() => all.obey(command.context("the connection to NATS is closed")?),
            Some(joined) = all.joins.join_next() => all.welcome(joined?),
            _ = looks.tick() => {
                if std::mem::take(&mut all.is_stale) || view.has_changed()? {
                    let view = view.borrow_and_update().clone();
                    all.survey(&view);
                }
                all.join();
                let reports = reports.borrow().clone();
                all.report(&reports).await;
            }
        }
    }
}

impl Links {
    fn survey(&mut self, view: &View) {
        let settings = &self.bridge.settings;
        for host in view.hosts.values().filter(|host| is_reported(settings, host)) {
            let Some(name) = name_of(settings, host) else { continue };
            self.links.entry(name).or_insert_with(|| Link::new(host));
        }
        let mut residents = HashMap::<&str, Vec<&Pod>>::new();
        for pod in
            view.pods.values().filter(|pod| pod.takes_room() && !is_seated(settings, view, pod))
        {
            residents.entry(pod.node.as_deref().unwrap_or_default()).or_default().push(pod);
        }
        for link in self.links.values_mut() {
            let host = view.hosts.get(&link.host.name).map(|host| {
                match host.incarnation.disk == link.host.incarnation.disk {
                    true if *host != link.host => {
                        Arc::new(Host::clone(host).remembering(&link.host))
                    }
                    _ => Arc::clone(host),
                }
            });
            let Some(host) = host.as_ref().filter(|it| is_reported(settings, it)) else {
                link.deleted.get_or_insert_with(Instant::now);
                continue;
            };
            if host.incarnation != link.host.incarnation || link.deleted.is_some() {
                *link = Link::new(host);
            }
            link.host = Arc::clone(host);
            let left =
                Room::on(host, residents.get(host.name.as_str()).into_iter().flatten().copied());
            let basis = (Arc::clone(host), left, link.duty.as_ref().map(|duty| duty.received));
            if link.basis.as_ref() != Some(&basis) {
                let members = link.duty.as_ref().map_or(&[][..], |duty| &duty.set.assignments);
                let info = describe(settings, host, &basis.1, members);
                link.wanted = Some(Join { cluster: None, incarnation: host.incarnation, info });
                link.basis = Some(basis);
            }
            // It gets no sets while it is silent, so it must ask afresh when it returns.
            if !host.is_ready {
                (link.joined, link.duty) = (None, None);
            }
        }
        self.hand_out();
    }

    fn hand_out(&self) {
        let live =
            self.links.iter().filter(|(_, link)| link.host.is_ready && link.deleted.is_none());
        let board = &self.bridge.board;
        if board.changes().borrow().is_some()
            || live.clone().all(|(_, it)| it.duty.is_some() || it.is_refused)
        {
            board.hand_out(
                live.filter_map(|(name, link)| Some((name.clone(), link.duty.clone()?))).collect(),
            );
        }
    }

    fn join(&mut self) {
        let now = Instant::now();
        for (name, link) in &mut self.links {
            let is_due = link.host.is_ready && link.deleted.is_none() && link.wanted != link.joined;
            if !is_due
                || link.may_join_at.is_none_or(|at| now < at)
                || self.joins.len() >= JOINS_AT_ONCE
            {
                continue;
            }
            let Some(join) = link.wanted.clone() else { continue };
            link.may_join_at = None;
            let (bus, name) = (self.bridge.bus.clone(), name.clone());
            self.joins.spawn(async move {
                let answer = ask_to_join(&bus, &name, &join).await;
                (name, join, answer)
            });
        }
    }

    fn welcome(&mut self, (name, join, answer): (NodeName, Join, Result<Welcome, ApiError>)) {
        let Some(link) =
            self.links.get_mut(&name).filter(|it| it.host.incarnation == join.incarnation)
        else {
            return;
        };
        link.may_join_at = Some(Instant::now() + JOIN_PAUSE);
        match answer {
            Ok(welcome) => {
                if link.joined.replace(join).is_none() {
                    tracing::info!("{name} has joined");
                    link.duty = None;
                }
                link.complaint.withdraw();
                link.heartbeat = welcome.heartbeat.as_duration();
                link.take(welcome.assignments);
            }
            Err(error) => {
                link.is_refused =
                    !matches!(error.code, ErrorCode::Unavailable | ErrorCode::Internal);
                link.complaint.make(format!("{name} cannot join yet: {error}"));
            }
        }
        self.is_stale = true;
    }

    fn obey(&mut self, message: Incoming) {
        let name = subjects::parse_from_node(&message.subject).ok().map(|(name, _)| name);
        let Some((name, link)) =
            name.and_then(|name| self.links.get_mut(&name).map(|link| (name, link)))
        else {
            return;
        };
        match message.payload.ok().and_then(|bytes| codec::from_json(&bytes).ok()) {
            Some(Command::Rejoin) => link.joined = None,
            // A restored cluster may remember an earlier machine of this name.
            Some(Command::Assign(set))
                if link.duty.as_ref().is_some_and(|it| set.stamp.epoch > it.set.stamp.epoch) =>
            {
                link.joined = None;
            }
            Some(Command::Assign(set)) if set.incarnation != link.host.incarnation => {
                link.complaint
                    .make(format!("another machine has joined as {name}; set --node-prefix"));
                link.duty = None;
            }
            Some(Command::Assign(set)) if link.joined.is_some() => link.take(set),
            Some(Command::Assign(_)) => {}
            None => link.complaint.make(format!("cannot read a command for {name}")),
        }
        self.is_stale = true;
    }

    async fn report(&mut self, reports: &BTreeMap<NodeName, Vec<MemberReport>>) {
        self.links.retain(|_, link| link.deleted.is_none_or(|at| at.elapsed() < FAREWELL));
        for (name, link) in &mut self.links {
            let Some(report) = link.report(reports.get(name).map_or(&[], Vec::as_slice)) else {
                continue;
            };
            let subject = subjects::from_node(name, subjects::REPORT);
            // Each report says everything, so the next makes up for one that is lost.
            let _ = timeout(
                LOOK_EVERY,
                self.bridge.bus.publish(subject, codec::to_json(&report).into()),
            )
            .await;
        }
    }
}

impl Link {
    fn new(host: &Arc<Host>) -> Self {
        Self {
            host: Arc::clone(host),
            deleted: None,
            wanted: None,
            joined: None,
            basis: None,
            is_refused: false,
            may_join_at: Some(Instant::now()),
            duty: None,
            heartbeat: Duration::ZERO,
            last_report: None,
            outlook: Outlook::default(),
            complaint: Complaint::default(),
        }
    }

    fn take(&mut self, set: AssignmentSet) {
        if self.duty.as_ref().is_none_or(|duty| set.stamp.supersedes(&duty.set.stamp)) {
            let region =
                self.joined.as_ref().map(|join| join.info.region.clone()).unwrap_or_default();
            let (host, received) = (self.host.name.clone(), Instant::now());
            self.duty = Some(Arc::new(Duty { host, region, set, received }));
            self.last_report = None;
        }
    }

    /// `None` if nothing is new and no heartbeat is due.
    fn report(&mut self, posted: &[MemberReport]) -> Option<Report> {
        let set = &self.duty.as_ref()?.set;
        let (members, warning) = if self.deleted.is_some() {
            let source = "its Node was deleted".to_owned();
            let gone = Exit::from(ExitStatus::NodeFault(source.clone()));
            let members =
                set.assignments.iter().map(|member| report_of(member, Some(gone.clone())));
            (members.collect(), Warning::Reclaim { within: Span::ZERO, source })
        } else {
            (posted.to_vec(), self.outlook.warning(&self.host))
        };
        let kind = std::mem::discriminant(&warning);
        let pause =
            if self.deleted.is_some() { self.heartbeat.min(FAREWELL / 10) } else { self.heartbeat };
        let is_said = |(at, said, warned): &(Instant, _, _)| {
            at.elapsed() + LOOK_EVERY < pause && *said == members && *warned == kind
        };
        if self.last_report.as_ref().is_some_and(is_said) {
            return None;
        }
        self.last_report = Some((Instant::now(), members.clone(), kind));
        let (incarnation, applied) = (self.host.incarnation, set.stamp);
        Some(Report { incarnation, applied, members, faults: Vec::new(), warning: Some(warning) })
    }
}

async fn ask_to_join(bus: &Bus, name: &NodeName, join: &Join) -> Result<Welcome, ApiError> {
    let subject = subjects::from_node(name, subjects::JOIN);
    let answer = bus.request(subject, codec::to_json(join).into(), JOIN_PATIENCE).await;
    let answer =
        answer.map_err(|error| ApiError::new(ErrorCode::Unavailable, error.to_string()))?;
    let reply = codec::from_json::<Reply<Welcome>>(&answer);
    reply.map_err(|error| ApiError::new(ErrorCode::Internal, error.to_string()))?.into()
}
