//! Which limits this node can enforce, and in which cgroups. It is found by trying.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use godwit_events::spec::JobSpec;
use godwit_events::units::{ByteSize, Cpus};

use super::{Bound, Limit, Version};
use crate::supervisor::cgroup;

/// In v2, a cgroup that holds a process cannot limit its children. An agent that is started in a
/// cgroup of this name takes the parent to be delegated to it, and puts the jobs there.
const AGENTS_LEAF: &str = "godwit-agent";

/// For each, the folder in which jobs' cgroups are made.
#[derive(Default)]
pub(crate) struct Controllers {
    pub(crate) unified: Option<PathBuf>,
    cpu: Option<(Version, PathBuf)>,
    memory: Option<(Version, PathBuf)>,
    devices: Option<(Version, PathBuf)>,
}

impl Controllers {
    pub(crate) fn find() -> Self {
        let unified = cgroup::own(None).map(delegated);
        let find = |controller, trial: Bound| {
            let places =
                [(Version::V2, unified.clone()), (Version::V1, cgroup::own(Some(controller)))];
            places.into_iter().find_map(|(version, folder)| {
                let cgroup = folder.as_ref()?.join(cgroup::name(&cgroup::tag()));
                let limit = Limit { cgroup, version, bound: trial.clone() };
                let imposed = limit.impose();
                cgroup::remove(&limit.cgroup);
                imposed.ok().and(Some((version, folder?)))
            })
        };
        Self {
            cpu: find("cpu", Bound::Cpus(Cpus(1000))),
            memory: find("memory", Bound::Memory(ByteSize(1 << 30))),
            devices: find("devices", Bound::ClosedDevices(vec![(1, 3)])),
            unified,
        }
    }

    /// The limits that this node cannot enforce.
    pub(crate) fn missing(&self) -> Vec<&'static str> {
        let all = [("CPU", &self.cpu), ("memory", &self.memory), ("device", &self.devices)];
        all.iter().filter(|(_, place)| place.is_none()).map(|(name, _)| *name).collect()
    }

    /// A job that reserves no CPUs or no memory has no limit on them.
    pub(crate) fn limits(&self, name: &str, spec: &JobSpec, closed: &[PathBuf]) -> Vec<Limit> {
        let devices = closed.iter().filter_map(|path| fs::metadata(path).ok());
        let devices: Vec<_> = devices
            .filter(|found| found.file_type().is_char_device())
            .map(|found| (rustix::fs::major(found.rdev()), rustix::fs::minor(found.rdev())))
            .collect();
        let wanted = [
            (&self.cpu, (spec.cpus.0 > 0).then_some(Bound::Cpus(spec.cpus))),
            (&self.memory, (spec.memory.0 > 0).then_some(Bound::Memory(spec.memory))),
            (&self.devices, (!devices.is_empty()).then_some(Bound::ClosedDevices(devices))),
        ];
        let limit = |(place, bound): (&Option<(Version, PathBuf)>, Option<Bound>)| {
            let (version, folder) = place.as_ref()?;
            Some(Limit { cgroup: folder.join(name), version: *version, bound: bound? })
        };
        wanted.into_iter().filter_map(limit).collect()
    }
}

fn delegated(own: PathBuf) -> PathBuf {
    let Some(parent) = own.parent().filter(|_| own.ends_with(AGENTS_LEAF)) else { return own };
    for controller in ["+cpu", "+memory"] {
        // The trials show whether this worked.
        let _ = fs::write(parent.join("cgroup.subtree_control"), controller);
    }
    parent.into()
}
