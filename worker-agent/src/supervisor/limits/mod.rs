//! Limits on a job's CPU time, memory and devices, in cgroups of either version.
//!
//! The agent finds out once what it can enforce, and lists a job's limits in its launch. The
//! supervisor imposes them, and no job starts without one that was listed.

mod controllers;
mod device_filter;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use godwit_events::units::{ByteSize, Cpus};
use serde::{Deserialize, Serialize};

pub(crate) use self::controllers::Controllers;
use super::cgroup;

/// In microseconds, as are the kernel's default period and its least quota.
pub(crate) const CPU_PERIOD: u64 = 100_000;
const MIN_CPU_QUOTA: u64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Version {
    V1,
    V2,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    Cpus(Cpus),
    Memory(ByteSize),
    /// The major and minor numbers of character devices.
    ClosedDevices(Vec<(u32, u32)>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Limit {
    pub(crate) cgroup: PathBuf,
    version: Version,
    bound: Bound,
}

pub(crate) fn cpu_quota(cpus: Cpus) -> u64 {
    (cpus.0 * CPU_PERIOD / 1000).max(MIN_CPU_QUOTA)
}

impl Limit {
    /// The limit on memory that a container's process is under, to be watched for overruns.
    pub(super) fn set_by_engine(pid: i32, memory: ByteSize) -> Option<Self> {
        let v1 = cgroup::of(pid, Some("memory")).map(|cgroup| (Version::V1, cgroup));
        let (version, cgroup) = v1.or_else(|| Some((Version::V2, cgroup::of(pid, None)?)))?;
        Some(Self { cgroup, version, bound: Bound::Memory(memory) })
    }

    /// Makes the cgroup, unless another limit has, and sets the bound on it.
    pub(super) fn impose(&self) -> io::Result<()> {
        except(ErrorKind::AlreadyExists, fs::create_dir(&self.cgroup))?;
        // Swap has limits only if the kernel accounts for it.
        let if_present = |file, value| except(ErrorKind::NotFound, self.set(file, value));
        match (&self.bound, self.version) {
            (Bound::Cpus(cpus), Version::V1) => {
                // It refuses a quota above an ancestor's, which then binds the job all the same.
                except(ErrorKind::InvalidInput, self.set("cpu.cfs_quota_us", cpu_quota(*cpus)))
            }
            (Bound::Cpus(cpus), Version::V2) => {
                self.set("cpu.max", format!("{} {CPU_PERIOD}", cpu_quota(*cpus)))
            }
            (Bound::Memory(bytes), Version::V1) => {
                self.set("memory.limit_in_bytes", bytes.0)?;
                if_present("memory.memsw.limit_in_bytes", bytes.0)
            }
            (Bound::Memory(bytes), Version::V2) => {
                self.set("memory.max", bytes.0)?;
                if_present("memory.swap.max", 0)
            }
            (Bound::ClosedDevices(devices), Version::V1) => {
                devices.iter().try_for_each(|(major, minor)| {
                    self.set("devices.deny", format!("c {major}:{minor} rwm"))
                })
            }
            (Bound::ClosedDevices(devices), Version::V2) => {
                device_filter::attach(&self.cgroup, devices)
            }
        }
    }

    /// Puts the calling process, which has one thread, under the limit.
    pub(super) fn enter(&self, is_in_unified_cgroup: bool) -> io::Result<()> {
        match self.version {
            // Unlike a whole process, a thread moves itself with no wait.
            Version::V1 => self.set("tasks", 0),
            Version::V2 if is_in_unified_cgroup => Ok(()),
            Version::V2 => self.set("cgroup.procs", 0),
        }
    }

    pub(super) fn can_be_overrun(&self) -> bool {
        matches!(self.bound, Bound::Memory(_))
    }

    /// Why the job must stop, if the kernel has killed one of its processes for this limit. A
    /// kill because the whole node ran short is not the job's doing.
    pub(super) fn overrun(&self) -> Option<String> {
        let Bound::Memory(limit) = self.bound else { return None };
        let overran = match self.version {
            Version::V1 => {
                // The peak may fall short of the limit by the request that was refused.
                let peak = self.count("memory.max_usage_in_bytes", "");
                self.count("memory.oom_control", "oom_kill ") > 0 && peak + (4 << 20) >= limit.0
            }
            Version::V2 => ["oom_kill ", "oom "].iter().all(|k| self.count("memory.events", k) > 0),
        };
        overran
            .then(|| format!("it used more than its {limit} of memory (raise memory, or use less)"))
    }

    fn set(&self, file: &str, value: impl ToString) -> io::Result<()> {
        let mut file = File::options().write(true).open(self.cgroup.join(file))?;
        file.write_all(value.to_string().as_bytes())
    }

    fn count(&self, file: &str, key: &str) -> u64 {
        let text = fs::read_to_string(self.cgroup.join(file)).unwrap_or_default();
        text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok()).unwrap_or(0)
    }
}

fn except(harmless: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use rustix::fs::{CWD, FileType, makedev, mknodat};

    use super::*;

    /// Reserved for experiments, so no driver answers and an allowed open finds no device.
    const MAJOR: u32 = 60;

    #[test]
    fn only_the_closed_devices_cannot_be_opened() {
        let mut tested = 0;
        for (version, controller) in [(Version::V1, Some("devices")), (Version::V2, None)] {
            let Some(own) = cgroup::own(controller) else { continue };
            let bound = Bound::ClosedDevices(vec![(MAJOR, 1), (MAJOR + 1, 0), (MAJOR, 2)]);
            let limit = Limit { cgroup: own.join(cgroup::name(&cgroup::tag())), version, bound };
            let seen = limit.impose().map(|()| open_three_devices_under(limit.clone()));
            cgroup::remove(&limit.cgroup);
            match seen {
                Ok(refused) => assert_eq!(refused, [false, true, true], "{version:?}"),
                Err(error) => {
                    eprintln!("skipping device limits in cgroup {version:?}: {error}");
                    continue;
                }
            }
            tested += 1;
        }
        assert!(tested > 0 || std::env::var_os("CI").is_none(), "CI must be able to limit devices");
    }

    fn open_three_devices_under(limit: Limit) -> Vec<bool> {
        let folder = tempfile::tempdir().unwrap();
        for minor in 0..3 {
            let (path, number) = (folder.path().join(minor.to_string()), makedev(MAJOR, minor));
            mknodat(CWD, path, FileType::CharacterDevice, 0o600.into(), number).unwrap();
        }
        let mut cat = Command::new("cat");
        cat.args(["0", "1", "2", "/dev/null"]).current_dir(folder.path()).env("LC_ALL", "C");
        // SAFETY: it allocates, which libc's fork makes safe, and takes no other lock.
        unsafe { cat.pre_exec(move || limit.enter(false)) };
        let errors = String::from_utf8(cat.output().unwrap().stderr).unwrap();
        errors.lines().map(|line| line.contains("not permitted")).collect()
    }

    /// Plain files stand in for the kernel's, since a machine has each controller in one version.
    #[test]
    fn version_2_has_files_and_counts_of_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        let limit = |bound| Limit { cgroup: folder.path().into(), version: Version::V2, bound };
        let memory = limit(Bound::Memory(ByteSize(64 << 20)));
        assert!(memory.impose().is_err());
        ["cpu.max", "memory.max"].iter().for_each(|name| fs::write(file(name), "").unwrap());
        memory.impose().and(limit(Bound::Cpus(Cpus(2500))).impose()).unwrap();
        assert_eq!(fs::read_to_string(file("cpu.max")).unwrap(), "250000 100000");
        assert_eq!(fs::read_to_string(file("memory.max")).unwrap(), "67108864");
        for (own, kills, is_overrun) in [(0, 1, false), (1, 0, false), (2, 1, true)] {
            let events = format!("max 9\noom {own}\noom_kill {kills}\noom_group_kill 0\n");
            fs::write(file("memory.events"), events).unwrap();
            assert_eq!(memory.overrun().is_some(), is_overrun);
        }
    }
}
