//! A small cluster's state, on which to decide whatever a reader has accepted.

use std::sync::LazyLock;

use godwit_events::agent::Join;
use godwit_events::spec::JobSpec;
use godwit_events::units::{ByteSize, Cpus, Span};
use godwit_events::{
    Batch, ClusterId, Gpu, Incarnation, JobId, Mig, NodeInfo, NodeName, TenantName, Timestamp,
    codec,
};
use godwit_scheduler::{Draft, Input, Settings, State, replan};
use uuid::Uuid;

const START: Timestamp = Timestamp(1_800_000_000_000);
const JOBS: [&str; 4] = [
    "{run: a, nodes: 2, gpus_per_node: 1, checkpoint: true, stall_timeout: 1s}",
    "{run: b, gpus: 0.5, retries: 1}",
    "{run: c, gpus: 1..8, checkpoint: true}",
    "{run: d, mig: 3g.40gb, gpu_model: h200}",
];

#[derive(Clone, Default)]
pub(crate) struct Cluster {
    pub(crate) state: State,
    pub(crate) log: Vec<Batch>,
}

/// Two nodes, with jobs that run and one that waits.
pub(crate) static BUSY: LazyLock<Cluster> = LazyLock::new(|| {
    let mut cluster = Cluster::default();
    let joins = [1, 2].map(|n| Input::Join { node: node(n), join: join("h100-80gb") });
    let jobs = JOBS.map(|job| submission(JobSpec::parse(job.as_bytes()).expect("a valid job")));
    for input in [Input::FormCluster(ClusterId(Uuid::nil()))].into_iter().chain(joins).chain(jobs) {
        assert!(cluster.decide(Some(input), START));
    }
    cluster
});

pub(crate) fn node(number: u32) -> NodeName {
    format!("n{number}").parse().expect("a valid name")
}

pub(crate) fn join(model: &str) -> Join {
    let mig = Mig { switchable: true, profiles: Mig::known_profiles(model), fixed: Vec::new() };
    let gpu = |number| Gpu {
        uuid: format!("GPU-{number}"),
        model: model.into(),
        memory: ByteSize(80 << 30),
        locality: Default::default(),
        mig: (number == 0).then(|| mig.clone()),
    };
    let info = NodeInfo {
        address: "a".into(),
        region: "east".into(),
        version: "1".into(),
        cpus: Cpus(8000),
        memory: ByteSize(64 << 30),
        gpus: (0..3).map(gpu).collect(),
        containers: true,
        ..NodeInfo::default()
    };
    Join { cluster: None, incarnation: Incarnation { disk: Uuid::nil(), boot: Uuid::nil() }, info }
}

pub(crate) fn submission(spec: JobSpec) -> Input {
    let tenant = TenantName::default();
    Input::Submit { tenant, spec, key: None, workdir: None, traceparent: None }
}

/// Says whether the leader took the input. Either way it must carry on, and a replica must agree.
pub(crate) fn survives(input: Input) -> bool {
    let (mut cluster, later) = (BUSY.clone(), START + Span::from_secs(600));
    if !cluster.decide(Some(input), START + Span::from_secs(5)) {
        return false;
    }
    cluster.decide(None, later);
    cluster.decide(Some(Input::Replan(replan(&cluster.state, later))), later);
    look_at(&cluster.state, later);

    let mut replica = BUSY.state.clone();
    for batch in &cluster.log[BUSY.log.len()..] {
        assert!(replica.apply(&codec::decode(&codec::encode(batch)).expect("a batch reads back")));
    }
    let snapshot = cluster.state.to_snapshot();
    assert!(replica.to_snapshot() == snapshot, "a replica differs from the leader");
    State::from_snapshot(&snapshot).expect("a snapshot reads back");
    true
}

/// Asks what users and agents would.
fn look_at(state: &State, now: Timestamp) {
    for job in (1..=JOBS.len() as u64 + 1).map(JobId) {
        codec::to_json(&(state.job_view(job, now), state.why(job, now)));
    }
    for node in state.node_views() {
        codec::to_json(&(state.assignments(&node.name, now), node));
    }
    codec::to_json(&(state.tenant_list(None, now), state.overview(None, now)));
}

impl Cluster {
    fn decide(&mut self, input: Option<Input>, now: Timestamp) -> bool {
        let settings = Settings::default();
        let mut draft = Draft::new(self.state.clone(), &settings, now);
        if input.is_some_and(|input| draft.decide(input).is_err()) {
            assert_eq!(draft.event_count(), 0, "a refusal left events");
            return false;
        }
        draft.plan();
        let decided = draft.finish(1);
        self.state = decided.state;
        self.log.extend(decided.batch);
        true
    }
}
