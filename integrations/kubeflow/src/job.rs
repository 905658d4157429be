//! From an object to a job.

use godwit_events::kubernetes::{KubeSpec, Workload};
use godwit_events::spec::reading::quoted;
use godwit_events::spec::{self, JobSpec};
use godwit_events::units::Span;
use serde_json::{Value, json};

use crate::at::At;
use crate::role::Roles;
use crate::{
    JOB_ANNOTATION, Kind, Result, create, limits, overrides, replicas, seats, shape, supplies,
    train,
};

const USUAL_GRACE_S: u32 = 30;
const LONGEST_GRACE_S: u32 = 24 * 3600;
/// The command is only shown, and a script within it could outgrow a job's spec.
const LONGEST_WORD: usize = 200;
const MOST_WORDS: usize = 64;
/// A pod's name may have 63, and gains the job's id, its role and its index.
const LONGEST_SAFE_NAME: usize = 40;
const LONGEST_NAME: usize = 63;

#[derive(Clone, Debug)]
pub struct Reading {
    /// Its workload holds the manifest, and neither a cluster nor a uid.
    pub spec: JobSpec,
    pub warnings: Vec<String>,
    pub gang: Gang,
}

/// The pods to expect of the operator. A seat is a pod with GPUs, and a companion is one without.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gang {
    /// Those that the operator makes at once, without waiting for any other pod to run.
    pub companions: u32,
    /// Those that are not elastic workers.
    pub fixed_seats: u32,
    /// Those of `fixed_seats` that the operator makes only once other pods have run.
    pub late_seats: u32,
    /// The path of the workers' `replicas`, if Godwit sets it.
    pub workers_path: Option<Vec<String>>,
    /// Voda's `EPOCHS`.
    pub total_steps: Option<u64>,
    /// The path of each pod template's spec, and its `schedulerName`.
    pub scheduler_names: Vec<(String, Option<String>)>,
}

/// `runtime` is a TrainJob's, if it is at hand.
pub fn read(object: &Value, runtime: Option<&Value>) -> Result<Reading> {
    let is_stored = object["metadata"]["uid"].is_string();
    read_at(&At::root(object, None), runtime.map(|it| At::root(it, None)), is_stored)
}

/// An object `is_stored` if an API server holds it, and so has checked it.
pub(crate) fn read_at(object: &At, runtime: Option<At>, is_stored: bool) -> Result<Reading> {
    let kind = kind_of(object)?;
    let runtime = runtime.filter(|_| kind == Kind::Train).map(|it| it.owned_by("the runtime's "));
    let mut warnings = Vec::new();
    if !is_stored {
        shape::check(kind, object, runtime.as_ref(), &mut warnings)?;
    }
    let name = name(&object.get("metadata"), is_stored, &mut warnings)?;
    let spec = object.get("spec");
    let roles = match kind.replicas_key() {
        Some(key) => replicas::read(kind, &spec, &spec.get(key), &mut warnings)?,
        None => train::read(&spec, runtime.as_ref())?,
    };
    for object in [object].into_iter().chain(&runtime) {
        limits::of_object(kind, object, &mut warnings)?;
    }
    let templates = || roles.all.iter().map(|role| &role.template);
    templates().try_for_each(|template| limits::of_template(template, &mut warnings))?;
    let layers = templates().flat_map(|template| template.layers());
    warnings.extend(limits::of_volumes(layers.flat_map(|layer| layer.get("volumes").items())));
    let seating = seats::seat(&roles, &mut warnings)?;
    if seating.workers.is_none() && roles.all.iter().all(|role| role.pods == 0) {
        return Err(spec.refuse("makes no pods; give a role at least one replica"));
    }
    if !is_stored {
        warnings.extend(supplies::warnings(kind, object, runtime.is_some(), &roles));
    }

    let grace = grace(&roles)?;
    let workload = Workload {
        api_version: kind.api_version(),
        kind: kind.kind().into(),
        namespace: object.dig("metadata.namespace").text().map(Into::into),
        name: name.into(),
        gpus_per_pod: seating.seat.gpus,
        grace,
        cluster: None,
        uid: None,
        // The real one comes last, as an object that a cluster holds need not fit in a spec.
        manifest: Some("{}".into()),
    };
    let mut job = seating.keys;
    job["name"] = name.into();
    job["run"] = shown(&roles.command, kind).into();
    job["priority"] = roles.priority.into();
    job["time_limit"] = json!(deadline(kind, &spec)?);
    job["checkpoint"] = seating.is_elastic.then(|| overrides::checkpoint_terms(grace)).into();
    job["kubernetes"] = json!(KubeSpec {
        node_selector: seating.seat.rules.selector,
        node_affinity: seating.seat.rules.affinity,
        tolerations: seating.seat.rules.tolerations,
        workload: Some(workload),
    });
    let job =
        JobSpec::from_value(job).map_err(|error| spec.refuse(format!("as a job, {error}")))?;

    let scheduler = |pod: &At| (pod.field(), pod.get("schedulerName").text().map(Into::into));
    let is_known = kind != Kind::Train || runtime.is_some();
    let gang = Gang {
        workers_path: (seating.workers.as_deref().zip(kind.replicas_key()))
            .map(|(role, key)| ["spec", key, role, "replicas"].map(Into::into).into()),
        total_steps: roles.total_steps,
        scheduler_names: templates().filter(|_| is_known).map(|it| scheduler(&it.spec)).collect(),
        ..seating.gang
    };
    let mut seen = std::collections::HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    let mut reading = Reading { spec: job, warnings, gang };

    let annotation = object.dig("metadata.annotations").get(JOB_ANNOTATION);
    if let Some(text) = annotation.text().filter(|text| !text.trim().is_empty()) {
        let overridden = spec::read_value(text.as_bytes()).and_then(|it| reading.overridden(&it));
        reading.spec = overridden.map_err(|error| annotation.refuse(error))?;
    }
    if let Some(workload) = reading.spec.kubernetes.as_mut().and_then(|it| it.workload.as_mut()) {
        workload.manifest = Some(create::as_written(object.value).to_string());
    }
    Ok(reading)
}

