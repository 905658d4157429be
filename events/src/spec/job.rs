//! The fields of a job. Their comments are also the descriptions in the schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::forms::{self, SingleOr, is_default};
use super::keyword::{keyword_schema, keywords};
use super::{
    ArraySpec, CheckpointSpec, CountRange, GpuRange, Gpus, Image, Intensity, Lease, MigName, Mount,
    Placement, checkpoint, gpus, secrets,
};
use crate::ids::JobRef;
use crate::kubernetes::{KubeSpec, Workload};
use crate::units::text::{Text, inline_schema};
use crate::units::{ByteSize, Cpus, Span};

/// What to run, and what it needs.
///
/// It serializes as a job file with its defaults left out. Deserializing is for stored specs and
/// checks little; users' input goes through [`JobSpec::parse`] or [`JobSpec::from_value`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "Godwit job", description = "A job file. Only run is required.")]
#[schemars(deny_unknown_fields)]
pub struct JobSpec {
    /// A name to use in place of the job's id. It cannot look like an id, such as 12 or 12_3.
    #[serde(
        default,
        deserialize_with = "forms::optional_text",
        skip_serializing_if = "is_default"
    )]
    pub name: Option<String>,
    /// A tenant's jobs of one kind share what is learned about them. Default: from the name.
    #[serde(
        default,
        deserialize_with = "forms::optional_text",
        skip_serializing_if = "is_default"
    )]
    pub kind: Option<String>,
    /// A shell script, or a list of arguments that no shell reads.
    pub run: Run,
    /// Run the command on all of the job's nodes, or only on the first. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_on: RunOn,
    /// A shell script that runs on each node before the command, which gets what it exports.
    #[serde(
        default,
        deserialize_with = "forms::optional_text",
        skip_serializing_if = "is_default"
    )]
    pub setup: Option<String>,
    /// The command is started by, and ends with, a client such as `godwit run -i`. Default: false.
    #[serde(default, deserialize_with = "forms::flag", skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// GPUs in all: 4, 2..8 (elastic), 0.25, 0 or H100:8. Default: 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Option<Gpus>,
    /// The size within an elastic range that the job was tuned for.
    #[serde(default, deserialize_with = "forms::optional_integer")]
    #[serde(skip_serializing_if = "is_default")]
    pub gpus_preferred: Option<u32>,
    /// GPUs on each node, and so the elastic step. Default: as few nodes as possible.
    #[serde(default, deserialize_with = "forms::optional_integer")]
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub gpus_per_node: Option<u32>,
    /// A number or range of nodes, with gpus_per_node and in place of gpus.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Option<CountRange>,
    /// How an elastic job changes size: restart, or live for elastic Horovod. Default: restart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resize: Resize,
    /// With gpus, the least memory on each, such as 40Gi. Alone, the smallest share that holds it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_memory: Option<ByteSize>,
    /// Exactly this MIG slice, such as 3g.40gb, in place of gpus.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mig: Option<MigName>,
    /// How hard it works a shared GPU. Heavy jobs are kept apart. Default: as measured.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_intensity: Option<Intensity>,
    /// The GPU models allowed, such as h100 or a100-80gb. Default: any.
    #[serde(default, deserialize_with = "gpus::models", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "forms::one_or_many_schema::<Text>")]
    pub gpu_model: Vec<String>,
    /// CPUs reserved on each node, and the limit: 8, 0.5 or 500m. Default: none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpus: Cpus,
    /// Memory reserved on each node, and the limit, such as 64Gi. Default: none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: ByteSize,
    /// Environment variables. Numbers and booleans keep the text they were written with.
    #[serde(default, deserialize_with = "forms::text_map", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<BTreeMap<String, Text>>")]
    pub env: BTreeMap<String, String>,
    /// Variables set from the tenant's secrets on the node: [HF_TOKEN] or {VARIABLE: secret-name}.
    #[serde(default, deserialize_with = "secrets::references", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "secrets::schema")]
    pub secrets: BTreeMap<String, String>,
    /// A directory shipped at submission, in which the command starts.
    #[serde(
        default,
        deserialize_with = "forms::optional_text",
        skip_serializing_if = "is_default"
    )]
    pub workdir: Option<String>,
    /// Run in a container of this image, such as pytorch/pytorch:latest. Default: on the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<Image>,
    /// The node's folders that the container sees: /data, /data:/mnt or /data:/mnt:ro.
    #[serde(default, deserialize_with = "forms::one_or_many", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "forms::one_or_many_schema::<Mount>")]
    pub mounts: Vec<Mount>,
    /// The size of the container's /dev/shm. Default: the job's memory, else half of the node's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shm: Option<ByteSize>,
    /// Higher runs first. Default: 0.
    #[serde(default, deserialize_with = "forms::integer", skip_serializing_if = "is_default")]
    pub priority: i32,
    /// How many times to run again after the job's own failure. Default: 0.
    #[serde(default, deserialize_with = "forms::integer", skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Running time over all attempts, such as 36h. Default: no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_limit: Option<Span>,
    /// Fail an attempt that shows no sign of work for this long, such as 20m. Default: never.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stall_timeout: Option<Span>,
    /// Where the job may run.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<Placement>")]
    pub placement: Placement,
    /// What it asks of a Kubernetes node. With this it runs only on those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes: Option<Box<KubeSpec>>,
    /// Declares that the job saves and resumes. Write true or {} for the default terms.
    #[serde(default, deserialize_with = "checkpoint::section", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "checkpoint::section_schema")]
    pub checkpoint: Option<CheckpointSpec>,
    /// What a node that is cut off from the coordinators does with the job. Default: keep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_disconnect: OnDisconnect,
    /// With on_disconnect: stop, how long the job may run without word from a leader. Default: 30s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Option<Span>,
    /// Keys and values by which to select jobs.
    #[serde(default, deserialize_with = "forms::text_map", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<BTreeMap<String, Text>>")]
    pub labels: BTreeMap<String, String>,
    /// One task for each index: 0-63, 1,3,5-9 or 0-100:10. Add %8 to run 8 at a time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: Option<ArraySpec>,
    /// Jobs, by id or name, that must succeed before this one starts.
    #[serde(default, deserialize_with = "forms::one_or_many", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "forms::one_or_many_schema::<JobRef>")]
    pub after_ok: Vec<JobRef>,
    /// Jobs, by id or name, that must end in any way before this one starts.
    #[serde(default, deserialize_with = "forms::one_or_many", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "forms::one_or_many_schema::<JobRef>")]
    pub after_any: Vec<JobRef>,
}

