//! Every request that the bridge makes of the API server, but for its watches and its lease.
//!
//! A change is sent only while the lease is fresh, and names the version or the uid that it is meant
//! for. So one that was decided on a stale copy is refused, and decided again.

use std::time::Duration;

use futures_util::AsyncBufRead;
use godwit_kubeflow::{Kind, RuntimeRef};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, LogParams, Patch,
    PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::{Host, Object, Pod, Room, SEAT_ANNOTATION, View};
use crate::lease::Standing;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    /// The object has changed or gone since it was last seen.
    #[error("it has changed meanwhile")]
    Stale,
    /// Asking again would not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Passing(String),
}

impl From<kube::Error> for Trouble {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                404 | 409 => Self::Stale,
                400 | 403 | 422 => Self::Refused(status.message),
                _ => Self::Passing(status.message),
            },
            other => Self::Passing(other.to_string()),
        }
    }
}

type Asked<T> = Result<T, Trouble>;

pub(crate) struct Server {
    client: Client,
    standing: watch::Receiver<Standing>,
}

impl Server {
    pub(crate) fn new(client: Client, standing: watch::Receiver<Standing>) -> Self {
        Self { client, standing }
    }

    pub(crate) fn may_write(&self) -> bool {
        self.standing.borrow().is_some_and(|until| Instant::now() < until)
    }

    async fn read<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Asked<T> {
        let answer = timeout(PATIENCE, request).await;
        Ok(answer.map_err(|_| Trouble::Passing("the API server does not answer".into()))??)
    }

    async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Asked<()> {
        if !self.may_write() {
            return Err(Trouble::Passing("the lease has not been renewed".into()));
        }
        self.read(request).await.map(drop)
    }

    fn pods(&self, namespace: &str) -> Api<core::Pod> {
        Api::namespaced(self.client.clone(), namespace)
    }

