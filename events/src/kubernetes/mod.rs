//! What the scheduler knows of Kubernetes: its nodes, and what a job asks of them.
//!
//! These types are stored as JSON, within a node's description and a job's spec.

mod rules;

use std::collections::BTreeMap;

pub use rules::{Effect, NodeRules, Operator, Requirement, Taint, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::GpuIndex;
use crate::spec::forms::{self, is_default};
use crate::units::Span;

/// The resource under which the device plugin advertises whole GPUs.
pub const GPU_RESOURCE: &str = "nvidia.com/gpu";
/// A label that each node gains, with its own name. `matchFields` in an affinity becomes this.
pub const NAME_LABEL: &str = "metadata.name";
/// A label that each node gains, with the resource as which its GPUs are advertised, MIG aside.
pub const RESOURCE_LABEL: &str = "godwit.io/gpu-resource";

/// A node on which a kubelet runs the work, and for which `godwit-kube` speaks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubeNode {
    /// The name that its bridge gives the Kubernetes cluster.
    pub cluster: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// The GPUs that stand for those which other schedulers' pods hold.
    pub foreign: Vec<GpuIndex>,
    /// How many pods the device plugin puts on each card, if it shares them.
    pub replicas: Option<u32>,
}

/// What a job asks of Kubernetes. A job that has this section runs only there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(inline, deny_unknown_fields)]
pub struct KubeSpec {
    /// Labels that each of its nodes must have.
    #[serde(deserialize_with = "forms::text_map", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<BTreeMap<String, crate::units::text::Text>>")]
    pub node_selector: BTreeMap<String, String>,
    /// Lists of requirements. A node must meet all those of any one list.
    #[serde(skip_serializing_if = "is_default")]
    pub node_affinity: Vec<Vec<Requirement>>,
    /// The taints that do not keep it off a node.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// Set by Godwit for a Kubeflow job, whose operator makes the pods.
    #[serde(skip_serializing_if = "is_default")]
    pub workload: Option<Workload>,
}

impl KubeSpec {
    pub fn rules(&self) -> NodeRules {
        NodeRules {
            selector: self.node_selector.clone(),
            affinity: self.node_affinity.clone(),
            tolerations: self.tolerations.clone(),
        }
    }
}

/// A Kubeflow job. Its spec's `cpus` and `memory` are those of one pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(inline)]
pub struct Workload {
    pub api_version: String,
    pub kind: String,
    /// Absent if any namespace of the tenant's will do.
    pub namespace: Option<String>,
    pub name: String,
    /// A node is given a whole number of pods, and an elastic job grows by one.
    pub gpus_per_pod: u32,
    /// How long its pods take to end.
    pub grace: Span,
    /// Set if the object was found in a cluster: that cluster's name, and the object's uid.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<String>,
    /// Set if it was submitted to Godwit: the object to create, as JSON.
    #[serde(skip_serializing_if = "is_default")]
    pub manifest: Option<String>,
}