impl JobSpec {
    /// A job with every default.
    pub fn new(run: Run) -> Self {
        Self {
            name: None,
            kind: None,
            run,
            run_on: RunOn::default(),
            setup: None,
            interactive: false,
            resize: Resize::default(),
            stall_timeout: None,
            gpus: None,
            gpus_preferred: None,
            gpus_per_node: None,
            nodes: None,
            gpu_memory: None,
            mig: None,
            gpu_intensity: None,
            gpu_model: Vec::new(),
            cpus: Cpus::default(),
            memory: ByteSize::default(),
            env: BTreeMap::new(),
            secrets: BTreeMap::new(),
            workdir: None,
            image: None,
            mounts: Vec::new(),
            shm: None,
            priority: 0,
            retries: 0,
            time_limit: None,
            placement: Placement::default(),
            kubernetes: None,
            checkpoint: None,
            on_disconnect: OnDisconnect::default(),
            lease: None,
            labels: BTreeMap::new(),
            array: None,
            after_ok: Vec::new(),
            after_any: Vec::new(),
        }
    }

    /// Set if its attempts must never overlap.
    pub fn lease(&self) -> Option<Lease> {
        (self.on_disconnect == OnDisconnect::Stop).then(|| self.lease.map_or(Lease::USUAL, Lease))
    }

    /// Set for a Kubeflow job.
    pub fn workload(&self) -> Option<&Workload> {
        self.kubernetes.as_ref()?.workload.as_ref()
    }

