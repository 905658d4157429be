//! The flags that `run`, `submit` and `plan` share. Each sets the job file's key of the same name, as text,
//! so that a flag and a file are read by the same code and accept the same forms.

use std::env;

use godwit_events::spec::{JobSpec, SpecError};
use godwit_kubeflow::Reading;
use serde_json::{Map, Value, json};

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Job")]
pub(crate) struct JobFlags {
    /// A name to use in place of the job's id
    #[arg(long)]
    name: Option<String>,
    /// Jobs of one kind share what is learned about their speed [default: from the name]
    #[arg(long)]
    kind: Option<String>,
    /// GPUs in all: 4, 0, 0.25, 2..8 or H100:8 [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    gpus: Option<String>,
    /// The size within an elastic range that the job was tuned for
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    gpus_preferred: Option<String>,
    /// GPUs on each node [default: as few nodes as possible]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    gpus_per_node: Option<String>,
    /// Nodes, with --gpus-per-node and in place of --gpus
    #[arg(long, value_name = "N", allow_negative_numbers = true, conflicts_with = "gpus")]
    nodes: Option<String>,
    /// Alone, the smallest share of a GPU that holds this; with --gpus, the least on each
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    gpu_memory: Option<String>,
    /// Exactly this MIG slice, such as 3g.40gb
    #[arg(long, value_name = "PROFILE")]
    #[arg(conflicts_with_all = ["gpus", "gpu_memory", "gpus_per_node", "nodes"])]
    mig: Option<String>,
    /// How hard it works its share of a GPU: light or heavy [default: as measured]
    #[arg(long, value_name = "HOW")]
    gpu_intensity: Option<String>,
    /// The GPU models allowed, such as h100,a100
    #[arg(long, value_name = "MODEL", value_delimiter = ',')]
    gpu_model: Vec<String>,
    /// Whether to use spot nodes: allow, prefer, never or only [default: allow]
    #[arg(long, value_name = "WHEN")]
    spot: Option<String>,
    /// CPUs to reserve on each node
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    cpus: Option<String>,
    /// Memory to reserve on each node, such as 64Gi
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    memory: Option<String>,
    /// Higher runs first; it may be negative [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<String>,
    /// Runs allowed after the job's own failures [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    retries: Option<String>,
    /// Running time over all attempts, such as 36h
    #[arg(long, value_name = "TIME")]
    time_limit: Option<String>,
    /// Fail an attempt that shows no sign of work for this long, such as 20m
    #[arg(long, value_name = "TIME")]
    stall_timeout: Option<String>,
    /// A shell script to run on each node first. The command gets the variables that it exports
    #[arg(long, value_name = "SCRIPT")]
    setup: Option<String>,
    /// Run in a container of this image
    #[arg(long)]
    image: Option<String>,
    /// Show the container a folder of the node: /data, /data:/mnt or /data:/mnt:ro
    #[arg(long, value_name = "DIR[:TARGET][:ro]")]
    mount: Vec<String>,
    /// The size of the container's /dev/shm [default: --memory, else half of the node's]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    shm: Option<String>,
    /// Set a variable; NAME alone passes on its value here
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Set a variable to the secret of that name on the node, or with VARIABLE=NAME, of another
    #[arg(long, value_name = "NAME", value_parser = secret)]
    secret: Vec<(String, String)>,
    /// Add a label, by which to select the job later
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    label: Vec<(String, String)>,
    /// One task for each index: 0-63, or 0-63%8 to run 8 at a time
    #[arg(long, value_name = "INDEXES")]
    array: Option<String>,
    /// Start once these jobs have succeeded
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    after_ok: Vec<String>,
    /// Start once these jobs have ended in any way
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    after_any: Vec<String>,
    /// Declare that the job saves and resumes, on the default terms
    #[arg(long)]
    checkpoint: bool,
}

impl JobFlags {
    /// The job that `file` describes, with these flags in place of its keys. `--env`, `--secret`
    /// and `--label` add to the file's. An error in a flag's value names the flag as its field.
    pub(crate) fn lay_over(&self, mut file: Value) -> Result<JobSpec, SpecError> {
        let keys = self.keys();
        if let Value::Object(job) = &mut file {
            job.retain(|key, _| !self.supersedes(key));
            if let Some(secrets) = job.get_mut("secrets").filter(|_| !self.secret.is_empty()) {
                spell_out(secrets);
            }
            for (key, value) in &keys {
                merge(job.entry(*key).or_insert(Value::Null), value.clone());
            }
            if self.checkpoint && !job.get("checkpoint").is_some_and(declares_terms) {
                job.insert("checkpoint".into(), true.into());
            }
        }
        JobSpec::from_value(file).map_err(|error| blame_flag(error, &keys))
    }

