//! The kinds that list their own roles: PyTorchJob, TFJob and MPIJob.

use godwit_events::limits::MAX_JOB_GPUS;

use crate::at::At;
use crate::role::{self, Role, Roles, Sizes, Template};
use crate::{Kind, Result, horovod, needs, voda};

const WORKER: &str = "Worker";

/// The roles that a kind may have, from the one that leads.
fn names(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::PyTorch => &["Master", WORKER],
        Kind::Tf => &["Chief", "Master", WORKER, "PS", "Evaluator"],
        _ => &["Launcher", WORKER],
    }
}

/// The container that the operator gives its variables and its port.
fn main_container(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::PyTorch => Some("pytorch"),
        Kind::Tf => Some("tensorflow"),
        _ => None,
    }
}

pub(crate) fn read<'a>(
    kind: Kind,
    spec: &At<'a>,
    listed: &At<'a>,
    warnings: &mut Vec<String>,
) -> Result<Roles<'a>> {
    let mut found = Vec::new();
    for (name, at) in listed.entries() {
        // Only the MPI operators mind letter case.
        let is_named =
            |own: &&str| *own == name || !kind.is_mpi() && own.eq_ignore_ascii_case(name);
        let Some(rank) = names(kind).iter().position(is_named) else {
            let known = names(kind).join(", ");
            return Err(at.refuse(format!("is no role of {}s; write one of {known}", kind.kind())));
        };
        if found.iter().any(|(held, _)| *held == rank) {
            return Err(at.refuse("is given twice; remove one"));
        }
        found.push((rank, role(kind, name, &at, spec)?));
    }
    found.sort_by_key(|(rank, _)| *rank);
    let all: Vec<Role> = found.into_iter().map(|(_, role)| role).collect();
    let leaders: Vec<_> = all.iter().filter(|role| leads(role.name)).collect();
    if let [_, second, ..] = leaders[..] {
        return Err(listed.get(second.name).refuse("cannot be given with Chief; remove one"));
    }
    if kind.is_mpi() && leaders.is_empty() {
        return Err(listed.get("Launcher").refuse("is required; add it, to run mpirun"));
    }
    let Some(first) = all.first() else {
        return Err(listed.refuse("is required; add it, with a Worker and its template"));
    };
    let containers = first.template.spec.get("containers").items();
    let is_main = |it: &&At| main_container(kind).is_none_or(|name| it.value["name"] == name);
    let Some(container) = containers.iter().find(is_main) else {
        return Err(first.template.spec.get("containers").refuse("is required; add one"));
    };

    let mut roles = Roles { command: role::command(container, container), ..Roles::default() };
    let workers = all.iter().position(|role| role.name.eq_ignore_ascii_case(WORKER));
    let replicas = workers.map_or(0, |index| all[index].pods);
    let sizes = if kind.is_mpi() {
        let variables = voda::Variables::of(container);
        roles.priority = variables.priority()?;
        roles.total_steps = variables.epochs(warnings);
        let launcher_works = match kind {
            Kind::MpiV1 => has_devices(first)?,
            _ => spec.get("runLauncherAsWorker").is_true(),
        };
        let slots = spec.get("slotsPerWorker").count(MAX_JOB_GPUS)?.unwrap_or(1);
        let layout = horovod::Layout { slots, launcher_works, replicas };
        let mut remarks = Vec::new();
        let sizes = horovod::sizes(container, layout, variables.sizes(replicas)?, &mut remarks)?;
        // They tell how it is resized, which a job without GPUs never is.
        if workers.map(|index| has_devices(&all[index])).transpose()? == Some(true) {
            warnings.append(&mut remarks);
        }
        sizes
    } else if kind == Kind::PyTorch {
        torch_sizes(&spec.get("elasticPolicy"), leaders.len() as u32)?
    } else {
        None
    };
    if let Some(sizes) = sizes {
        let lacking = || listed.get(WORKER).refuse("is required in an elastic job; add it");
        roles.elastic = Some((workers.ok_or_else(lacking)?, sizes));
    } else if let Some(index) = workers.filter(|_| kind.is_mpi() && replicas == 0) {
        let at = listed.get(all[index].name).get("replicas");
        return Err(at.refuse("must be at least 1; write it, or remove Worker"));
    }
    Ok(Roles { all, ..roles })
}

fn has_devices(role: &Role) -> Result<bool> {
    Ok(!needs::of_template(&role.template)?.devices.is_empty())
}

fn leads(name: &str) -> bool {
    ["Master", "Chief", "Launcher"].iter().any(|leader| leader.eq_ignore_ascii_case(name))
}

fn role<'a>(kind: Kind, name: &'a str, at: &At<'a>, spec: &At) -> Result<Role<'a>> {
    let usual = u32::from(leads(name) || !kind.is_mpi());
    let pods = at.get("replicas").count(MAX_JOB_GPUS)?.unwrap_or(usual);
    if leads(name) && pods != 1 {
        return Err(at.get("replicas").refuse("must be 1; add to Worker instead"));
    }
    let template = Template::new(at.dig("template.spec"));
    let containers = template.spec.get("containers");
    if let Some(main) = main_container(kind)
        && !containers.items().iter().any(|container| container.value["name"] == main)
    {
        return Err(containers.refuse(format!("the operator needs one named {main}; name one so")));
    }
    let waits = spec.get("launcherCreationPolicy").text() == Some("WaitForWorkersReady");
    Ok(Role { name, pods, template, is_late: waits && leads(name) })
}

/// The bounds become torchrun's `--nnodes`, which counts a master as well.
fn torch_sizes<'a>(policy: &At<'a>, masters: u32) -> Result<Option<Sizes<'a>>> {
    let (min, max) = (policy.get("minReplicas"), policy.get("maxReplicas"));
    let (least, most) = match (min.count(MAX_JOB_GPUS)?, max.count(MAX_JOB_GPUS)?) {
        _ if policy.get("standalone").is_true() => return Ok(None),
        (None, None) => return Ok(None),
        (Some(only), None) | (None, Some(only)) => (only, only),
        (Some(least), Some(most)) => (least, most),
    };
    if least == 0 || least > most {
        return Err(min.refuse("must be from 1 to maxReplicas"));
    }
    if most == masters {
        return Err(max.refuse("counts the master too, so it leaves no worker; raise it"));
    }
    let (least, most) = ((least - masters).max(1), most - masters);
    Ok(Some(Sizes { least, most, preferred: None, source: policy.clone() }))
}