    /// The field that keeps one of Godwit's own jobs from running as pods, and what to do about it.
    pub fn bar_to_pods(&self) -> Option<(&'static str, &'static str)> {
        let in_place = self.checkpoint.as_ref().is_some_and(|terms| terms.path.is_some());
        if self.image.is_none() {
            Some(("image", "is needed for a job to run as pods; add it"))
        } else if self.run_on == RunOn::First {
            Some((
                "run_on",
                "first needs agents, through which the launcher reaches its peers; remove it",
            ))
        } else if in_place {
            Some((
                "checkpoint.path",
                "is not for pods, whose checkpoints go to the store; remove it",
            ))
        } else {
            None
        }
    }

    /// The job's GPUs in all, whichever fields gave them.
    pub fn gpu_range(&self) -> GpuRange {
        let per_pod = self.workload().map(|workload| workload.gpus_per_pod);
        let step = self.gpus_per_node.or(per_pod).unwrap_or(1).max(1);
        let (min, max) = match (&self.gpus, self.nodes) {
            (Some(gpus), _) => (gpus.min, gpus.max),
            (None, Some(nodes)) => (nodes.min.saturating_mul(step), nodes.max.saturating_mul(step)),
            (None, None) => (step, step),
        };
        GpuRange { min, max: max.max(min), step }
    }

    /// The models that the job accepts; empty means any.
    pub fn gpu_models(&self) -> Vec<String> {
        let counted = self.gpus.as_ref().and_then(|gpus| gpus.model.as_ref());
        let counted = counted.filter(|model| !self.gpu_model.contains(model));
        self.gpu_model.iter().chain(counted).cloned().collect()
    }

    /// The job's name, else a short one from its command. Neither holds a control character.
    pub fn display_name(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| self.run.short_name())
    }
}

/// A job's command.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Run {
    Shell(String),
    /// A program and its arguments.
    Args(Vec<String>),
}

impl Run {
    /// The script that the command runs if it names one, since `python` tells nobody which job
    /// this is, else the program.
    fn short_name(&self) -> &str {
        const LONGEST: usize = 32;
        let words: Vec<&str> = match self {
            Self::Args(args) => args.iter().map(String::as_str).collect(),
            Self::Shell(script) => (script.lines())
                .filter(|line| !line.trim_start().starts_with('#'))
                .flat_map(str::split_whitespace)
                .collect(),
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
        let mut names = (words.into_iter())
            .filter(|word| !word.contains('=') && !word.contains(char::is_whitespace))
            .filter_map(|word| word.trim_matches(['"', '\'', ';']).rsplit('/').next())
            .filter(|name| !name.is_empty() && name.chars().all(is_plain));
        let script = names.clone().find(|name| name.ends_with(".py") || name.ends_with(".sh"));
        let name = script.or_else(|| names.next()).unwrap_or("job");
        &name[..name.len().min(LONGEST)]
    }
}

impl<'de> Deserialize<'de> for Run {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(match SingleOr::<Vec<Text>>::deserialize(input)? {
            SingleOr::Single(script) => Self::Shell(script),
            SingleOr::Collection(args) => Self::Args(args.into_iter().map(|arg| arg.0).collect()),
        })
    }
}

inline_schema!(Run, {
    "type": ["string", "boolean", "array"],
    "minLength": 1,
    "minItems": 1,
    "items": {"type": ["string", "number", "boolean"]},
});

keywords! {
    /// Which of a job's nodes run its command.
    #[derive(Default)]
    RunOn {
        #[default]
        All = "all",
        /// For launchers that start the other nodes' workers themselves.
        First = "first",
    }
}
keyword_schema!(RunOn);

keywords! {
    /// How an elastic job changes size.
    #[derive(Default)]
    Resize {
        /// It saves, stops, and starts again as a new attempt.
        #[default]
        Restart = "restart",
        /// Nodes join and leave while it runs.
        Live = "live",
    }
}
keyword_schema!(Resize);

keywords! {
    /// What a node does with the job while it cannot reach the coordinators.
    #[derive(Default)]
    OnDisconnect {
        #[default]
        Keep = "keep",
        Stop = "stop",
    }
}
keyword_schema!(OnDisconnect);
