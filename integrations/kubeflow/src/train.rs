//! A TrainJob, whose pods are its runtime's with the job's own sizes and patches laid over them.

use std::sync::LazyLock;

use godwit_events::limits::MAX_JOB_GPUS;
use godwit_events::spec::reading::quoted;
use serde_json::{Value, json};

use crate::at::At;
use crate::role::{self, Role, Roles, TRAINER, Template};
use crate::{Kind, Result};

const CLUSTER_RUNTIME: &str = "ClusterTrainingRuntime";
const NAMESPACED_RUNTIME: &str = "TrainingRuntime";
const STEP_LABEL: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
const JOBS: &str = "template.spec.replicatedJobs";
const POD: &str = "template.spec.template.spec";

/// Stands in for a runtime that is not at hand: one job of trainers, which asks for nothing.
static PLAIN_RUNTIME: LazyLock<Value> = LazyLock::new(|| {
    let pod =
        json!({"spec": {"containers": [{"name": TRAINER, "image": "(the runtime's image)"}]}});
    let job = json!({"name": TRAINER, "template": {"spec": {"template": pod}}});
    json!({"spec": {"template": {"spec": {"replicatedJobs": [job]}}}})
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeRef {
    /// A TrainingRuntime of the job's namespace, and not a ClusterTrainingRuntime.
    pub namespaced: bool,
    pub name: String,
}

impl RuntimeRef {
    pub(crate) fn kind(&self) -> &'static str {
        if self.namespaced { NAMESPACED_RUNTIME } else { CLUSTER_RUNTIME }
    }
}

/// None for any other kind, and for a reference that [`crate::read`] refuses.
pub fn runtime_of(object: &Value) -> Option<RuntimeRef> {
    reference(&At::root(object, None).get("spec")).ok()
}

fn reference(spec: &At) -> Result<RuntimeRef> {
    let at = spec.get("runtimeRef");
    let name = at.get("name").required_text()?.into();
    if at.get("apiGroup").text().is_some_and(|group| group != Kind::Train.group()) {
        return Err(at.get("apiGroup").refuse(format!("must be {}", Kind::Train.group())));
    }
    match at.get("kind").text() {
        None | Some(CLUSTER_RUNTIME) => Ok(RuntimeRef { namespaced: false, name }),
        Some(NAMESPACED_RUNTIME) => Ok(RuntimeRef { namespaced: true, name }),
        Some(_) => {
            Err(at.get("kind").refuse(format!("must be {CLUSTER_RUNTIME} or {NAMESPACED_RUNTIME}")))
        }
    }
}

pub(crate) fn read<'a>(spec: &At<'a>, runtime: Option<&At<'a>>) -> Result<Roles<'a>> {
    reference(spec)?;
    let is_known = runtime.is_some();
    let runtime = runtime.cloned().unwrap_or_else(|| At::root(&PLAIN_RUNTIME, None)).get("spec");
    let (trainer, jobs) = (spec.get("trainer"), runtime.dig(JOBS).items());
    let name_of = |job: &At<'a>| job.get("name").text().unwrap_or_default();
    let is_labelled =
        |job: &At| job.value["template"]["metadata"]["labels"][STEP_LABEL] == "trainer";
    let named_node = jobs.iter().position(|job| name_of(job) == TRAINER);
    let Some(leader) = jobs.iter().position(is_labelled).or(named_node) else {
        let message = format!("has no trainers; label their job {STEP_LABEL}: trainer");
        return Err(runtime.dig(JOBS).refuse(message));
    };
    let patches = patches(spec);
    if let Some((target, _)) = (patches.iter().filter(|_| is_known))
        .find(|(target, _)| !jobs.iter().any(|job| target.text() == Some(name_of(job))))
    {
        let names: Vec<_> = jobs.iter().map(|job| quoted(name_of(job))).collect();
        return Err(target.refuse(format!("the runtime's jobs are {}; name one", names.join(", "))));
    }

    // With MPI, the labelled job is the launcher, and the processes run in the one named node.
    let mpi = runtime.dig("mlPolicy.mpi");
    let workers = named_node.filter(|_| mpi.value.is_object()).unwrap_or(leader);
    let launcher_works = workers != leader && mpi.get("runLauncherAsNode").is_true();
    let asked = nodes(&trainer)?;
    let usual = nodes(&runtime.get("mlPolicy"))?;
    let in_order =
        runtime.dig("template.spec.startupPolicy.startupPolicyOrder").text() == Some("InOrder");

    let mut all = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let parallelism = job.dig("template.spec.parallelism").count(MAX_JOB_GPUS)?.unwrap_or(1);
        let pods = match asked {
            // The operator keeps one such pod even for a job of one node.
            Some(nodes) if index == workers && launcher_works => (nodes - 1).max(1),
            Some(nodes) if index == workers => nodes,
            _ if index == leader => usual.unwrap_or(parallelism),
            _ => parallelism,
        };
        let replicas = job.get("replicas");
        if replicas.count(MAX_JOB_GPUS)?.is_some_and(|replicas| replicas != 1) {
            return Err(replicas.refuse("must be 1; set the size with numNodes"));
        }
        let own = patches.iter().filter(|(target, _)| target.text() == Some(name_of(job)));
        let is_node = index == workers || index == leader && launcher_works;
        let template = Template {
            spec: job.dig(POD),
            patches: own.map(|(_, patch)| patch.clone()).collect(),
            per_node: trainer.get("resourcesPerNode").given().filter(|_| is_node),
        };
        if is_node && trainer_in(&template.spec).is_none() {
            let message = format!("the operator needs one named {TRAINER}; name one so");
            return Err(template.spec.get("containers").refuse(message));
        }
        let is_late = job.get("dependsOn").given().is_some() || in_order && index > 0;
        all.push(Role { name: name_of(job), pods, template, is_late });
    }
    all[..=leader].rotate_right(1);
    let container = trainer_in(&all[0].template.spec).unwrap_or_else(|| trainer.clone());
    Ok(Roles { all, command: role::command(&container, &trainer), ..Roles::default() })
}

fn trainer_in<'a>(pod: &At<'a>) -> Option<At<'a>> {
    pod.get("containers").items().into_iter().find(|it| it.value["name"] == TRAINER)
}

fn nodes(section: &At) -> Result<Option<u32>> {
    match section.get("numNodes").count(MAX_JOB_GPUS)? {
        Some(0) => Err(section.get("numNodes").refuse("must be at least 1")),
        nodes => Ok(nodes),
    }
}

/// Each patch to a pod's spec, after the name of the job that it is for. Trainer 2.0, 2.1 and 2.2
/// each have their own form.
fn patches<'a>(spec: &At<'a>) -> Vec<(At<'a>, At<'a>)> {
    let mut patches = Vec::new();
    for (key, within) in [("podSpecOverrides", None), ("podTemplateOverrides", Some("spec"))] {
        for entry in spec.get(key).items() {
            let patch = within.map_or_else(|| entry.clone(), |key| entry.get(key));
            let targets = entry.get("targetJobs").items();
            patches.extend(targets.iter().map(|target| (target.get("name"), patch.clone())));
        }
    }
    for entry in spec.get("runtimePatches").items() {
        let jobs = entry.get("trainingRuntimeSpec").dig(JOBS).items();
        patches.extend(jobs.iter().map(|job| (job.get("name"), job.dig(POD))));
    }
    patches
}
