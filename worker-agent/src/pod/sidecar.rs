//! The agent of one member. The bridge has joined for its node, so it only listens to that node's
//! sets, and sends reports that hold its own member.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use godwit_bus::{Bus, Incoming, Retry};
use godwit_events::agent::exec::{Answer, Relayed};
use godwit_events::agent::pod::{Berth, RANK_MARK};
use godwit_events::agent::{
    Assignment, AssignmentSet, Command, MemberReport, Probed, ReadOutput, Report, Stamp,
};
use godwit_events::api::{ApiError, ErrorCode, Reply};
use godwit_events::limits::{MAX_COMMAND_BYTES, MAX_REQUEST_BYTES};
use godwit_events::spec::JobSpec;
use godwit_events::units::GpuAmount;
use godwit_events::{ExitStatus, Isolation, Portion, codec, subjects};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::subscriber::{NoSubscriber, with_default};

use super::handover::{Handover, LOOK_AGAIN};
use super::{folder_in, programs};
use crate::data_dir::{DataDir, Membership};
use crate::devices::Gpus;
use crate::link::{CLOSED, JOIN_PATIENCE, REMINDER, decode, open_store};
use crate::member::{Intent, Member, Node};
use crate::roster::Roster;
use crate::runner::{Runner, SUPERVISOR_KILLED};
use crate::supervisor::protocol::SHUT_DOWN;
use crate::telemetry::Telemetry;
use crate::text::clip;
use crate::{Config, ContainerSettings, Simulated, records};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a sidecar that is told to stop goes on, to store the end of the job's output.
const LAST_OUTPUT: Duration = Duration::from_secs(5);

/// Tends the member until `shutdown`. Of `config` it takes the way to the bus and the store, and
/// `data_dir`, which is the pod's own volume.
pub async fn run_sidecar(
    config: Config,
    berth: Berth,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let root = config.data_dir.clone();
    let unusable = || format!("cannot use {}", root.display());
    let data = DataDir::open(&root).await.with_context(unusable)?;
    // Otherwise an earlier sidecar has, and the copy may be running.
    if data.membership().is_none() {
        programs::install(&root).context("cannot copy Godwit for the job's container")?;
    }
    let handover = Arc::new(Handover::new(&root));
    // The kubelet gives the job its cards, its container, its limits and its user.
    let config = Config {
        name: berth.node.clone(),
        region: berth.region.clone(),
        simulate: Some(Simulated { gpus: 0, model: "h100".into() }),
        containers: ContainerSettings { engine: Some("none".into()), mounts: Vec::new() },
        cgroups: false,
        jobs_as_agent: true,
        stand_in: Some(handover.clone()),
        ..config
    };
    let gpus = Gpus::open(&config, data.path(), data.incarnation().boot)?;
    // So its warnings that jobs have none of those would be untrue.
    let runner = with_default(NoSubscriber::new(), || Runner::new(&config, &data))?;
    let telemetry = Telemetry::start(&config)?;
    let node = Arc::new(Node::new(berth.node.clone(), data.attempts(), runner, gpus, telemetry));
    if let Some(Ok(store)) = data.membership().map(|known| open_store(&config, known)) {
        node.store.send_replace(Some(store));
    }
    let roster = Roster::adopt(Arc::clone(&node)).with_context(unusable)?;
    // Any set that the leader has is newer, so it answers the first report with one.
    let applied = Stamp { seq: berth.stamp.seq.saturating_sub(1), ..berth.stamp };
    let mut sidecar = Sidecar {
        config,
        berth,
        data,
        node,
        roster,
        handover,
        applied,
        standing: Standing::Unheard,
        refusal: None,
    };
    let tending = async {
        sidecar.follow_leader().await?;
        sidecar.clear_away().await?;
        tracing::info!("the member is gone");
        // The kubelet would only start it again.
        std::future::pending().await
    };
    tokio::select! {
        ended = tending => return ended,
        () = shutdown => {}
    }
    sidecar.handover.advance(true);
    if let Some(member) = sidecar.member() {
        let _ = timeout(LAST_OUTPUT, member.life().wait_for(|life| life.log_settled)).await;
    }
    Ok(())
}

struct Sidecar {
    config: Config,
    berth: Berth,
    data: DataDir,
    node: Arc<Node>,
    roster: Roster,
    handover: Arc<Handover>,
    applied: Stamp,
    standing: Standing,
    /// Why the member cannot be set up at all.
    refusal: Option<String>,
}

#[derive(Clone, Copy)]
enum Standing {
    Unheard,
    Assigned { is_to_stop: bool, isolation: Option<Isolation> },
}

impl Sidecar {
    fn member(&self) -> Option<Arc<Member>> {
        self.roster.find(self.berth.attempt, self.berth.rank).ok()
    }

