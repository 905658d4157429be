//! What a well-typed job must also satisfy: limits, safe text, and fields that agree.

use std::fmt::Display;

use super::selector::is_label_key;
use super::{
    CheckpointSpec, Every, GpuRange, JobSpec, Lease, Resize, Run, RunOn, SpecError, Within, secrets,
};
use crate::ids::JobRef;
use crate::kubernetes::{Operator, Toleration};
use crate::limits::{
    MAX_ARRAY_TASKS, MAX_DEPENDENCIES, MAX_JOB_GPUS, MAX_JOB_NODES, MAX_SPEC_BYTES,
};
use crate::units::text::quoted;
use crate::units::{ByteSize, Cpus, Span};

const MAX_NAME_BYTES: usize = 128;
const MAX_LABEL_VALUE_BYTES: usize = 256;
const MAX_PATH_BYTES: usize = 4096;
const MAX_CHOICES: usize = 64;
const MAX_RETRIES: u32 = 10_000;
const MAX_KEEP: u32 = 1_000;
const MAX_CPUS: Cpus = Cpus(65_536_000);
const MAX_MEMORY: ByteSize = ByteSize(1 << 50);
const MAX_GRACE: Span = Span::from_secs(24 * 3600);
const MAX_SPAN: Span = Span::from_secs(3650 * 24 * 3600);

// A job's total over its nodes cannot overflow.
const _: () = assert!(MAX_MEMORY.0.checked_mul(MAX_JOB_NODES as u64).is_some());

const HOLDS_NUL: &str = "holds a NUL character, which no process can be given; remove it";

type Checked = Result<(), SpecError>;

pub(super) fn check(spec: &JobSpec) -> Checked {
    size(spec)?;
    names(spec)?;
    command(spec)?;
    gpu_count(spec)?;
    gpu_kind(spec)?;
    gpu_part(spec)?;
    live_resizing(spec)?;
    interactive(spec)?;
    variables(spec)?;
    container(spec)?;
    kubernetes(spec)?;
    amounts(spec)?;
    lease(spec)?;
    spec.checkpoint.as_ref().map_or(Ok(()), checkpoint)
}

fn require(holds: bool, field: impl Display, message: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(SpecError::at(field, message)) }
}

fn at_most<T: PartialOrd + Display>(field: &str, value: T, limit: T, of: &str) -> Checked {
    require(value <= limit, field, format_args!("{value}{of} is over the limit of {limit}"))
}

fn size(spec: &JobSpec) -> Checked {
    let stored = serde_json::to_string(spec).map_err(SpecError::whole)?;
    if stored.len() <= MAX_SPEC_BYTES {
        return Ok(());
    }
    let fields: serde_json::Map<_, _> = serde_json::from_str(&stored).map_err(SpecError::whole)?;
    let largest = fields.iter().max_by_key(|(_, value)| value.to_string().len());
    let message = format!(
        "makes the job {} bytes, over the limit of {MAX_SPEC_BYTES}; move long scripts and data \
         into files under workdir",
        stored.len()
    );
    Err(SpecError::at(largest.map_or("", |(field, _)| field), message))
}

/// Text that is shown in tables and logs, where a hidden character could forge a line.
fn printable(field: &str, text: &str, longest: usize) -> Checked {
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    at_most(field, text.len(), longest, " bytes")?;
    let message = format_args!("{} holds a control character; remove it", quoted(text));
    require(!text.contains(is_hidden), field, message)
}

fn filled(field: &str, text: &str, longest: usize) -> Checked {
    require(!text.trim().is_empty(), field, "is empty; write a value or leave it out")?;
    printable(field, text, longest)?;
    require(text.trim() == text, field, "starts or ends with a space; remove it")
}

fn names(spec: &JobSpec) -> Checked {
    if let Some(name) = &spec.name {
        filled("name", name, MAX_NAME_BYTES)?;
        let is_name = matches!(name.parse(), Ok(JobRef::Name(_)));
        let message = format_args!("{} looks like a job id; add a letter", quoted(name));
        require(is_name, "name", message)?;
    }
    spec.kind.iter().try_for_each(|kind| filled("kind", kind, MAX_NAME_BYTES))?;
    for (key, value) in &spec.labels {
        let field = format!("labels.{key}");
        filled(&field, key, MAX_NAME_BYTES)?;
        require(is_label_key(key), &field, "a key cannot hold a space, comma, = or !; rename it")?;
        printable(&field, value, MAX_LABEL_VALUE_BYTES)?;
    }
    for (field, jobs) in [("after_ok", &spec.after_ok), ("after_any", &spec.after_any)] {
        jobs.iter().try_for_each(|job| filled(field, &job.to_string(), MAX_NAME_BYTES))?;
    }
    for (field, choices) in
        [("gpu_model", &spec.gpu_model), ("placement.regions", &spec.placement.regions)]
    {
        at_most(field, choices.len(), MAX_CHOICES, " choices")?;
        choices.iter().try_for_each(|choice| filled(field, choice, MAX_NAME_BYTES))?;
    }
    Ok(())
}

