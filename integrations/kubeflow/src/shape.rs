//! The form of the fields that scheduling depends on, and of those that are often mistyped.
//!
//! A submitted manifest meets an API server only once it is placed, perhaps hours later, and a
//! misspelt `limits` would by then have made it a job with no GPUs.

use godwit_events::spec::reading::{nearest, quoted, same_key};
use serde_json::Value;

use self::Shape::{Any, Choice, Fields, Flag, List, Map, Number, Required, Text};
use crate::at::At;
use crate::{Kind, Result};

enum Shape {
    Any,
    Text,
    Number,
    Flag,
    /// One of these words.
    Choice(&'static str),
    Required(&'static Shape),
    List(&'static Shape),
    Map(&'static Shape),
    /// The keys whose values are checked, then the other keys that are known.
    Fields(&'static [(&'static str, Shape)], &'static str),
}

const TEXTS: Shape = List(&Text);
const LABELS: Shape = Map(&Text);
const METADATA: Shape = Fields(
    &[
        ("name", Text),
        ("generateName", Text),
        ("namespace", Text),
        ("labels", LABELS),
        ("annotations", LABELS),
    ],
    "uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds \
     ownerReferences finalizers managedFields selfLink",
);
const RESOURCES: Shape = Fields(&[("limits", Map(&Any)), ("requests", Map(&Any))], "claims");
const ENV: Shape = List(&Fields(&[("name", Required(&Text)), ("value", Text)], "valueFrom"));
const CONTAINERS: Shape = List(&Fields(
    &[
        ("name", Required(&Text)),
        ("image", Text),
        ("command", TEXTS),
        ("args", TEXTS),
        ("env", ENV),
        ("resources", RESOURCES),
    ],
    "workingDir ports envFrom resizePolicy restartPolicy restartPolicyRules volumeMounts \
     volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath \
     terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty",
));
const REQUIREMENTS: Shape =
    List(&Fields(&[("key", Text), ("operator", Text), ("values", TEXTS)], ""));
const TERMS: Shape =
    List(&Fields(&[("matchExpressions", REQUIREMENTS), ("matchFields", REQUIREMENTS)], ""));
const NODE_AFFINITY: Shape = Fields(
    &[(
        "requiredDuringSchedulingIgnoredDuringExecution",
        Fields(&[("nodeSelectorTerms", Required(&TERMS))], ""),
    )],
    "preferredDuringSchedulingIgnoredDuringExecution",
);
const TOLERATION: Shape = Fields(
    &[("key", Text), ("operator", Text), ("value", Text), ("effect", Text)],
    "tolerationSeconds",
);
const POD_SPEC: Shape = Fields(
    &[
        ("containers", CONTAINERS),
        ("initContainers", CONTAINERS),
        ("resources", RESOURCES),
        ("nodeSelector", LABELS),
        ("affinity", Fields(&[("nodeAffinity", NODE_AFFINITY)], "podAffinity podAntiAffinity")),
        ("tolerations", List(&TOLERATION)),
        ("volumes", List(&Map(&Any))),
        ("schedulerName", Text),
    ],
    "ephemeralContainers restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds \
     dnsPolicy dnsConfig serviceAccountName serviceAccount automountServiceAccountToken nodeName \
     hostNetwork hostPID hostIPC hostUsers hostAliases hostname hostnameOverride subdomain \
     setHostnameAsFQDN shareProcessNamespace securityContext imagePullSecrets priorityClassName \
     priority preemptionPolicy readinessGates runtimeClassName enableServiceLinks overhead \
     topologySpreadConstraints os schedulingGates schedulingGroup workloadRef resourceClaims",
);
const POD: Shape = Fields(&[("metadata", METADATA), ("spec", POD_SPEC)], "");
const ROLES: Shape = Map(&Fields(
    &[
        ("replicas", Number),
        ("template", Required(&POD)),
        ("restartPolicy", Choice("Always OnFailure Never ExitCode")),
    ],
    "",
));
const RUN_POLICY: Shape = Fields(
    &[
        ("cleanPodPolicy", Choice("All Running None")),
        ("backoffLimit", Number),
        ("ttlSecondsAfterFinished", Number),
        ("suspend", Flag),
    ],
    "activeDeadlineSeconds schedulingPolicy managedBy",
);
const ELASTIC_POLICY: Shape = Fields(
    &[
        ("standalone", Flag),
        ("maxRestarts", Number),
        ("nProcPerNode", Number),
        ("rdzvPort", Number),
    ],
    "minReplicas maxReplicas rdzvBackend rdzvHost rdzvId rdzvConf metrics",
);
const PYTORCH: Shape = Fields(
    &[
        ("pytorchReplicaSpecs", ROLES),
        ("runPolicy", RUN_POLICY),
        ("elasticPolicy", ELASTIC_POLICY),
        ("nprocPerNode", Text),
    ],
    "",
);
const TF: Shape = Fields(
    &[("tfReplicaSpecs", ROLES), ("runPolicy", RUN_POLICY), ("enableDynamicWorker", Flag)],
    "successPolicy",
);
const MPI_V1: Shape = Fields(
    &[("mpiReplicaSpecs", ROLES), ("runPolicy", RUN_POLICY)],
    "slotsPerWorker cleanPodPolicy mainContainer",
);
const MPI_V2: Shape = Fields(
    &[
        ("mpiReplicaSpecs", ROLES),
        ("runPolicy", RUN_POLICY),
        ("runLauncherAsWorker", Flag),
        ("launcherCreationPolicy", Choice("AtStartup WaitForWorkersReady")),
        ("mpiImplementation", Choice("OpenMPI Intel MPICH")),
    ],
    "slotsPerWorker sshAuthMountPath",
);
const JOB: Shape =
    Fields(&[("metadata", METADATA), ("spec", Fields(&[("template", POD)], "*"))], "");
const JOBS: Shape =
    List(&Fields(&[("name", Required(&Text)), ("template", JOB)], "replicas dependsOn groupName"));
const JOB_SET: Shape =
    Fields(&[("metadata", METADATA), ("spec", Fields(&[("replicatedJobs", JOBS)], "*"))], "");
const RUNTIME: Shape = Fields(&[("template", JOB_SET), ("mlPolicy", Map(&Any))], "podGroupPolicy");
const TRAINER: Shape = Fields(
    &[
        ("image", Text),
        ("command", TEXTS),
        ("args", TEXTS),
        ("env", ENV),
        ("resourcesPerNode", RESOURCES),
    ],
    "numNodes numProcPerNode",
);
const TRAIN: Shape = Fields(
    &[
        ("runtimeRef", Fields(&[("name", Text), ("kind", Text), ("apiGroup", Text)], "")),
        ("trainer", TRAINER),
        (
            "runtimePatches",
            List(&Fields(
                &[("manager", Required(&Text)), ("trainingRuntimeSpec", RUNTIME)],
                "time",
            )),
        ),
        ("podTemplateOverrides", List(&Fields(&[("spec", POD_SPEC)], "metadata targetJobs"))),
        ("podSpecOverrides", List(&Map(&Any))),
        ("suspend", Flag),
    ],
    "initializer labels annotations managedBy activeDeadlineSeconds",
);
const OBJECT: Shape = Fields(&[("metadata", METADATA)], "apiVersion kind spec status");

pub(crate) fn check(
    kind: Kind,
    object: &At,
    runtime: Option<&At>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let spec = match kind {
        Kind::PyTorch => &PYTORCH,
        Kind::Tf => &TF,
        Kind::MpiV1 => &MPI_V1,
        Kind::MpiV2 => &MPI_V2,
        Kind::Train => &TRAIN,
    };
    for (object, spec) in [(object, spec)].into_iter().chain(runtime.map(|it| (it, &RUNTIME))) {
        OBJECT.check(object, warnings)?;
        spec.check(&object.get("spec"), warnings)?;
    }
    Ok(())
}

impl Shape {
    fn check(&self, at: &At, warnings: &mut Vec<String>) -> Result<()> {
        let fault: String = match (self, at.value) {
            (Required(_), _) if at.clone().given().is_none() => "is required; add it".into(),
            (Required(shape), _) => return shape.check(at, warnings),
            (Any, _) | (_, Value::Null) | (Text, Value::String(_)) | (Flag, Value::Bool(_)) => {
                return Ok(());
            }
            (Number, _) => return at.count(i32::MAX.cast_unsigned()).map(drop),
            (Choice(words), _) if words.split(' ').any(|word| *at.value == word) => return Ok(()),
            (List(shape), Value::Array(_)) => {
                for item in at.items() {
                    if item.value.is_null() {
                        return Err(item.refuse("is blank; remove it, or put its text in quotes"));
                    }
                    shape.check(&item, warnings)?;
                }
                return Ok(());
            }
            (Map(shape), Value::Object(_)) => {
                return at.entries().iter().try_for_each(|(_, it)| shape.check(it, warnings));
            }
            (Fields(checked, others), Value::Object(_)) => {
                return fields(at, checked, others, warnings);
            }
            (Text, _) => {
                "takes text, and YAML reads this as something else; put it in quotes".into()
            }
            (Flag, _) => "takes true or false, unquoted".into(),
            (Choice(words), _) => format!("takes one of {}", words.replace(' ', ", ")),
            (List(_), _) => "takes a list; start each item with a dash".into(),
            (Map(_) | Fields(..), _) => "takes a mapping of keys to values".into(),
        };
        Err(at.refuse(fault))
    }
}

/// `others` is `*` where any other key may be.
fn fields(
    at: &At,
    checked: &'static [(&'static str, Shape)],
    others: &'static str,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let known: Vec<_> =
        checked.iter().map(|(key, _)| *key).chain(others.split_whitespace()).collect();
    for (key, field) in at.entries().into_iter().filter(|(key, _)| !known.contains(key)) {
        let respelt = known.iter().copied().find(|known| same_key(known, key));
        match respelt.or_else(|| nearest(key, &known)) {
            Some(meant) if respelt.is_some() || others != "*" => {
                return Err(field.refuse(format!("unknown key; did you mean {meant}?")));
            }
            _ if others == "*" => {}
            // A newer operator may know it.
            _ => warnings.push(field.remark(format!(
                "Godwit knows no {} here, and the API server may drop it; check its indentation",
                quoted(key)
            ))),
        }
    }
    checked.iter().try_for_each(|(key, shape)| shape.check(&at.get(key), warnings))
}
