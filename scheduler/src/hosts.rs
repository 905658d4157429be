//! What can run a job: an agent, a kubelet, or either.

use godwit_events::NodeInfo;
use godwit_events::kubernetes::NodeRules;
use godwit_events::spec::JobSpec;

use crate::state::Class;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hosts {
    pub agents: bool,
    pub needs_containers: bool,
    /// Set if it can run as pods.
    pub pods: Option<Box<Pods>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pods {
    /// The one Kubernetes cluster that has the job's object.
    pub cluster: Option<String>,
    /// Absent if the bridge places all its pods, and its node only stands for them.
    pub rules: Option<NodeRules>,
    pub needs_whole_cards: bool,
}

impl Hosts {
    pub(crate) fn of(spec: &JobSpec) -> Self {
        let (workload, wants_gpus) = (spec.workload(), spec.gpu_range().max > 0);
        let pods = (workload.is_some() || spec.bar_to_pods().is_none()).then(|| {
            let own = spec.kubernetes.as_ref().map(|section| section.rules()).unwrap_or_default();
            let own = if wants_gpus { own.for_gpus() } else { own };
            Box::new(Pods {
                cluster: workload.and_then(|workload| workload.cluster.clone()),
                rules: match workload {
                    Some(_) => wants_gpus.then_some(own),
                    None => Some(own.for_spot()),
                },
                needs_whole_cards: wants_gpus && spec.gpu_part().is_none(),
            })
        });
        Self { agents: spec.kubernetes.is_none(), needs_containers: spec.image.is_some(), pods }
    }

    pub(crate) fn include(&self, class: &Class) -> bool {
        let runs_image = class.containers || !self.needs_containers;
        runs_image
            && match (&class.cluster, &self.pods) {
                (None, _) => self.agents,
                (Some(_), None) => false,
                (Some(cluster), Some(pods)) => pods.cluster.iter().all(|own| own == cluster),
            }
    }

    /// What a class cannot tell. Labels include a node's name, so no two nodes have the same.
    pub(crate) fn admit(&self, info: &NodeInfo) -> bool {
        let Some((pods, node)) = self.pods.as_ref().zip(info.kubernetes.as_ref()) else {
            return true;
        };
        !(pods.needs_whole_cards && node.replicas.is_some())
            && pods.rules.iter().all(|rules| rules.admit(&node.labels, &node.taints))
    }
}