    /// Likewise for a Kubeflow job, which refuses the flags that would describe its pods.
    pub(crate) fn lay_over_manifest(&self, reading: &Reading) -> Result<JobSpec, SpecError> {
        let mut keys = self.keys();
        keys.extend(self.checkpoint.then(|| ("checkpoint", true.into())));
        let spec = reading.overridden(&keys.iter().cloned().collect());
        spec.map_err(|error| match error.field.as_deref() {
            Some("env") => SpecError { field: Some("--env".into()), ..error },
            Some("secrets") => SpecError { field: Some("--secret".into()), ..error },
            _ => blame_flag(error, &keys),
        })
    }

    /// There are several ways to give a size, and a flag for one replaces the file's others.
    fn supersedes(&self, key: &str) -> bool {
        let has_count = self.gpus.is_some() || self.nodes.is_some();
        match key {
            "gpus" | "nodes" => has_count || self.mig.is_some(),
            "mig" => has_count || self.gpu_memory.is_some() || self.gpus_per_node.is_some(),
            "gpu_memory" | "gpus_per_node" | "gpus_preferred" => self.mig.is_some(),
            _ => false,
        }
    }

    fn keys(&self) -> Vec<(&'static str, Value)> {
        let text = |flag: &Option<String>| flag.clone().map(Value::from);
        let list = |flag: &[String]| (!flag.is_empty()).then(|| flag.into());
        let map = |flag: &[(String, String)]| {
            (!flag.is_empty()).then(|| flag.iter().cloned().collect::<Value>())
        };
        let keys = [
            ("name", text(&self.name)),
            ("kind", text(&self.kind)),
            ("gpus", text(&self.gpus)),
            ("gpus_preferred", text(&self.gpus_preferred)),
            ("gpus_per_node", text(&self.gpus_per_node)),
            ("nodes", text(&self.nodes)),
            ("gpu_memory", text(&self.gpu_memory)),
            ("mig", text(&self.mig)),
            ("gpu_intensity", text(&self.gpu_intensity)),
            ("gpu_model", list(&self.gpu_model)),
            ("placement", self.spot.as_ref().map(|spot| json!({"spot": spot}))),
            ("cpus", text(&self.cpus)),
            ("memory", text(&self.memory)),
            ("priority", text(&self.priority)),
            ("retries", text(&self.retries)),
            ("time_limit", text(&self.time_limit)),
            ("stall_timeout", text(&self.stall_timeout)),
            ("setup", text(&self.setup)),
            ("image", text(&self.image)),
            ("mounts", list(&self.mount)),
            ("shm", text(&self.shm)),
            ("env", map(&self.env)),
            ("secrets", map(&self.secret)),
            ("labels", map(&self.label)),
            ("array", text(&self.array)),
            ("after_ok", list(&self.after_ok)),
            ("after_any", list(&self.after_any)),
        ];
        keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

/// Turns a file's secrets into their mapping form, to which flags can add. Any that are malformed
/// stay as they are, to be refused.
fn spell_out(secrets: &mut Value) {
    if let Ok(spec) = JobSpec::from_value(json!({"run": "true", "secrets": secrets})) {
        *secrets = json!(spec.secrets);
    }
}

/// A mapping, or the name of a preset.
fn declares_terms(checkpoint: &Value) -> bool {
    let spec = JobSpec::from_value(json!({"run": "true", "checkpoint": checkpoint}));
    checkpoint.is_object() || spec.is_ok_and(|spec| spec.checkpoint.is_some())
}

fn merge(held: &mut Value, given: Value) {
    match (held, given) {
        (Value::Object(held), Value::Object(given)) => Map::extend(held, given),
        (held @ Value::Null, given) => *held = given,
        // The file's mapping is malformed, and hiding that would lose what its author meant.
        (_, Value::Object(_)) => {}
        (held, given) => *held = given,
    }
}

fn blame_flag(error: SpecError, keys: &[(&str, Value)]) -> SpecError {
    let flag = error.field.as_deref().and_then(|field| flag_for(field, keys));
    SpecError { field: flag.or(error.field), ..error }
}

/// The flag that set `field`, a path such as `gpus`, `env.LR` or `after_ok[1]`.
fn flag_for(field: &str, keys: &[(&str, Value)]) -> Option<String> {
    let (key, within) = field.split_once(['.', '[']).unwrap_or((field, ""));
    let (_, given) = keys.iter().find(|(set, _)| *set == key)?;
    let flag = match key {
        "labels" | "mounts" | "secrets" => key.trim_end_matches('s').into(),
        _ => key.replace('_', "-"),
    };
    match given {
        _ if key == "placement" => (within == "spot").then(|| "--spot".into()),
        Value::Object(pairs) => pairs.contains_key(within).then(|| format!("--{flag} {within}")),
        _ => Some(format!("--{flag}")),
    }
}

pub(crate) fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn secret(text: &str) -> Result<(String, String), String> {
    key_and_value(text).or_else(|_| Ok((text.into(), text.into())))
}

fn variable(text: &str) -> Result<(String, String), String> {
    key_and_value(text).or_else(|_| match env::var(text) {
        Ok(value) => Ok((text.into(), value)),
        Err(_) => Err("no such variable is set here; write NAME=VALUE".into()),
    })
}