    /// Returns when the leader no longer wants the member.
    async fn follow_leader(&mut self) -> anyhow::Result<()> {
        let name = &self.berth.node.clone();
        let title = format!("pod of attempt {} on {name}", self.berth.attempt);
        let bus = &Bus::connect_patiently(&self.config.servers, &title).await;
        let mut commands = bus.listen(subjects::commands(name), MAX_COMMAND_BYTES).await?;
        let mut readers = bus.listen(subjects::output(name), MAX_REQUEST_BYTES).await?;
        let mut callers = bus.listen(subjects::sessions(name), MAX_REQUEST_BYTES).await?;
        self.node.line.connect(bus);
        if self.node.store.borrow().is_none() {
            let Probed { cluster, store, .. } = self.probe(bus).await;
            if cluster != self.berth.stamp.cluster {
                return Ok(());
            }
            self.refusal = self.settle_in(store).await.err().map(|why| clip(format!("{why:#}")));
        }

        let (mut link, mut answers) = (bus.link(), JoinSet::new());
        loop {
            self.report(bus).await;
            let has_news =
                self.roster.awaits_leader() || matches!(self.standing, Standing::Unheard);
            let due = Instant::now() + if has_news { REMINDER } else { HEARTBEAT };
            loop {
                let is_to_stop =
                    matches!(self.standing, Standing::Assigned { is_to_stop: true, .. });
                self.handover.advance(is_to_stop);
                let life = self.member().map(|member| member.life().borrow().clone());
                let is_starting = life.is_some_and(|life| !life.started && life.exit.is_none());
                tokio::select! {
                    // A call to join again is for the bridge.
                    command = commands.next() => {
                        let Ok(Command::Assign(set)) = decode(command.context(CLOSED)?) else {
                            continue;
                        };
                        if set.stamp.cluster != self.applied.cluster {
                            return Ok(());
                        }
                        if set.stamp.supersedes(&self.applied) {
                            let Some(set) = self.own_part(set) else { return Ok(()) };
                            self.apply(set)?;
                            break;
                        }
                    }
                    request = readers.next() => self.answer(bus, request.context(CLOSED)?, &mut answers),
                    step = callers.next() => self.refuse_session(bus, step.context(CLOSED)?).await,
                    Some(_) = answers.join_next() => {}
                    // Only one that an earlier sidecar had dropped ends here.
                    ended = self.roster.forget_next() => return ended,
                    () = sleep(LOOK_AGAIN), if is_starting => {}
                    () = self.node.changed.notified() => break,
                    Ok(()) = link.changed() => break,
                    () = sleep_until(due) => break,
                }
            }
        }
    }

    async fn probe(&self, bus: &Bus) -> Probed {
        let subject = subjects::from_node(&self.berth.node, subjects::PROBE);
        let mut retry = Retry::new(Duration::from_millis(20), Duration::from_millis(500));
        loop {
            let answer = bus.request(subject.clone(), Vec::new().into(), JOIN_PATIENCE).await;
            if let Ok(Ok(Reply::Ok(probed))) = answer.map(|bytes| codec::from_json(&bytes)) {
                return probed;
            }
            retry.pause().await;
        }
    }

    async fn settle_in(&mut self, store: String) -> anyhow::Result<()> {
        const FIX: &str = "an admin must give pods the coordinators' bucket, or the claim that \
                           holds their folder";
        let Stamp { cluster, epoch, .. } = self.berth.stamp;
        let membership = Membership { cluster, epoch, store };
        let location = self.config.store.as_ref().unwrap_or(&membership.store);
        let store = open_store(&self.config, &membership)
            .map_err(|why| anyhow::anyhow!("its pod cannot open the store ({why}); {FIX}"))?;
        // A store that fails is no proof of the wrong one, and whatever uses it will retry.
        let is_another = matches!(store.is_marked().await, Ok(false));
        anyhow::ensure!(!is_another, "in its pod, {location} is not the cluster's store; {FIX}");
        self.data.remember(membership)?;
        self.node.store.send_replace(Some(store));
        Ok(())
    }

    /// `None` if the set lacks the member. After a restore, the same ids may mean another job.
    fn own_part(&self, mut set: AssignmentSet) -> Option<AssignmentSet> {
        let Berth { incarnation, stamp, attempt, rank, .. } = self.berth;
        set.assignments.retain(|it| (it.attempt, it.rank) == (attempt, rank));
        let is_ours = set.incarnation == incarnation && set.stamp.epoch == stamp.epoch;
        (is_ours && !set.assignments.is_empty()).then_some(set)
    }

    fn apply(&mut self, mut set: AssignmentSet) -> anyhow::Result<()> {
        self.applied = set.stamp;
        let assignment = &mut set.assignments[0];
        let isolation = assignment.portion.as_ref().map(|portion| match portion {
            Portion::Mig(_) => Isolation::Isolated,
            Portion::Fraction { .. } => Isolation::Advisory,
        });
        self.standing = Standing::Assigned { is_to_stop: assignment.stop.is_some(), isolation };
        if self.refusal.is_some() {
            return Ok(());
        }
        adapt(assignment, &self.berth.peers, isolation);
        if self.member().is_none() {
            // The pod's mounts name the folder, so it cannot be one of the roster's choosing.
            let folder = folder_in(self.data.path());
            folder.create()?;
            records::write(&folder.intent(), &Intent::of(assignment))?;
            self.roster = Roster::adopt(Arc::clone(&self.node))?;
        }
        self.roster.apply(set);
        Ok(())
    }

