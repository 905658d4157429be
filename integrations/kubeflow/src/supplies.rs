//! What a manifest refers to that only a Kubernetes cluster can supply.

use std::collections::{BTreeMap, BTreeSet};

use godwit_events::spec::reading::quoted;

use crate::at::At;
use crate::role::Roles;
use crate::{Kind, runtime_of};

const USUAL_SCHEDULER: &str = "godwit";

/// Each kind of object, and the paths to its name from a volume, a variable or an `envFrom`.
const REFERENCES: [(&str, &[&str]); 3] = [
    ("PersistentVolumeClaim", &["persistentVolumeClaim.claimName"]),
    (
        "Secret",
        &["secret.secretName", "secret.name", "secretRef.name", "valueFrom.secretKeyRef.name"],
    ),
    ("ConfigMap", &["configMap.name", "configMapRef.name", "valueFrom.configMapKeyRef.name"]),
];

pub(crate) fn warnings(kind: Kind, object: &At, has_runtime: bool, roles: &Roles) -> Vec<String> {
    let label = "the label godwit.io/tenant=TENANT";
    let namespace = object.dig("metadata.namespace");
    let mut warnings = vec![match namespace.text() {
        Some(name) => namespace.remark(format!("{} needs {label}", quoted(name))),
        None => format!("it names no namespace, so it runs in one that has {label}"),
    }];
    if let Some(runtime) = runtime_of(object.value) {
        let (kind, name) = (runtime.kind(), quoted(&runtime.name));
        let message = if has_runtime {
            format!("Godwit does not create the {kind} {name}; apply it with kubectl")
        } else {
            format!(
                "the cluster must have the {kind} {name}, with schedulerName: {USUAL_SCHEDULER}. \
                 The job is sized by spec.trainer alone; if the runtime adds pods or resources, \
                 put it in this file"
            )
        };
        warnings.push(object.dig("spec.runtimeRef").remark(message));
    }
    for role in &roles.all {
        let scheduler = role.template.spec.get("schedulerName");
        match scheduler.text() {
            Some(USUAL_SCHEDULER) => {}
            _ if has_runtime => {
                let message = format!("must name the bridge's scheduler; write {USUAL_SCHEDULER}");
                warnings.push(scheduler.remark(message));
            }
            Some(_) if kind != Kind::Train => {
                warnings.push(scheduler.remark("is replaced by the bridge's own"));
            }
            _ => {}
        }
    }
    for (kind, names) in referred(object, roles) {
        let names: Vec<_> = names.into_iter().map(quoted).collect();
        let plural = if names.len() > 1 { "s" } else { "" };
        warnings.push(format!("its namespace must have the {kind}{plural} {}", names.join(", ")));
    }
    warnings
}

fn referred<'a>(object: &At<'a>, roles: &Roles<'a>) -> BTreeMap<&'static str, BTreeSet<&'a str>> {
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    let mut note = |kind, name: At<'a>| {
        if let Some(name) = name.text() {
            names.entry(kind).or_default().insert(name);
        }
    };
    let mut containers = ["trainer", "initializer.dataset", "initializer.model"]
        .map(|path| object.get("spec").dig(path))
        .to_vec();
    let mut holders = containers.clone();
    for role in &roles.all {
        containers.extend(role.template.containers());
        for layer in role.template.layers() {
            note("ServiceAccount", layer.get("serviceAccountName"));
            for secret in layer.get("imagePullSecrets").items() {
                note("Secret", secret.get("name"));
            }
            for volume in layer.get("volumes").items() {
                holders.extend(volume.dig("projected.sources").items());
                holders.push(volume);
            }
        }
    }
    for container in containers {
        holders.extend(["env", "envFrom"].iter().flat_map(|key| container.get(key).items()));
    }
    for (kind, paths) in REFERENCES {
        for (within, key) in paths.iter().filter_map(|path| path.rsplit_once('.')) {
            let references = holders.iter().map(|holder| holder.dig(within));
            references
                .filter(|it| !it.get("optional").is_true())
                .for_each(|it| note(kind, it.get(key)));
        }
    }
    names
}
