//! What kube-scheduler or a queue would honour and Godwit does not. What cannot work is refused.

use godwit_events::spec::reading::quoted;

use crate::at::At;
use crate::needs::{DEVICE_PREFIX, listed};
use crate::role::Template;
use crate::{Kind, Result, quantity, seats};

const PRIORITY: &str = "is not honoured; set priority in the godwit.io/job annotation";
const TOGETHER: &str =
    "is not honoured; to keep pods together, set placement.within in the godwit.io/job annotation";
const OWN_GANGS: &str = "is not honoured, as Godwit queues and binds the gang itself; remove it";
const CLAIMS: &str =
    "only kube-scheduler can allocate a resource claim; ask for nvidia.com/gpu under limits";

const POD_FIELDS: [(&str, &str); 6] = [
    ("affinity.podAffinity", TOGETHER),
    ("affinity.podAntiAffinity", "is not honoured, so pods may share a node"),
    (
        "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
        "is not honoured; only required affinity is",
    ),
    ("topologySpreadConstraints", "is not honoured, as Godwit packs a job onto few nodes"),
    ("priorityClassName", PRIORITY),
    (
        "schedulingGates",
        "a gated pod cannot be bound, and its gang is rolled back; remove the gates",
    ),
];

const SPEC_FIELDS: [(&str, &str); 4] = [
    (
        "elasticPolicy.metrics",
        "makes a HorizontalPodAutoscaler, which fights Godwit over replicas; remove it",
    ),
    ("runPolicy.schedulingPolicy", OWN_GANGS),
    ("podGroupPolicy", OWN_GANGS),
    ("enableDynamicWorker", "Godwit does not resize a TFJob, so it keeps its replicas"),
];

/// How the labels and annotations of other schedulers begin.
const HOOKS: [(&str, &str); 6] = [
    ("kueue.x-k8s.io/queue-name", "Kueue would fight Godwit over suspend; remove it"),
    ("kueue.x-k8s.io/priority-class", PRIORITY),
    ("scheduling.volcano.sh/", OWN_GANGS),
    ("scheduling.k8s.io/group-name", OWN_GANGS),
    ("scheduling.x-k8s.io/pod-group", OWN_GANGS),
    ("kai.scheduler/", OWN_GANGS),
];

const OTHER_ACCELERATORS: [&str; 6] = [
    "amd.com/gpu",
    "gpu.intel.com/",
    "habana.ai/",
    "google.com/tpu",
    "aws.amazon.com/neuron",
    "volcano.sh/vgpu",
];

/// No container starts in less, so it is a slip for another unit.
const LEAST_MEMORY_MILLI: u128 = 1000 << 20;

/// For a job or a runtime.
pub(crate) fn of_object(kind: Kind, object: &At, warnings: &mut Vec<String>) -> Result<()> {
    let spec = object.get("spec");
    let manager = spec.dig(if kind == Kind::Train { "managedBy" } else { "runPolicy.managedBy" });
    if let Some(name) = manager.text().filter(|name| !name.contains("kubeflow.org/")) {
        let message = format!("{} keeps the operator from making any pod; remove it", quoted(name));
        return Err(manager.refuse(message));
    }
    for (path, message) in SPEC_FIELDS {
        let field = spec.dig(path).given().filter(|field| *field.value != false);
        warnings.extend(field.map(|field| field.remark(message)));
    }
    for (key, at) in
        ["labels", "annotations"].iter().flat_map(|it| object.get("metadata").get(it).entries())
    {
        let hook = HOOKS.iter().find(|(start, _)| key.starts_with(start));
        warnings.extend(hook.map(|(_, message)| at.remark(message)));
    }
    Ok(())
}

pub(crate) fn of_template(template: &Template, warnings: &mut Vec<String>) -> Result<()> {
    let containers = template.spec.get("containers");
    if containers.items().is_empty() {
        return Err(containers.refuse("is required; add one"));
    }
    if let Some(node) = template.last("nodeName").filter(|node| node.text().is_some()) {
        let fix = "select the label kubernetes.io/hostname instead";
        return Err(node.refuse(format!("starts the pod with no scheduler at all; {fix}")));
    }
    if let Some(claims) = template.last("resourceClaims") {
        return Err(claims.refuse(CLAIMS));
    }
    for (path, message) in POD_FIELDS {
        warnings.extend(template.last(path).map(|field| field.remark(message)));
    }
    for (_, layers) in ["containers", "initContainers"].iter().flat_map(|it| template.resources(it))
    {
        resources(&layers, warnings)?;
    }

    let ports = template.containers().into_iter().flat_map(|it| it.get("ports").items());
    let host_port = ports.map(|port| port.get("hostPort")).find(|it| it.value.as_u64() > Some(0));
    let host_network = template.last("hostNetwork").filter(At::is_true);
    let message = "ports are not counted, so two pods that want the same one may share a node";
    warnings.extend(host_port.or(host_network).map(|field| field.remark(message)));
    Ok(())
}

/// Said once for a job, of its first claim.
pub(crate) fn of_volumes<'a>(mut volumes: impl Iterator<Item = At<'a>>) -> Option<String> {
    let claim = |volume: At<'a>| {
        volume.get("persistentVolumeClaim").given().or_else(|| volume.get("ephemeral").given())
    };
    Some(volumes.find_map(claim)?.remark(
        "Godwit neither binds claims nor reads where volumes are; use bound claims, and select \
         the nodes that can mount them",
    ))
}

/// The API server checks these only in the pods, which the operator then fails to make.
fn resources(layers: &[At], warnings: &mut Vec<String>) -> Result<()> {
    if let Some(claims) = layers.iter().find_map(|layer| layer.get("claims").given()) {
        return Err(claims.refuse(CLAIMS));
    }
    let (limits, requests) = (listed(layers, "limits"), listed(layers, "requests"));
    for (name, request) in &requests {
        let limit = limits.get(name).map(quantity::milli).transpose()?;
        let amount = quantity::milli(request)?;
        if name.contains('/') && limit != Some(amount) {
            return Err(request.refuse("needs a limit of the same amount; give it under limits"));
        }
        if limit.is_some_and(|limit| amount > limit) {
            return Err(request.refuse("is over its limit; lower it, or raise the limit"));
        }
    }
    for (name, at) in requests.into_iter().chain(limits) {
        let amount = quantity::milli(&at)?;
        match name {
            _ if amount == 0 => {}
            "memory" if amount < LEAST_MEMORY_MILLI => {
                let why = "since no unit means bytes and m means thousandths";
                return Err(at.refuse(format!("is under 1Mi, {why}; write Mi or Gi")));
            }
            "cpu" | "memory" => {}
            _ if name.contains('/') && !amount.is_multiple_of(1000) => {
                return Err(at.refuse("takes a whole number; for less, ask for a MIG slice"));
            }
            _ if seats::is_gpu(name) => {}
            _ if name.starts_with(DEVICE_PREFIX) && name.contains("gpu")
                || OTHER_ACCELERATORS.iter().any(|other| name.starts_with(other)) =>
            {
                let known = "nvidia.com/gpu, nvidia.com/gpu.shared and nvidia.com/mig-PROFILE";
                return Err(at.refuse(format!("Godwit schedules only {known}")));
            }
            _ if name.contains('/')
                || name.starts_with("hugepages-")
                || name == "ephemeral-storage" =>
            {
                let message = "is not counted, and a node that lacks it rejects the pod; select \
                               nodes that have enough";
                warnings.push(at.remark(message));
            }
            _ => return Err(at.refuse("is no resource; write cpu, memory or nvidia.com/gpu")),
        }
    }
    Ok(())
}
