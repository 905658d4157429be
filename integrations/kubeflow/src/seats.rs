//! A job's pods with GPUs, as seats that are all alike: any of them may take any seat.

use godwit_events::kubernetes::{GPU_RESOURCE, NodeRules, RESOURCE_LABEL};
use godwit_events::spec::MigName;
use godwit_events::spec::reading::quoted;
use godwit_events::units::{ByteSize, Cpus};
use serde_json::{Value, json};

use crate::role::{Role, Roles};
use crate::{Gang, Result, needs, node_rules};

const SHARED_RESOURCE: &str = "nvidia.com/gpu.shared";

/// The device plugin's other resources, such as network cards, are not GPUs.
pub(crate) fn is_gpu(resource: &str) -> bool {
    [GPU_RESOURCE, SHARED_RESOURCE].contains(&resource) || mig(resource).is_some()
}

fn mig(resource: &str) -> Option<MigName> {
    resource.strip_prefix("nvidia.com/mig-")?.parse().ok()
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Seat {
    resource: String,
    pub(crate) gpus: u32,
    cpus: Cpus,
    memory: ByteSize,
    pub(crate) rules: NodeRules,
}

impl Seat {
    fn of(role: &Role) -> Result<Option<Self>> {
        let needs::Needs { cpus, memory, devices, rules } = needs::of_template(&role.template)?;
        let mut gpus = devices.into_iter().filter(|(resource, _)| is_gpu(resource));
        let Some((resource, count)) = gpus.next() else { return Ok(None) };
        if let Some((other, _)) = gpus.next() {
            let message = format!("asks for both {resource} and {other}; keep one");
            return Err(role.template.spec.refuse(message));
        }
        Ok(Some(Self { resource, gpus: count, cpus, memory, rules }))
    }

    /// Grows until the pods of `role`, which need `other`, fit it too.
    fn widen(self, other: &Self, role: &Role, warnings: &mut Vec<String>) -> Result<Self> {
        let at = &role.template.spec;
        let unlike = |why| {
            at.refuse(format!(
                "a job's pods with GPUs go to one kind of node, and {why}; make them agree"
            ))
        };
        if self.resource != other.resource {
            return Err(unlike(format!("they ask for {} and {}", self.resource, other.resource)));
        }
        let wide = Self {
            gpus: self.gpus.max(other.gpus),
            cpus: self.cpus.max(other.cpus),
            memory: self.memory.max(other.memory),
            rules: node_rules::both(self.rules.clone(), &other.rules).map_err(unlike)?,
            resource: self.resource,
        };
        if (self.gpus, self.cpus, self.memory) != (other.gpus, other.cpus, other.memory) {
            warnings.push(at.remark(format!(
                "differs in size from another role, so each pod with GPUs is given room for the \
                 largest: GPUs {}, CPUs {}, memory {}",
                wide.gpus, wide.cpus, wide.memory
            )));
        }
        if self.rules != other.rules {
            let message = "differs in its nodes from another role, so pods with GPUs go only to \
                           nodes that suit both";
            warnings.push(at.remark(message));
        }
        Ok(wide)
    }
}

#[derive(Default)]
pub(crate) struct Seating {
    pub(crate) seat: Seat,
    /// The job file's keys for its size.
    pub(crate) keys: Value,
    /// Only its counts are set.
    pub(crate) gang: Gang,
    /// The role whose `replicas` Godwit sets.
    pub(crate) workers: Option<String>,
    pub(crate) is_elastic: bool,
}

pub(crate) fn seat(roles: &Roles, warnings: &mut Vec<String>) -> Result<Seating> {
    let mut seating = Seating { keys: json!({"gpus": 0}), ..Seating::default() };
    let (mut widest, mut sizes) = (None::<(Seat, &Role)>, None);
    for (index, role) in roles.all.iter().enumerate() {
        let chosen = (roles.elastic.as_ref())
            .filter(|(workers, it)| {
                *workers == index && (it.least, it.most) != (role.pods, role.pods)
            })
            .map(|(_, sizes)| sizes);
        let Some(seat) = Seat::of(role)? else {
            let message = "its workers have no GPUs, so the job keeps its replicas";
            warnings.extend(chosen.map(|sizes| sizes.source.remark(message)));
            seating.gang.companions += if role.is_late { 0 } else { role.pods };
            continue;
        };
        if chosen.is_some() {
            (sizes, seating.workers) = (chosen, Some(role.name.into()));
        } else if role.pods == 0 {
            continue;
        } else {
            seating.gang.fixed_seats += role.pods;
            seating.gang.late_seats += if role.is_late { role.pods } else { 0 };
        }
        widest = Some(match widest {
            Some((held, _)) => (held.widen(&seat, role, warnings)?, role),
            None => (seat, role),
        });
    }
    let Some((mut seat, role)) = widest else { return Ok(seating) };

    let gpus = |workers: u32| u64::from(seating.gang.fixed_seats + workers) * u64::from(seat.gpus);
    let (least, most) = sizes.map_or((gpus(0), gpus(0)), |it| (gpus(it.least), gpus(it.most)));
    let mut keys = json!({"cpus": seat.cpus, "memory": seat.memory});
    if seat.resource == GPU_RESOURCE {
        keys["gpus"] = format!("{least}..{most}").into();
        keys["gpus_preferred"] = sizes.and_then(|sizes| sizes.preferred).map(gpus).into();
    } else if most > 1 {
        return Err(role.template.spec.refuse(format!(
            "the job asks for {most} of {}, but a gang needs whole GPUs; run one pod with one, or \
             ask for {GPU_RESOURCE}",
            quoted(&seat.resource)
        )));
    } else if let Some(profile) = mig(&seat.resource) {
        keys["mig"] = json!(profile);
    } else {
        // The smallest share is one of the device plugin's replicas, however many a card has.
        keys["gpus"] = "0.001".into();
        seat.rules.selector.insert(RESOURCE_LABEL.into(), SHARED_RESOURCE.into());
    }
    Ok(Seating { seat, keys, is_elastic: least < most, ..seating })
}
