//! An agent that speaks the real protocol, one step at a time, and runs nothing.

use godwit_bus::{Bus, Listener};
use godwit_events::agent::{AssignmentSet, Command, Join, MemberReport, Report, Stamp, Welcome};
use godwit_events::api::Reply;
use godwit_events::units::ByteSize;
use godwit_events::{
    AttemptId, Exit, ExitStatus, Gpu, Incarnation, JobId, Locality, NodeInfo, NodeName, codec,
    subjects,
};
use uuid::Uuid;

use crate::cluster::{Cluster, PATIENCE, eventually};

pub(crate) struct Agent {
    pub(crate) name: NodeName,
    pub(crate) incarnation: Incarnation,
    pub(crate) applied: Stamp,
    bus: Bus,
    commands: Listener,
}

impl Agent {
    /// Joins with one simulated GPU.
    pub(crate) async fn join(cluster: &Cluster, name: &str) -> Self {
        let (bus, name): (_, NodeName) = (cluster.bus.clone(), name.parse().unwrap());
        let commands = bus.listen(subjects::commands(&name), 1 << 20).await.unwrap();
        let incarnation = Incarnation { disk: Uuid::new_v4(), boot: Uuid::new_v4() };
        let join = codec::to_json(&Join { cluster: None, incarnation, info: machine() });
        let welcome: Welcome = eventually(async || {
            let subject = subjects::from_node(&name, subjects::JOIN);
            let answer = bus.request(subject, join.clone().into(), PATIENCE).await.ok()?;
            Result::from(codec::from_json::<Reply<_>>(&answer).unwrap()).ok()
        })
        .await;
        Self { name, incarnation, applied: welcome.assignments.stamp, bus, commands }
    }

    pub(crate) async fn command(&mut self) -> Command {
        let message = tokio::time::timeout(PATIENCE, self.commands.next()).await.unwrap();
        codec::from_json(&message.unwrap().payload.unwrap()).unwrap()
    }

    /// Applies sets until one holds the first attempt of `job`.
    pub(crate) async fn until_assigned(&mut self, job: JobId) -> AssignmentSet {
        loop {
            if let Command::Assign(set) = self.command().await {
                self.applied = set.stamp;
                if set.assignments.iter().any(|assigned| assigned.attempt == first_attempt(job)) {
                    return set;
                }
            }
        }
    }

    pub(crate) async fn report(&self, members: impl IntoIterator<Item = MemberReport>) {
        let members = members.into_iter().collect();
        let report = Report {
            incarnation: self.incarnation,
            applied: self.applied,
            members,
            faults: Vec::new(),
            warning: None,
        };
        let subject = subjects::from_node(&self.name, subjects::REPORT);
        self.bus.publish(subject, codec::to_json(&report).into()).await.unwrap();
    }
}

fn machine() -> NodeInfo {
    let gpu = Gpu {
        uuid: format!("GPU-{}", Uuid::new_v4()),
        model: "h100-80gb".into(),
        memory: ByteSize(80 << 30),
        locality: Locality::default(),
        mig: None,
    };
    NodeInfo {
        address: "127.0.0.1".into(),
        region: "default".into(),
        version: "0".into(),
        cpus: "8".parse().unwrap(),
        memory: ByteSize(64 << 30),
        gpus: vec![gpu],
        simulated: true,
        ..NodeInfo::default()
    }
}

pub(crate) fn first_attempt(job: JobId) -> AttemptId {
    AttemptId { job, number: 1 }
}

pub(crate) fn running(job: JobId) -> MemberReport {
    let attempt = first_attempt(job);
    MemberReport {
        attempt,
        started: true,
        progress: None,
        mark: None,
        part: None,
        exit: None,
        isolation: None,
        load: None,
        stall: None,
    }
}

pub(crate) fn succeeded(job: JobId) -> MemberReport {
    let status = ExitStatus::Code(0);
    let exit = Exit { status, stopped: false, finished: false, tail: String::new(), error: None };
    MemberReport { exit: Some(exit), ..running(job) }
}