fn command(spec: &JobSpec) -> Checked {
    let words = match &spec.run {
        Run::Shell(script) => std::slice::from_ref(script),
        Run::Args(args) => args,
    };
    let has_program = words.first().is_some_and(|first| !first.trim().is_empty());
    require(has_program, "run", "is empty; write the command to run")?;
    require(!words.iter().any(|word| word.contains('\0')), "run", HOLDS_NUL)?;
    require(!spec.setup.as_ref().is_some_and(|script| script.contains('\0')), "setup", HOLDS_NUL)?;

    spec.workdir.iter().try_for_each(|workdir| filled("workdir", workdir, MAX_PATH_BYTES))
}

fn variables(spec: &JobSpec) -> Checked {
    for (name, value) in &spec.env {
        let field = format!("env.{name}");
        variable_name(&field, name)?;
        require(!value.contains('\0'), &field, HOLDS_NUL)?;
    }
    at_most("secrets", spec.secrets.len(), MAX_CHOICES, " secrets")?;
    for (name, secret) in &spec.secrets {
        let field = format!("secrets.{name}");
        variable_name(&field, name)?;
        require(!spec.env.contains_key(name), &field, "is also set under env; remove one")?;
        // The text is not repeated, in case it is the secret itself.
        let message = "takes a secret's name, not its value; use up to 128 letters, digits, \
                       '.', '-' or '_', and no dot first";
        require(secrets::is_name(secret), &field, message)?;
    }
    Ok(())
}

fn container(spec: &JobSpec) -> Checked {
    for (field, is_given) in [("mounts", !spec.mounts.is_empty()), ("shm", spec.shm.is_some())] {
        let message =
            "needs image, as a job without one uses the node's own; add it or remove this";
        require(!is_given || spec.image.is_some(), field, message)?;
    }
    at_most("mounts", spec.mounts.len(), MAX_CHOICES, " mounts")?;
    for (earlier, mount) in spec.mounts.iter().enumerate() {
        printable("mounts", &mount.to_string(), 3 * MAX_PATH_BYTES)?;
        let is_new = spec.mounts[..earlier].iter().all(|other| other.target != mount.target);
        let message = format_args!("two are at {}; move or remove one", quoted(&mount.target));
        require(is_new, "mounts", message)?;
    }
    let Some(shm) = spec.shm else { return Ok(()) };
    require(shm >= ByteSize(1 << 20), "shm", "must be at least 1Mi; write an amount such as 8Gi")?;
    at_most("shm", shm, MAX_MEMORY, "")
}

fn kubernetes(spec: &JobSpec) -> Checked {
    let Some(section) = &spec.kubernetes else { return Ok(()) };
    let labels = section.node_selector.iter().flat_map(|(key, value)| [key, value]);
    let required = section.node_affinity.iter().flatten();
    let mut words = labels.chain(required.flat_map(|it| it.values.iter().chain([&it.key])));
    words.try_for_each(|word| printable("kubernetes", word, MAX_PATH_BYTES))?;
    let is_plain =
        |it: &Toleration| matches!(it.operator, None | Some(Operator::Equal | Operator::Exists));
    let message = "take only the operators Equal and Exists";
    require(section.tolerations.iter().all(is_plain), "kubernetes.tolerations", message)?;
    let Some(workload) = &section.workload else {
        return match spec.bar_to_pods() {
            Some((field, why)) => Err(SpecError::at(field, format!("{why}, or remove kubernetes"))),
            None => Ok(()),
        };
    };
    let message = "is set by Godwit; submit the Kubeflow manifest itself";
    let is_found = workload.uid.is_some() && workload.cluster.is_some();
    require(is_found != workload.manifest.is_some(), "kubernetes.workload", message)?;
    let mut names = [&workload.kind, &workload.name].into_iter().chain(&workload.namespace);
    names.try_for_each(|name| filled("kubernetes.workload", name, MAX_LABEL_VALUE_BYTES))?;
    at_most("kubernetes.workload.grace", workload.grace, MAX_GRACE, "")?;
    let unfit = [
        ("gpus_per_node", spec.gpus_per_node.is_some()),
        ("run_on", spec.run_on != RunOn::All),
        ("array", spec.array.is_some()),
        ("on_disconnect", spec.lease().is_some()),
    ];
    let message = "has no meaning for a Kubeflow job; remove it";
    unfit.into_iter().try_for_each(|(field, is_given)| require(!is_given, field, message))
}