    fn objects(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &Object::resource(kind))
    }

    /// Read afresh, since a watch may not yet show what another replica or scheduler has bound.
    pub(crate) async fn room_on(&self, host: &Host) -> Asked<Room> {
        let there = ListParams::default().fields(&format!("spec.nodeName={}", host.name));
        let listed = self.read(Api::<core::Pod>::all(self.client.clone()).list(&there)).await?;
        Ok(Room::on(host, &listed.into_iter().map(Pod::of).collect::<Vec<_>>()))
    }

    pub(crate) async fn bind(&self, pod: &Pod, node: &str, object: &Object) -> Asked<()> {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": pod.uid, "annotations": {SEAT_ANNOTATION: object.uid}},
            "target": {"kind": "Node", "name": node},
        });
        let (pods, how) = (self.pods(&pod.namespace), PostParams::default());
        self.write(pods.create_subresource::<_, Value>("binding", &pod.name, &how, &binding)).await
    }

    /// Changes nothing but an annotation.
    pub(crate) async fn touch(&self, pod: &Pod, attempt: u32) -> Asked<()> {
        let annotations = json!({"godwit.io/attempt": attempt.to_string()});
        let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid, "annotations": annotations}}));
        self.write(self.pods(&pod.namespace).patch(&pod.name, &PatchParams::default(), &patch))
            .await
    }

    pub(crate) async fn has_pod(&self, namespace: &str, name: &str) -> Asked<bool> {
        Ok(self.read(self.pods(namespace).get_opt(name)).await?.is_some())
    }

    pub(crate) async fn create_pod(&self, namespace: &str, pod: &core::Pod) -> Asked<()> {
        self.write(self.pods(namespace).create(&PostParams::default(), pod)).await
    }

    /// Gives it its own grace, or `within` if that is less. On a node that is gone nothing would ever
    /// confirm its end, so there it gets none.
    pub(crate) async fn delete_pod(
        &self,
        view: &View,
        pod: &Pod,
        within: Option<Duration>,
    ) -> Asked<()> {
        let is_heard =
            pod.node.iter().all(|node| view.hosts.get(node).is_some_and(|host| host.is_ready));
        let most = within.map_or(i64::MAX, |within| within.as_secs_f64().ceil() as i64).max(1);
        self.delete_pod_within(pod, if is_heard { pod.grace.min(most) } else { 0 }).await
    }

    /// With no grace the object goes at once, and its kubelet ends the containers afterwards.
    pub(crate) async fn delete_pod_within(&self, pod: &Pod, grace: i64) -> Asked<()> {
        // A deadline draws nearer by itself, and is news only if it is clearly sooner than the last.
        if pod
            .ending_within
            .is_some_and(|given| given <= grace || (grace > 1 && given <= grace * 2))
        {
            return Ok(());
        }
        let how = DeleteParams { grace_period_seconds: grace.try_into().ok(), ..only(&pod.uid) };
        match self.write(self.pods(&pod.namespace).delete(&pod.name, &how)).await {
            Err(Trouble::Stale) => Ok(()),
            other => other,
        }
    }

    /// From a little while ago, and on as it prints.
    pub(crate) async fn output(
        &self,
        pod: &Pod,
        since: Duration,
    ) -> Asked<impl AsyncBufRead + use<>> {
        let which = LogParams {
            container: pod.first_container.clone(),
            follow: true,
            since_seconds: Some(since.as_secs() as i64 + 1),
            ..LogParams::default()
        };
        self.read(self.pods(&pod.namespace).log_stream(&pod.name, &which)).await
    }

    pub(crate) async fn object(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Asked<Option<Object>> {
        if !is_name(namespace) || !is_name(name) {
            return Ok(None);
        }
        let found = self.read(self.objects(kind, namespace).get_opt(name)).await?;
        Ok(found.map(|object| Object::of(kind, object)))
    }

    pub(crate) async fn runtime(
        &self,
        wanted: &RuntimeRef,
        namespace: &str,
    ) -> Asked<Option<Value>> {
        let kind = if wanted.namespaced { "TrainingRuntime" } else { "ClusterTrainingRuntime" };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            Kind::Train.group(),
            Kind::Train.version(),
            kind,
        ));
        let api: Api<DynamicObject> = match wanted.namespaced {
            true => Api::namespaced_with(self.client.clone(), namespace, &resource),
            false => Api::all_with(self.client.clone(), &resource),
        };
        if !is_name(&wanted.name) {
            return Ok(None);
        }
        let found = self.read(api.get_opt(&wanted.name)).await?;
        Ok(found.and_then(|runtime| serde_json::to_value(runtime).ok()))
    }

    pub(crate) async fn create_object(
        &self,
        kind: Kind,
        namespace: &str,
        body: Value,
    ) -> Asked<()> {
        let object =
            serde_json::from_value(body).map_err(|error| Trouble::Refused(error.to_string()))?;
        let api = self.objects(kind, namespace);
        let one = ListParams::default().limit(1);
        if let Err(Trouble::Stale) = self.read(api.list(&one)).await {
            let (name, version) = (kind.kind(), kind.version());
            return Err(Trouble::Refused(format!(
                "this cluster has no {name} {version}; install its operator"
            )));
        }
        self.write(api.create(&PostParams::default(), &object)).await
    }

    /// Sets each field, by its path, if the object is still as it was seen.
    pub(crate) async fn amend(
        &self,
        object: &Object,
        fields: Vec<(Vec<&str>, Value)>,
    ) -> Asked<()> {
        let patch = merge_patch(object, fields);
        let (api, how) = (self.objects(object.kind, &object.namespace), PatchParams::default());
        self.write(api.patch(&object.name, &how, &patch)).await
    }

    /// Takes back its operator's verdict, so that the operator runs it again.
    pub(crate) async fn clear_verdict(&self, object: &Object) -> Asked<()> {
        let cleared = [
            ("conditions", json!([])),
            ("completionTime", Value::Null),
            ("startTime", Value::Null),
        ];
        let patch = merge_patch(
            object,
            cleared.map(|(field, value)| (vec!["status", field], value)).into(),
        );
        let (api, how) = (self.objects(object.kind, &object.namespace), PatchParams::default());
        self.write(api.patch_status(&object.name, &how, &patch)).await
    }

    pub(crate) async fn delete_object(&self, object: &Object) -> Asked<()> {
        self.write(
            self.objects(object.kind, &object.namespace).delete(&object.name, &only(&object.uid)),
        )
        .await
    }

    pub(crate) async fn record(
        &self,
        object: &Object,
        is_warning: bool,
        reason: &str,
        message: &str,
    ) -> Asked<()> {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let event = json!({
            "metadata": {"generateName": format!("{}.", object.name).replace('.', "-")},
            "involvedObject": {
                "apiVersion": object.body["apiVersion"],
                "kind": object.kind.kind(),
                "namespace": object.namespace,
                "name": object.name,
                "uid": object.uid,
            },
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": "godwit"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let event =
            serde_json::from_value(event).map_err(|error| Trouble::Refused(error.to_string()))?;
        let events: Api<core::Event> = Api::namespaced(self.client.clone(), &object.namespace);
        self.write(events.create(&PostParams::default(), &event)).await
    }
}

/// A name from a spec or a manifest is a tenant's text, and becomes part of a path.
fn is_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-".contains(c);
    text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed)
}

fn only(uid: &str) -> DeleteParams {
    DeleteParams::background()
        .preconditions(Preconditions { uid: Some(uid.into()), resource_version: None })
}

fn merge_patch(object: &Object, fields: Vec<(Vec<&str>, Value)>) -> Patch<Value> {
    let mut patch = json!({"metadata": {"resourceVersion": object.version()}});
    for (path, value) in fields {
        *path.into_iter().fold(&mut patch, |within, key| &mut within[key]) = value;
    }
    Patch::Merge(patch)
}
