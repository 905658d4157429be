//! A Node in Godwit's terms, less what other schedulers' pods use.

use godwit_events::agent::Assignment;
use godwit_events::kubernetes::KubeNode;
use godwit_events::limits::MAX_NAME_BYTES;
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{NodeInfo, NodeName};

use super::cards::Cards;
use super::warning::is_warning;
use crate::cluster::{Host, Pod, Room, View};
use crate::settings::Settings;

const POOL_LABEL: &str = "godwit.io/pool";
const SPOT_LABELS: [(&str, &str); 7] = [
    ("godwit.io/spot", "true"),
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

pub(super) fn is_reported(settings: &Settings, host: &Host) -> bool {
    match &settings.node_selector {
        Some(selector) => selector.matches(&host.labels),
        None => !host.devices.is_empty(),
    }
}

/// A name that is too long ends in a hash of the whole.
pub(super) fn name_of(settings: &Settings, host: &Host) -> Option<NodeName> {
    let name = format!("{}{}", settings.node_prefix.as_deref().unwrap_or_default(), host.name)
        .replace('.', "-");
    match name.get(..MAX_NAME_BYTES - 9).filter(|_| name.len() > MAX_NAME_BYTES) {
        Some(start) => format!("{start}-{:08x}", crc32fast::hash(name.as_bytes())).parse().ok(),
        None => name.parse().ok(),
    }
}

pub(crate) fn is_spot(host: &Host) -> bool {
    let has = |(key, word): &(&str, &str)| {
        host.labels.get(*key).is_some_and(|it| it.eq_ignore_ascii_case(word))
    };
    SPOT_LABELS.iter().any(has)
}

/// Whether the scheduler counts the pod already, as a member of one of its jobs. Any pod could bear the
/// marks of one, so they are believed only of a pod that the bridge would itself remove.
pub(super) fn is_seated(settings: &Settings, view: &View, pod: &Pod) -> bool {
    let is_kept = |uid: &String| view.objects.get(uid).is_none_or(|object| object.owns(pod));
    pod.scheduler == settings.scheduler_name
        && match &pod.bound_for {
            Some(uid) => pod.has_devices() && is_kept(uid),
            None => pod.is_own && pod.namespace == settings.jobs_namespace,
        }
}

/// `left` is the room beside the pods that are not seated. `members` are the node's assignments,
/// whose cards are not given out as others'.
pub(super) fn describe(
    settings: &Settings,
    host: &Host,
    left: &Room,
    members: &[Assignment],
) -> NodeInfo {
    let Cards { gpus, foreign, replicas } = Cards::of(host, left, members);
    let label =
        |key: &str| host.labels.get(key).filter(|text| NodeInfo::check_word(text).is_ok()).cloned();
    NodeInfo {
        address: host.address.clone().unwrap_or_else(|| host.name.clone()),
        region: label("topology.kubernetes.io/region").unwrap_or_else(|| settings.region.clone()),
        zone: label("topology.kubernetes.io/zone"),
        rack: label(&settings.rack_label),
        pool: label(POOL_LABEL),
        spot: is_spot(host),
        cpus: Cpus(left.cpus),
        memory: ByteSize(left.memory),
        gpus,
        containers: settings.pod_image.is_some(),
        kubernetes: Some(Box::new(KubeNode {
            cluster: settings.cluster.clone(),
            labels: host.labels.clone(),
            taints: host.taints.iter().filter(|taint| !is_warning(&taint.key)).cloned().collect(),
            cordoned: host.cordoned,
            foreign,
            replicas,
        })),
        simulated: false,
        version: env!("CARGO_PKG_VERSION").into(),
    }
}