fn variable_name(field: &str, name: &str) -> Checked {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let message = "is not a variable's name; use letters, digits and _, and no digit first";
    require(is_name, field, message)?;
    let message = "names that start with GODWIT_ are set by Godwit; choose another";
    require(!name.starts_with("GODWIT_"), field, message)?;
    let message = "is set by Godwit to the GPUs that the job is given; ask for them with gpus";
    require(!is_reserved_variable(name), field, message)
}

/// Whether only Godwit may set it for a job.
pub fn is_reserved_variable(name: &str) -> bool {
    name == "CUDA_VISIBLE_DEVICES" || name.starts_with("CUDA_MPS_") || name.starts_with("GODWIT_")
}

fn lease(spec: &JobSpec) -> Checked {
    let Some(lease) = spec.lease else { return Ok(()) };
    let message = "is only for a job that stops when it is cut off; add on_disconnect: stop";
    require(spec.lease().is_some(), "lease", message)?;
    let message = format_args!("{lease} is too short to renew; write at least {}", Lease::SHORTEST);
    require(lease >= Lease::SHORTEST, "lease", message)?;
    at_most("lease", lease, Lease::LONGEST, "")
}

fn gpu_count(spec: &JobSpec) -> Checked {
    const BACKWARDS: &str = "runs backwards; put the smaller number first";
    let message = "must be at least 1; for a job with no GPU, write gpus: 0 alone";
    require(spec.gpus_per_node != Some(0), "gpus_per_node", message)?;
    let GpuRange { min, max, step } = spec.gpu_range();
    at_most("gpus_per_node", step, MAX_JOB_GPUS, "")?;
    let fits_step = |field: &str, count: u32| {
        let message = format_args!("{count} is not a multiple of gpus_per_node, which is {step}");
        require(count.is_multiple_of(step), field, message)
    };

    if let Some(nodes) = spec.nodes {
        let message = "cannot be given with gpus; write gpus in all, or nodes and gpus_per_node";
        require(spec.gpus.is_none(), "nodes", message)?;
        require(spec.gpus_per_node.is_some(), "nodes", "needs gpus_per_node as well; add it")?;
        require(nodes.min <= nodes.max, "nodes", BACKWARDS)?;
        require(nodes.min > 0, "nodes", "must be at least 1")?;
        at_most("nodes", nodes.max, MAX_JOB_NODES, " nodes")?;
        at_most("nodes", max, MAX_JOB_GPUS, " GPUs")?;
    }
    if let Some(gpus) = &spec.gpus {
        require(gpus.min <= gpus.max, "gpus", BACKWARDS)?;
        require(min > 0 || max == 0, "gpus", "a range cannot start at 0; start it at 1")?;
        at_most("gpus", max, MAX_JOB_GPUS, " GPUs")?;
        fits_step("gpus", min)?;
        fits_step("gpus", max)?;
    }
    if spec.gpus_per_node.is_some() {
        require(max > 0, "gpus_per_node", "has no meaning with gpus: 0; remove one of them")?;
        at_most("gpus", max / step, MAX_JOB_NODES, " nodes")?;
        let message = format_args!(
            "node cannot hold a job of up to {} nodes; write rack, or ask for one node",
            max / step
        );
        let one_node = spec.placement.within == Some(Within::Node);
        require(!one_node || max == step, "placement.within", message)?;
    }
    if let Some(preferred) = spec.gpus_preferred {
        let message = format_args!("{preferred} is outside the job's range of {min}..{max} GPUs");
        require((min..=max).contains(&preferred), "gpus_preferred", message)?;
        fits_step("gpus_preferred", preferred)?;
    }
    Ok(())
}

