//! Why nothing that is ready can run a job, whatever its size.

use godwit_events::kubernetes::KubeNode;

use super::listed;
use crate::State;
use crate::demand::Demand;
use crate::hosts::Hosts;
use crate::plan::domain::domains;

/// `has_agents` is whether any node that suits it otherwise has an agent.
pub(super) fn missing_host(hosts: &Hosts, has_agents: bool) -> String {
    let cluster = hosts.pods.as_ref().map(|pods| pods.cluster.as_deref());
    match (hosts.agents && has_agents, cluster) {
        (true, _) => {
            "It names an `image`, and no ready node that suits it has Docker or Podman.".into()
        }
        (false, None) => "Only Kubernetes nodes suit it, and it cannot run as pods; those need an \
                          `image`, and neither `run_on: first` nor `checkpoint.path`."
            .into(),
        (false, Some(Some(cluster))) => {
            format!("No ready node that suits it is in the Kubernetes cluster {cluster}.")
        }
        (false, Some(None)) if hosts.needs_containers => {
            "No ready node that suits it can run its pods; `godwit-kube` needs --pod-image.".into()
        }
        (false, Some(None)) => {
            "It runs on Kubernetes, and no ready node that suits it is one of those.".into()
        }
    }
}

impl State {
    /// Set if every node that suits its class is ruled out by its labels, taints or shared cards.
    pub(super) fn missing_kube_node(&self, demand: &Demand) -> Option<String> {
        let rules = demand.hosts.pods.as_ref()?.rules.as_ref()?;
        let domains = domains(self, demand);
        let infos =
            || domains.iter().flat_map(|d| d.with_size(0).flatten()).map(|n| &self.node(n).info);
        if infos().any(|info| demand.hosts.admit(info)) {
            return None;
        }
        let mut nodes: Vec<&KubeNode> =
            infos().filter_map(|info| info.kubernetes.as_deref()).collect();
        nodes.first()?;
        nodes.retain(|node| rules.select(&node.labels));
        let taints: Option<std::collections::BTreeSet<String>> = nodes
            .iter()
            .map(|node| Some(rules.first_untolerated(&node.taints)?.to_string()))
            .collect();
        Some(match taints {
            _ if nodes.is_empty() => {
                format!("No ready node has the labels that it needs: {rules}.")
            }
            Some(taints) => {
                format!(
                    "Each node that suits it has a taint that it does not tolerate: {}.",
                    listed(taints)
                )
            }
            None => "It needs whole GPUs, and the nodes that suit it share theirs.".into(),
        })
    }
}
