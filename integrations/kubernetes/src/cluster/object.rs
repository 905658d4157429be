//! A Kubeflow object, of any kind.

use godwit_kubeflow::Kind;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

use super::Pod;

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) uid: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) body: Value,
}

impl Object {
    pub(crate) fn of(kind: Kind, mut object: DynamicObject) -> Self {
        object.metadata.managed_fields = None;
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let meta = &object.metadata;
        let (uid, namespace, name) = (text(&meta.uid), text(&meta.namespace), text(&meta.name));
        let mut body = serde_json::to_value(object).unwrap_or_default();
        body["apiVersion"] = Self::resource(kind).api_version.into();
        body["kind"] = kind.kind().into();
        Self { kind, uid, namespace, name, body }
    }

    pub(crate) fn resource(kind: Kind) -> ApiResource {
        let named = GroupVersionKind::gvk(kind.group(), kind.version(), kind.kind());
        ApiResource::from_gvk_with_plural(&named, kind.plural())
    }

    pub(crate) fn at(&self, path: &[impl AsRef<str>]) -> &Value {
        path.iter().fold(&self.body, |value, key| &value[key.as_ref()])
    }

    pub(crate) fn version(&self) -> &str {
        self.at(&["metadata", "resourceVersion"]).as_str().unwrap_or_default()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.at(&["metadata", "annotations", key]).as_str()
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.at(self.kind.suspend_path()) == true
    }

    /// An old definition has no `suspend` and drops it, so that neither this nor its opposite holds.
    pub(crate) fn is_resumed(&self) -> bool {
        self.at(self.kind.suspend_path()) == false
    }

    /// One that has ended is not taken to be, so that its job ends as it did and is not cancelled.
    pub(crate) fn is_being_deleted(&self) -> bool {
        !self.at(&["metadata", "deletionTimestamp"]).is_null() && !self.has_verdict()
    }

    /// The message of this condition, if it holds.
    fn condition(&self, name: &str) -> Option<&str> {
        let conditions = self.at(&["status", "conditions"]).as_array()?;
        let held = conditions.iter().find(|it| it["type"] == name && it["status"] == "True")?;
        Some(held["message"].as_str().unwrap_or_default())
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.condition("Succeeded").or(self.condition("Complete")).is_some()
    }

    pub(crate) fn failure(&self) -> Option<&str> {
        self.condition("Failed")
    }

    /// Its operator has finished with it, and no longer heeds `suspend`.
    pub(crate) fn has_verdict(&self) -> bool {
        self.has_succeeded() || self.failure().is_some()
    }

    /// A pod that a batch Job made has only its labels to go by.
    pub(crate) fn owns(&self, pod: &Pod) -> bool {
        let makes_jobs = matches!(self.kind, Kind::MpiV1 | Kind::MpiV2 | Kind::Train);
        pod.namespace == self.namespace
            && match &pod.owner {
                Some((kind, _)) if kind == "Job" && makes_jobs => {
                    pod.job_name.as_ref() == Some(&self.name)
                        && pod.bound_for.iter().all(|uid| *uid == self.uid)
                }
                Some((_, uid)) => *uid == self.uid,
                None => false,
            }
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind.kind(), self.namespace, self.name)
    }
}