fn gpu_kind(spec: &JobSpec) -> Checked {
    const NO_GPU: &str = "has no meaning for a job with 0 GPUs; remove it or ask for a GPU";
    let has_gpus = spec.gpu_range().max > 0;
    if let Some(model) = spec.gpus.as_ref().and_then(|gpus| gpus.model.as_ref()) {
        filled("gpus", model, MAX_NAME_BYTES)?;
        let message = "takes one model, then a count; list several under gpu_model";
        require(!model.contains(','), "gpus", message)?;
        require(has_gpus, "gpus", format_args!("a model {NO_GPU}"))?;
        let message = format_args!("leaves out {model}, which gpus asks for; name models once");
        require(spec.gpu_model.is_empty() || spec.gpu_model.contains(model), "gpu_model", message)?;
    }
    require(has_gpus || spec.gpu_model.is_empty(), "gpu_model", NO_GPU)?;
    if let Some(memory) = spec.gpu_memory {
        require(has_gpus, "gpu_memory", NO_GPU)?;
        require(memory > ByteSize(0), "gpu_memory", "cannot be 0; write an amount such as 10Gi")?;
        at_most("gpu_memory", memory, MAX_MEMORY, "")?;
    }
    Ok(())
}

fn gpu_part(spec: &JobSpec) -> Checked {
    if spec.mig.is_some() {
        let counts = [
            ("gpus", spec.gpus.is_some()),
            ("gpu_memory", spec.gpu_memory.is_some()),
            ("gpus_per_node", spec.gpus_per_node.is_some()),
        ];
        for (field, is_given) in counts {
            require(
                !is_given,
                field,
                "cannot be given with mig, which names one slice; remove one",
            )?;
        }
    }
    let message = "cannot be given with a fraction, as a gang needs whole GPUs; remove one";
    require(spec.gpu_part().is_none() || spec.gpus_per_node.is_none(), "gpus_per_node", message)
}

fn live_resizing(spec: &JobSpec) -> Checked {
    if spec.resize == Resize::Restart {
        return Ok(());
    }
    let message = "live needs run_on: first, since one launcher must start the new nodes' workers";
    require(spec.run_on == RunOn::First, "resize", message)?;
    let message = "live adds and removes whole nodes; write nodes: 1..4 and gpus_per_node";
    require(spec.gpus_per_node.is_some(), "resize", message)
}

fn interactive(spec: &JobSpec) -> Checked {
    let message = "needs run_on: first, since a client starts one command; add it";
    require(!spec.interactive || spec.run_on == RunOn::First, "interactive", message)?;
    let message = "cannot be given with array, since a client attends one job; remove one";
    require(!spec.interactive || spec.array.is_none(), "interactive", message)
}

fn amounts(spec: &JobSpec) -> Checked {
    at_most("cpus", spec.cpus, MAX_CPUS, "")?;
    at_most("memory", spec.memory, MAX_MEMORY, "")?;
    at_most("retries", spec.retries, MAX_RETRIES, "")?;
    if let Some(limit) = spec.time_limit {
        require(limit > Span::ZERO, "time_limit", "cannot be 0; leave it out for no limit")?;
        at_most("time_limit", limit, MAX_SPAN, "")?;
    }
    if let Some(timeout) = spec.stall_timeout {
        require(
            timeout >= Span::from_secs(1),
            "stall_timeout",
            "must be at least 1s; leave it out for none",
        )?;
        at_most("stall_timeout", timeout, MAX_SPAN, "")?;
    }
    if let Some(array) = &spec.array {
        at_most("array", array.len(), MAX_ARRAY_TASKS, " tasks")?;
    }
    let (ok, any) = (spec.after_ok.len(), spec.after_any.len());
    let field = if ok >= any { "after_ok" } else { "after_any" };
    at_most(field, ok + any, MAX_DEPENDENCIES, " dependencies")
}

fn checkpoint(spec: &CheckpointSpec) -> Checked {
    filled("checkpoint.complete", &spec.complete, MAX_PATH_BYTES)?;
    let is_inside = spec.complete.split('/').all(|part| !matches!(part, "" | "." | ".."));
    let message = "must name a file inside the entry; write a path such as DONE or state/DONE";
    require(is_inside, "checkpoint.complete", message)?;
    if let Some(path) = &spec.path {
        filled("checkpoint.path", path, MAX_PATH_BYTES)?;
        let is_absolute = path.starts_with('/') && !path.split('/').any(|part| part == "..");
        let message = "must be absolute and hold no ..; write a path such as /shared/checkpoints";
        require(is_absolute, "checkpoint.path", message)?;
    }
    require(spec.keep > 0, "checkpoint.keep", "must be at least 1, or the job could not resume")?;
    at_most("checkpoint.keep", spec.keep, MAX_KEEP, "")?;
    if let Every::Interval(interval) = spec.every {
        let message = "cannot be 0; write never, auto or a length of time";
        require(interval > Span::ZERO, "checkpoint.every", message)?;
        at_most("checkpoint.every", interval, MAX_SPAN, "")?;
    }
    at_most("checkpoint.grace", spec.grace, MAX_GRACE, "")
}