pub(crate) fn kind_of(object: &At) -> Result<Kind> {
    let (version, kind) = (object.get("apiVersion"), object.get("kind"));
    let name = kind.required_text()?;
    if let Some(known) = Kind::of(version.text().unwrap_or_default(), name) {
        return Ok(known);
    }
    let versions: Vec<_> =
        Kind::ALL.into_iter().filter(|it| it.kind() == name).map(Kind::api_version).collect();
    Err(if versions.is_empty() {
        let known = "PyTorchJob, TFJob, MPIJob and TrainJob";
        kind.refuse(format!("{} is not a kind that Godwit runs, which are {known}", quoted(name)))
    } else {
        version.refuse(format!("must be {} for this kind", versions.join(" or ")))
    })
}

fn name<'a>(metadata: &At<'a>, is_stored: bool, warnings: &mut Vec<String>) -> Result<&'a str> {
    let (given, stem) = (metadata.get("name"), metadata.get("generateName"));
    let (name, at) = match (given.text(), stem.text()) {
        (None, Some(start)) => (start.trim_end_matches('-'), stem),
        _ => (given.required_text()?, given),
    };
    if is_stored {
        return Ok(name);
    }
    let is_label = |name: &str| {
        name.len() <= LONGEST_NAME
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
            && name.trim_matches('-') == name
    };
    let rule = format!("takes up to {LONGEST_NAME} lower-case letters, digits and inner dashes");
    if !is_label(name) || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        return Err(at.refuse(format!("{rule}, with a letter first")));
    }
    if !metadata.get("namespace").text().is_none_or(is_label) {
        return Err(metadata.get("namespace").refuse(rule));
    }
    if name.len() > LONGEST_SAFE_NAME {
        let fix = format!("keep it to {LONGEST_SAFE_NAME} characters");
        warnings.push(at.remark(format!("may make its pods' names too long; {fix}")));
    }
    Ok(name)
}

fn grace(roles: &Roles) -> Result<Span> {
    let mut longest = 0;
    for role in &roles.all {
        let given = role.template.last("terminationGracePeriodSeconds");
        let seconds = given.map(|at| at.count(LONGEST_GRACE_S)).transpose()?.flatten();
        longest = longest.max(seconds.unwrap_or(USUAL_GRACE_S));
    }
    Ok(Span::from_secs(longest.into()))
}

fn deadline(kind: Kind, spec: &At) -> Result<Option<Span>> {
    let policy = if kind == Kind::Train { spec.clone() } else { spec.get("runPolicy") };
    let at = policy.get("activeDeadlineSeconds");
    match at.count(u32::MAX)? {
        Some(0) => Err(at.refuse("cannot be 0; leave it out for no limit")),
        seconds => Ok(seconds.map(|seconds| Span::from_secs(seconds.into()))),
    }
}

fn shown(command: &[&str], kind: Kind) -> Vec<String> {
    let words = command.iter().filter(|word| !word.trim().is_empty()).take(MOST_WORDS);
    let words: Vec<_> = words.map(|word| word.chars().take(LONGEST_WORD).collect()).collect();
    if words.is_empty() { vec![kind.kind().into()] } else { words }
}
