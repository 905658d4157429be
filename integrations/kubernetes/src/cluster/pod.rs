//! What the bridge keeps of a pod.

use godwit_kubeflow::{Needs, needs};
use k8s_openapi::api::core::v1 as core;

use crate::own::OWN_LABEL;

/// Put on each Kubeflow pod as it is bound. It holds the uid of the pod's object.
pub(crate) const SEAT_ANNOTATION: &str = "godwit.io/bound-for";

const JOB_NAME_LABELS: [&str; 3] =
    ["training.kubeflow.org/job-name", "jobset.sigs.k8s.io/jobset-name", "mpi-job-name"];
const ROLE_LABELS: [&str; 4] = [
    "training.kubeflow.org/replica-type",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "training.kubeflow.org/job-role",
    "mpi-job-role",
];
/// Of the roles that lead a job, if it has them.
const LEADING_ROLES: [&str; 5] = ["launcher", "master", "chief", "worker", "node"];
/// The reasons with which a kubelet turns a pod away or ends it. Those that begin `OutOf` are too.
const KUBELET_REASONS: [&str; 7] = [
    "Evicted",
    "NodeAffinity",
    "NodeLost",
    "NodeShutdown",
    "Shutdown",
    "Terminated",
    "UnexpectedAdmissionError",
];

/// The reasons for which a container that waits will not start by itself.
const HOPELESS: [&str; 6] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug)]
pub(crate) struct Pod {
    pub(crate) uid: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) scheduler: String,
    pub(crate) node: Option<String>,
    pub(crate) phase: Phase,
    pub(crate) needs: Needs,
    /// The seconds that it was given to end, once it is being deleted.
    pub(crate) ending_within: Option<i64>,
    pub(crate) grace: i64,
    /// It is held back from scheduling by a gate.
    pub(crate) is_gated: bool,
    /// Why Kubernetes ended it or turned it away, through no fault of its own.
    pub(crate) disruption: Option<String>,
    /// The kind and uid of its controller.
    pub(crate) owner: Option<(String, String)>,
    /// As its labels have them.
    pub(crate) job_name: Option<String>,
    pub(crate) role: String,
    pub(crate) index: u32,
    /// See [`SEAT_ANNOTATION`].
    pub(crate) bound_for: Option<String>,
    /// It is one of Godwit's own jobs'.
    pub(crate) is_own: bool,
    pub(crate) first_container: Option<String>,
    /// Each container that is held up: its name, the reason's word, and the reason.
    waiting: Vec<(String, String, String)>,
    pub(crate) running: Vec<String>,
    pub(crate) ended: Vec<End>,
}

/// Of one container.
#[derive(Clone, Debug)]
pub(crate) struct End {
    pub(crate) container: String,
    pub(crate) code: i32,
    /// One word, such as `OOMKilled`.
    pub(crate) reason: String,
    pub(crate) last_words: String,
}

impl Pod {
    pub(crate) fn of(pod: core::Pod) -> Self {
        let (meta, spec, status) =
            (pod.metadata, pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let labels = meta.labels.unwrap_or_default();
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| labels.get(*key)).cloned();
        let name = meta.name.unwrap_or_default();
        let index = first_of(&[
            "training.kubeflow.org/replica-index",
            "batch.kubernetes.io/job-completion-index",
        ]);
        let index = index.as_deref().or(name.rsplit('-').next()).and_then(|text| text.parse().ok());
        let controller =
            meta.owner_references.into_iter().flatten().find(|it| it.controller != Some(false));
        let containers =
            status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let states = containers.filter_map(|it| Some((&it.name, it.state.as_ref()?)));
        let waiting = states.clone().filter_map(|(name, state)| {
            let core::ContainerStateWaiting { reason, message } = state.waiting.clone()?;
            Some((name.clone(), reason?, message.unwrap_or_default()))
        });
        let ended = states.clone().filter_map(|(name, state)| {
            let end = state.terminated.clone()?;
            let (reason, last_words) =
                (end.reason.unwrap_or_default(), end.message.unwrap_or_default());
            Some(End { container: name.clone(), code: end.exit_code, reason, last_words })
        });
        Self {
            uid: meta.uid.unwrap_or_default(),
            namespace: meta.namespace.unwrap_or_default(),
            phase: match status.phase.as_deref() {
                Some("Running" | "Unknown") => Phase::Running,
                Some("Succeeded") => Phase::Succeeded,
                Some("Failed") => Phase::Failed,
                _ => Phase::Pending,
            },
            // The API server has checked every quantity.
            needs: serde_json::to_value(&spec)
                .ok()
                .and_then(|spec| needs(&spec).ok())
                .unwrap_or_default(),
            ending_within: meta
                .deletion_timestamp
                .map(|_| meta.deletion_grace_period_seconds.unwrap_or(0)),
            grace: spec.termination_grace_period_seconds.unwrap_or(30),
            is_gated: spec.scheduling_gates.is_some_and(|gates| !gates.is_empty()),
            disruption: disruption(&status),
            owner: controller.map(|it| (it.kind, it.uid)),
            job_name: first_of(&JOB_NAME_LABELS),
            role: first_of(&ROLE_LABELS).unwrap_or_default().to_lowercase(),
            index: index.unwrap_or(0),
            bound_for: meta.annotations.and_then(|mut all| all.remove(SEAT_ANNOTATION)),
            is_own: labels.contains_key(OWN_LABEL),
            first_container: spec.containers.first().map(|it| it.name.clone()),
            waiting: waiting.collect(),
            running: states
                .filter(|(_, it)| it.running.is_some())
                .map(|(name, _)| name.clone())
                .collect(),
            ended: ended.collect(),
            scheduler: spec.scheduler_name.unwrap_or_default(),
            node: spec.node_name.filter(|node| !node.is_empty()),
            name,
        }
    }

    /// What is worth keeping of a deleted pod: one of Kubeflow's that Kubernetes ended.
    pub(super) fn excuse(&self) -> Option<Self> {
        let is_excuse = self.disruption.is_some() && self.bound_for.is_some();
        is_excuse.then(|| Self { phase: Phase::Failed, ending_within: Some(0), ..self.clone() })
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// It takes up room on a node, as it does while it is being deleted too.
    pub(crate) fn takes_room(&self) -> bool {
        self.node.is_some() && !self.has_ended()
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.ending_within.is_some()
    }

    pub(crate) fn has_devices(&self) -> bool {
        !self.needs.devices.is_empty()
    }

    /// A container that will not start by itself: its name, the reason's word, and the reason.
    pub(crate) fn stuck(&self) -> Option<&(String, String, String)> {
        self.waiting.iter().find(|(_, word, _)| HOPELESS.contains(&word.as_str()))
    }

    /// The pod that leads its job comes first, then the others as their operator numbers them.
    pub(crate) fn precedence(&self) -> (usize, &str, u32) {
        let rank = LEADING_ROLES.iter().position(|role| *role == self.role);
        (rank.unwrap_or(LEADING_ROLES.len()), &self.role, self.index)
    }
}

fn disruption(status: &core::PodStatus) -> Option<String> {
    let mut conditions = status.conditions.iter().flatten();
    let target = conditions.find(|it| it.type_ == "DisruptionTarget" && it.status == "True");
    let by_kubelet =
        |reason: &&str| KUBELET_REASONS.contains(reason) || reason.starts_with("OutOf");
    let reason = status.reason.as_deref().filter(by_kubelet);
    reason.or(target.map(|it| it.reason.as_deref().unwrap_or(&it.type_))).map(str::to_owned)
}
