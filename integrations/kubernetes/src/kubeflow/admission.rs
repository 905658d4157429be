//! An object becomes a job, or a job that was submitted with a manifest gets its object.

use godwit_bus::CallError;
use godwit_events::api::{Submit, Submitted};
use godwit_events::{JobId, TenantName};
use godwit_kubeflow::{Kind, Reading, object_name, read, runtime_of, to_create};
use serde_json::Value;

use super::order::Order;
use super::record::Record;
use crate::bridge::Bridge;
use crate::cluster::{Object, TENANT_LABEL, Trouble, View};

/// On each job that was found in a cluster, so that its bridge can list them.
pub(super) const CLUSTER_LABEL: &str = "godwit.io/cluster";

impl From<CallError> for Trouble {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(refusal) => Self::Refused(refusal.to_string()),
            CallError::Unreachable(why) => Self::Passing(why),
        }
    }
}

pub(super) fn tenant_of(view: &View, namespace: &str) -> Result<TenantName, Trouble> {
    let label = view.namespaces.get(namespace).ok_or(Trouble::Stale)?;
    let name = label.as_deref().unwrap_or(namespace).parse();
    name.map_err(|error| Trouble::Refused(format!("the namespace's label {TENANT_LABEL}: {error}")))
}

/// With its runtime, if it has one. Every pod must be one that only the bridge will bind.
pub(super) async fn read_whole(
    bridge: &Bridge,
    body: &Value,
    namespace: &str,
) -> Result<Reading, Trouble> {
    let mut runtime = None;
    if let Some(wanted) = runtime_of(body) {
        let missing = || {
            Trouble::Refused(format!(
                "spec.runtimeRef: there is no runtime {:?}; create it",
                wanted.name
            ))
        };
        runtime = Some(bridge.server.runtime(&wanted, namespace).await?.ok_or_else(missing)?);
    }
    let reading =
        read(body, runtime.as_ref()).map_err(|error| Trouble::Refused(error.to_string()))?;
    let ours = &bridge.settings.scheduler_name;
    match reading.gang.scheduler_names.iter().find(|(_, name)| name.as_ref() != Some(ours)) {
        Some((field, _)) => Err(Trouble::Refused(format!(
            "{field}: another scheduler would bind these pods; set schedulerName: {ours}"
        ))),
        None => Ok(reading),
    }
}

/// The object's uid is the key, so a repeat after a crash finds the same job.
pub(super) async fn submit(
    bridge: &Bridge,
    view: &View,
    object: &Object,
) -> Result<(JobId, Vec<String>), Trouble> {
    let tenant = tenant_of(view, &object.namespace)?;
    let Reading { mut spec, mut warnings, .. } =
        read_whole(bridge, &object.body, &object.namespace).await?;
    let cluster = &bridge.settings.cluster;
    spec.labels.insert(CLUSTER_LABEL.into(), cluster.clone());
    if let Some(workload) = spec.kubernetes.as_mut().and_then(|section| section.workload.as_mut()) {
        (workload.cluster, workload.uid) = (Some(cluster.clone()), Some(object.uid.clone()));
        (workload.namespace, workload.manifest) = (Some(object.namespace.clone()), None);
    }
    let spec = serde_json::to_value(&spec).map_err(|error| Trouble::Refused(error.to_string()))?;
    let request = Submit { key: Some(format!("kubernetes/{}", object.uid)), ..Submit::new(spec) };
    let Submitted { id, warnings: more, .. } = bridge.client(&tenant).call(&request).await?;
    // Why it waits is told by events of its own.
    warnings.extend(more.into_iter().filter(|warning| !warning.starts_with("it will wait")));
    Ok((id, warnings))
}

/// The namespaces for a submitted manifest. Only a label says that the tenant may make pods there: a
/// tenant's name alone would let one called `kube-system` in.
fn namespaces_for<'v>(view: &'v View, order: &Order) -> impl Iterator<Item = &'v str> {
    let (tenant, wanted) = (&order.first().tenant, order.workload.namespace.as_ref());
    let own =
        view.namespaces.iter().filter(move |(_, label)| label.as_deref() == Some(tenant.as_str()));
    own.map(|(name, _)| name.as_str())
        .filter(move |name| wanted.is_none_or(|wanted| wanted == name))
}

fn namespace_for<'v>(view: &'v View, order: &Order) -> Result<&'v str, Trouble> {
    namespaces_for(view, order).next().ok_or_else(|| {
        let (tenant, name) =
            (&order.first().tenant, order.workload.namespace.as_deref().unwrap_or("NAME"));
        Trouble::Refused(format!(
            "metadata.namespace: the tenant {tenant} has no such namespace; ask an admin to run \
             `kubectl label namespace {name} {TENANT_LABEL}={tenant}`"
        ))
    })
}

/// Whether this is the object of the order's job. Anyone can submit a spec that names any object.
pub(super) fn is_for(view: &View, order: &Order, object: &Object) -> bool {
    let member = order.first();
    let is_named = match &order.workload.uid {
        Some(uid) => *uid == object.uid,
        None => {
            object.name == object_name(order.workload, member.attempt.job)
                && object.kind.kind() == order.workload.kind
                && namespaces_for(view, order).any(|namespace| namespace == object.namespace)
        }
    };
    is_named && tenant_of(view, &object.namespace).is_ok_and(|tenant| tenant == member.tenant)
}

/// Makes the object of a job that was submitted with its manifest. It is no error if it exists.
pub(super) async fn create(
    bridge: &Bridge,
    view: &View,
    order: &Order<'_>,
    manifest: &str,
) -> Result<(), Trouble> {
    let refuse = |why: &str| Trouble::Refused(format!("kubernetes.workload: {why}"));
    let (member, workload) = (order.first(), order.workload);
    let manifest: Value =
        serde_json::from_str(manifest).map_err(|_| refuse("its manifest is not JSON"))?;
    let kind = Kind::of(&workload.api_version, &workload.kind)
        .filter(|kind| manifest["kind"] == kind.kind());
    let kind = kind.ok_or_else(|| refuse("it is of no kind that Godwit runs"))?;
    let (name, namespace) =
        (object_name(workload, member.attempt.job), namespace_for(view, order)?);
    read(&manifest, None).map_err(|error| Trouble::Refused(error.to_string()))?;
    let mut body = to_create(&manifest, &name, namespace, &bridge.settings.scheduler_name);
    if read_whole(bridge, &body, namespace).await?.spec.gpu_range() != member.spec.gpu_range() {
        return Err(refuse(
            "here it needs other GPUs than it was submitted for; put its runtime in the file",
        ));
    }
    Record::for_new_object(bridge.board.cluster(), member.attempt.job).put_in(&mut body);
    match bridge.server.create_object(kind, namespace, body).await {
        Err(Trouble::Stale) => Ok(()),
        created => created,
    }
}
