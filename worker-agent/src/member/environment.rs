//! The variables that a job is given. `docs/checkpoints.md` lists them for job authors.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::path::PathBuf;

use godwit_events::NodeName;
use godwit_events::agent::Assignment;
use godwit_events::spec::Preset;

use crate::checkpoints::LIGHTNING_FILE;

const GLOO_INTERFACE: &str = "GLOO_SOCKET_IFNAME";

pub(super) struct Places {
    pub(super) checkpoints: PathBuf,
    pub(super) control: PathBuf,
    pub(super) resume_from: Option<PathBuf>,
}

/// The job's own `env` comes last. It cannot name a `GODWIT_` variable or the visible devices.
pub(super) fn of(member: &Assignment, node: &NodeName, at: &Places) -> BTreeMap<String, String> {
    let mut env = BTreeMap::new();
    let mut set = |names: &[&str], value: &dyn Display| {
        env.extend(names.iter().map(|name| (name.to_string(), value.to_string())));
    };
    set(&["GODWIT_JOB_ID"], &member.attempt.job);
    set(&["GODWIT_JOB_NAME"], &member.spec.display_name());
    set(&["GODWIT_ATTEMPT"], &member.attempt.number);
    if let Some(task) = member.task {
        set(&["GODWIT_ARRAY_ID"], &task.array);
        set(&["GODWIT_ARRAY_INDEX"], &task.index);
    }
    if let Some(parent) = &member.traceparent {
        set(&["TRACEPARENT"], parent);
    }

    set(&["GODWIT_NODE"], node);
    set(&["GODWIT_NODE_RANK", "PET_NODE_RANK"], &member.rank);
    set(&["GODWIT_NUM_NODES", "PET_NNODES"], &member.gang.len());
    set(&["GODWIT_GPUS"], &member.gpus.len());
    let present = member.gang.iter().filter(|peer| !peer.has_left);
    set(&["GODWIT_TOTAL_GPUS"], &present.map(|peer| u64::from(peer.gpus)).sum::<u64>());
    set(&["CUDA_VISIBLE_DEVICES"], &member.gpus.join(","));
    set(&["PET_NPROC_PER_NODE"], &member.gpus.len().max(1));
    if let Some(first) = member.gang.first() {
        set(&["MASTER_ADDR", "PET_MASTER_ADDR"], &first.address);
        set(&["MASTER_PORT", "PET_MASTER_PORT"], &member.port);
    }
    // Gloo would offer its peers whatever the host's name resolves to, often 127.0.1.1.
    let own = member.gang.iter().find(|peer| peer.node == *node);
    let chosen = std::env::var(GLOO_INTERFACE).ok();
    if let Some(name) = chosen.or_else(|| interface_with(own?.address.parse().ok()?)) {
        set(&[GLOO_INTERFACE], &name);
    }

    let terms = member.spec.checkpoint.clone().unwrap_or_default();
    set(&["GODWIT_CHECKPOINT_DIR"], &at.checkpoints.display());
    set(&["GODWIT_CONTROL_DIR"], &at.control.display());
    let marks = member.rank == 0 || terms.per_node;
    set(&["GODWIT_CHECKPOINT_MARKER"], &if marks { terms.complete.as_str() } else { "" });
    // Lightning saved a file, and wants a file back. What cannot be seen from here is taken to be so.
    let file = at.resume_from.as_ref().map(|entry| entry.join(LIGHTNING_FILE)).filter(|file| {
        terms.preset == Some(Preset::Lightning) && file.try_exists().unwrap_or(true)
    });
    set(&["GODWIT_RESUME_FROM"], &file.or(at.resume_from.clone()).unwrap_or_default().display());
    if let Some(checkpoint) = &member.spec.checkpoint {
        // Left to itself, torchrun kills its workers 30 seconds after a signal.
        let seconds = checkpoint.grace.0.div_ceil(1000);
        set(&["PET_SHUTDOWN_TIMEOUT", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"], &seconds);
    }
    // Python holds back what it prints to a pipe, and loses it when it is killed.
    set(&["PYTHONUNBUFFERED"], &1);

    env.extend(member.spec.env.clone());
    env
}

fn interface_with(address: IpAddr) -> Option<String> {
    let interfaces = if_addrs::get_if_addrs().ok()?;
    let holder = interfaces.into_iter().find(|interface| {
        interface.ip() == address || (address.is_loopback() && interface.is_loopback())
    });
    holder.map(|interface| interface.name)
}
