//! The keys of a job file: their spellings, and what to say about one that does not belong.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde_json::{Map, Value};

use super::error::child_path;
use super::{CheckpointSpec, JOB_FILE, JobSpec, Placement, SpecError};
use crate::kubernetes::KubeSpec;

pub(crate) const GIVEN_TWICE: &str = "is given twice; remove one";

/// The least [`likeness`] of a key that is worth suggesting.
const ALIKE: f64 = 0.6;

/// The keys of each mapping that has fixed ones, taken from the types so that they cannot drift.
static SECTIONS: LazyLock<[(&str, Vec<String>); 4]> = LazyLock::new(|| {
    [
        ("", keys_of::<JobSpec>()),
        ("placement", keys_of::<Placement>()),
        ("kubernetes", keys_of::<KubeSpec>()),
        ("checkpoint", keys_of::<CheckpointSpec>()),
    ]
});

/// What other schedulers call our fields, where spelling alone would not find them.
const OTHER_NAMES: [(&str, &[&str]); 18] = [
    ("run", &["command", "cmd", "script", "args", "entrypoint", "exec"]),
    ("name", &["job_name"]),
    ("gpus", &["gres", "accelerators", "num_gpus", "gpu_count", "resources"]),
    ("gpu_model", &["gpu_type"]),
    ("nodes", &["num_nodes", "nnodes", "replicas"]),
    ("cpus", &["cores", "cpus_per_task"]),
    ("memory", &["mem", "ram"]),
    ("env", &["environment", "env_vars"]),
    ("workdir", &["cwd", "chdir", "working_dir", "working_directory"]),
    ("setup", &["before_script", "prologue", "init"]),
    ("image", &["container", "container_image", "docker", "docker_image", "image_id"]),
    ("mounts", &["volumes", "binds", "container_mounts", "file_mounts"]),
    ("shm", &["shm_size", "shared_memory"]),
    ("retries", &["retry", "max_retries", "backoff_limit"]),
    ("time_limit", &["time", "timeout", "walltime"]),
    ("after_ok", &["after", "depends_on", "dependency", "dependencies", "needs"]),
    ("labels", &["tags"]),
    ("checkpoint.every", &["interval"]),
];

fn keys_of<T: JsonSchema>() -> Vec<String> {
    let schema = schemars::schema_for!(T);
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flat_map(Map::keys).cloned().collect()
}

fn section_keys(path: &str) -> Option<&'static [String]> {
    SECTIONS.iter().find(|(section, _)| *section == path).map(|(_, keys)| keys.as_slice())
}

/// A key's letters alone, so that `time-limit`, `timeLimit` and `TIME_LIMIT` compare equal.
fn letters(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase())
}