    /// Kills the job, and stores the rest of its output. The job's container then ends.
    async fn clear_away(&mut self) -> anyhow::Result<()> {
        self.roster.dismiss_all();
        while self.member().is_some() {
            self.handover.advance(true);
            tokio::select! {
                ended = self.roster.forget_next() => ended?,
                () = sleep(LOOK_AGAIN) => {}
            }
        }
        Ok(())
    }

    async fn report(&self, bus: &Bus) {
        let members = match self.standing {
            Standing::Unheard => None,
            Standing::Assigned { isolation, .. } => {
                self.member_report().map(|report| MemberReport { isolation, ..report })
            }
        };
        let report = Report {
            incarnation: self.berth.incarnation,
            applied: self.applied,
            members: members.into_iter().collect(),
            faults: Vec::new(),
            warning: None,
        };
        let subject = subjects::from_node(&self.berth.node, subjects::REPORT);
        // Each report says everything, so the next makes up for one that is lost.
        let _ = timeout(REMINDER, bus.publish(subject, codec::to_json(&report).into())).await;
    }

    fn member_report(&self) -> Option<MemberReport> {
        if let Some(why) = &self.refusal {
            let exit = Some(ExitStatus::CannotStart(why.clone()).into());
            return Some(MemberReport { exit, ..MemberReport::new(self.berth.attempt) });
        }
        let report = self.roster.reports(&[]).pop()?;
        Some(if self.handover.was_offered() { believed(report) } else { report })
    }

    /// The node's other pods get the same questions, so only its own member's are answered.
    fn answer(&self, bus: &Bus, request: Incoming, answers: &mut JoinSet<()>) {
        let Some(reply_to) = request.reply.clone() else { return };
        let Ok(request) = decode::<ReadOutput>(request) else { return };
        let Ok(member) = self.roster.find(request.attempt, request.rank) else { return };
        let bus = bus.clone();
        answers.spawn(async move {
            let chunk = Reply::from(member.read_output(&request).await);
            let _ = bus.publish(reply_to, codec::to_json(&chunk).into()).await;
        });
    }

    async fn refuse_session(&self, bus: &Bus, step: Incoming) {
        let Some(reply_to) = step.reply.clone() else { return };
        let Ok(Relayed { exec, .. }) = decode(step) else { return };
        if (exec.attempt, exec.rank) == (self.berth.attempt, self.berth.rank) {
            let pod = self.berth.peers.replace(RANK_MARK, &exec.rank.to_string());
            let pod = pod.split('.').next().unwrap_or_default();
            let why = format!("the job runs as the pod {pod}, which only kubectl exec can enter");
            let refusal = Reply::<Answer>::Error(ApiError::new(ErrorCode::Conflict, why));
            let _ = timeout(REMINDER, bus.publish(reply_to, codec::to_json(&refusal).into())).await;
        }
    }
}

/// Takes out of an assignment what the pod itself provides.
fn adapt(assignment: &mut Assignment, peers: &str, isolation: Option<Isolation>) {
    let mut spec = JobSpec::clone(&assignment.spec);
    (spec.image, spec.secrets) = Default::default();
    if let Some((portion, isolation)) = assignment.portion.take().zip(isolation) {
        let milli = match portion {
            Portion::Fraction { milli } => milli,
            Portion::Mig(_) => GpuAmount::WHOLE,
        };
        let fraction = f64::from(milli) / f64::from(GpuAmount::WHOLE);
        spec.env.insert("GODWIT_GPU_FRACTION".into(), fraction.to_string());
        spec.env.insert("GODWIT_GPU_ISOLATION".into(), isolation.to_string());
    }
    assignment.spec = spec.into();
    // A job on its own then needs no DNS.
    let is_alone = assignment.gang.len() == 1;
    for (rank, peer) in assignment.gang.iter_mut().enumerate() {
        peer.address = match is_alone {
            true => "127.0.0.1".into(),
            false => peers.replace(RANK_MARK, &rank.to_string()),
        };
    }
}

/// The job can write what its supervisor records. It must not harm a node or a neighbour by that.
fn believed(mut report: MemberReport) -> MemberReport {
    let Some(exit) = &mut report.exit else { return report };
    match &exit.status {
        // Only the kubelet knows whether it ran out of memory, so the bridge reports this end.
        ExitStatus::NodeFault(why) if why == SUPERVISOR_KILLED => report.exit = None,
        // A fault before the start would keep other jobs off the node for a while.
        ExitStatus::NodeFault(why) => {
            report.started = true;
            if why == SHUT_DOWN {
                exit.status = ExitStatus::NodeFault("its pod was deleted".into());
            }
        }
        ExitStatus::CheckpointDamaged(_)
        | ExitStatus::NeighbourOverran(_)
        | ExitStatus::CarriedOn => {
            exit.status = ExitStatus::CannotStart("it overwrote its supervisor's record".into());
        }
        ExitStatus::Code(_)
        | ExitStatus::Signal(_)
        | ExitStatus::NotRun
        | ExitStatus::CannotStart(_)
        | ExitStatus::Overran(_) => {}
    }
    report
}