pub fn same_key(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

fn likeness(typed: &str, known: &str) -> f64 {
    const LONGEST_COMPARED: usize = 40;
    let typed: String = letters(typed).take(LONGEST_COMPARED).collect();
    strsim::normalized_damerau_levenshtein(&typed, &letters(known).collect::<String>())
}

/// The known key that `typed` may be a slip for.
pub fn nearest(typed: &str, known: &[&'static str]) -> Option<&'static str> {
    let scored = known.iter().map(|known| (likeness(typed, known), *known));
    let nearest = scored.max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.filter(|(likeness, _)| *likeness >= ALIKE).map(|(_, known)| known)
}

/// The standard spelling of `key` in the mapping at `path`. Users' own keys are left as they are.
pub(super) fn standard(path: &str, key: String) -> String {
    let known = section_keys(path).unwrap_or_default();
    known.iter().find(|known| same_key(known, &key)).cloned().unwrap_or(key)
}

/// Spells every key the standard way, drops the null ones and refuses the unknown.
pub(super) fn check(job: Value) -> Result<Value, SpecError> {
    let Value::Object(job) = job else { return Err(SpecError::whole(JOB_FILE.not_a_mapping)) };
    if job.keys().any(|key| same_key(key, "tenants")) {
        let message = "this is a tenant file, not a job; use godwit tenant apply";
        return Err(SpecError::at("tenants", message));
    }
    let job = check_section("", job)?;
    if !job.contains_key("run") {
        return Err(SpecError::at("run", "is required; write the command, as in run: python x.py"));
    }
    Ok(Value::Object(job))
}

fn check_section(path: &str, given: Map<String, Value>) -> Result<Map<String, Value>, SpecError> {
    let known = section_keys(path).unwrap_or_default();
    let mut checked = Map::new();
    for (key, value) in given {
        let key = standard(path, key);
        let field = child_path(path, &key);
        if !known.contains(&key) {
            return Err(SpecError::at(field, format!("unknown key; {}", advice(path, &key))));
        }
        if let Some(why) = wrong_shape(&field, &value) {
            return Err(SpecError::at(field, why));
        }
        let value = match value {
            Value::Object(inner) if section_keys(&field).is_some() => {
                Value::Object(check_section(&field, inner)?)
            }
            other => other,
        };
        if checked.insert(key, value).is_some() {
            return Err(SpecError::at(field, GIVEN_TWICE));
        }
    }
    checked.retain(|_, value| !value.is_null());
    Ok(checked)
}

/// serde would read a list as a section's fields in order, and words these faults for programmers.
fn wrong_shape(field: &str, value: &Value) -> Option<&'static str> {
    let not_a_mapping = !value.is_object() && !value.is_null();
    match field {
        "env" | "labels" | "kubernetes.node_selector" if not_a_mapping => {
            Some("takes a mapping; write {NAME: value}")
        }
        "placement" if not_a_mapping => Some("takes a mapping; write one such as {spot: never}"),
        "kubernetes" if not_a_mapping => {
            Some("takes a mapping; write one such as {node_selector: {disk: ssd}}")
        }
        "checkpoint" if value.is_array() => Some("takes a mapping, not a list; remove the dashes"),
        "run" if value.is_object() => Some(
            "takes a script or a list, not a mapping; quote a script that starts with { or \
             holds \": \"",
        ),
        "setup" if value.is_array() || value.is_object() => {
            Some("takes one script; write setup: | and a command on each line below it")
        }
        "mounts"
            if value.is_object()
                || value.as_array().is_some_and(|all| all.iter().any(Value::is_object)) =>
        {
            Some("takes a list of SOURCE:TARGET, with no space after the colon; write [/data:/mnt]")
        }
        "gpu_model" | "placement.regions" | "after_ok" | "after_any" if value.is_object() => {
            Some("takes one value or a list, not a mapping; write [a, b]")
        }
        _ => None,
    }
}

/// Suggests the nearest key of any section, since a key is as often misplaced as misspelt.
fn advice(path: &str, key: &str) -> String {
    let other_name = OTHER_NAMES.iter().find(|(_, names)| names.iter().any(|n| same_key(n, key)));
    if let Some((field, _)) = other_name {
        return format!("did you mean {}?", describe(path, field));
    }
    let candidates = SECTIONS.iter().flat_map(|(section, keys)| {
        keys.iter()
            .map(|known| (likeness(key, known), *section == path, child_path(section, known)))
    });
    let nearest = candidates.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    match nearest.filter(|(likeness, ..)| *likeness >= ALIKE) {
        Some((.., field)) => format!("did you mean {}?", describe(path, &field)),
        None => format!("the keys here are {}", section_keys(path).unwrap_or_default().join(", ")),
    }
}

/// How to name `field` to someone who is writing the section at `path`.
fn describe(path: &str, field: &str) -> String {
    match field.split_once('.').unwrap_or(("", field)) {
        (section, key) if section == path => key.to_owned(),
        ("", key) => format!("{key}, at the top level"),
        (section, key) => format!("{key}, under {section}"),
    }
}
