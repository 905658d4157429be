//! A cgroup v2 around a job. No process can wander out of it, and one write kills them all.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Tells one job's cgroups and processes from all others.
pub(crate) fn tag() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub(crate) fn name(tag: &str) -> String {
    format!("godwit-{tag}")
}

/// The folder of this process's own cgroup: under a v1 controller, or else in v2. On a hybrid
/// system, v2 has a mount of its own.
pub(crate) fn own(controller: Option<&str>) -> Option<PathBuf> {
    of("self", controller)
}

pub(super) fn of(pid: impl std::fmt::Display, controller: Option<&str>) -> Option<PathBuf> {
    let read = |path: &str| fs::read_to_string(path).ok();
    locate(&read("/proc/self/mountinfo")?, &read(&format!("/proc/{pid}/cgroup"))?, controller)
}

fn locate(mounts: &str, memberships: &str, controller: Option<&str>) -> Option<PathBuf> {
    let lists = |list: &str, name| list.split(',').any(|item| item == name);
    let own = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers, controller.unwrap_or("")).then_some(Path::new(path))
    })?;
    let is_wanted = |line: &&str| match controller {
        Some(name) => {
            line.contains(" - cgroup ") && line.rsplit(' ').take(1).any(|o| lists(o, name))
        }
        None => line.contains(" - cgroup2 "),
    };
    mounts.lines().filter(is_wanted).find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        Some(Path::new(mount_point).join(own.strip_prefix(root).ok()?))
    })
}

/// Does nothing on kernels before 5.14, so callers also kill the processes that they can see.
pub(crate) fn kill(cgroup: &Path) {
    let _ = fs::write(cgroup.join("cgroup.kill"), "1");
}

pub(crate) fn is_populated(cgroup: &Path) -> bool {
    fs::read_to_string(cgroup.join("cgroup.events")).is_ok_and(|text| text.contains("populated 1"))
}

/// Removes an empty cgroup, with any that the job made inside it.
pub(crate) fn remove(cgroup: &Path) {
    // A process that has just died may count for a moment longer.
    for patience in [0, 1, 10, 100, 1000] {
        if !fs::remove_dir(cgroup).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
            return;
        }
        let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).for_each(|c| remove(&c));
        std::thread::sleep(Duration::from_millis(patience));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mount_is_found_among_the_others() {
        let mounts = "30 24 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
                      31 24 0:27 /pod /sys/fs/cgroup/unified rw shared:9 - cgroup2 cgroup2 rw\n";
        let found = locate(mounts, "1:cpu:/other\n0::/pod/agent\n", None);
        assert_eq!(found.as_deref(), Some(Path::new("/sys/fs/cgroup/unified/agent")));
        assert_eq!(locate(mounts, "0::/elsewhere\n", None), None);
        assert_eq!(locate(mounts, "1:cpu:/\n", None), None);
        let found = locate(mounts, "2:cpuset:/no\n1:cpu,cpuacct:/a:b\n0::/\n", Some("cpu"));
        assert_eq!(found.as_deref(), Some(Path::new("/sys/fs/cgroup/cpu/a:b")));
        assert_eq!(locate(mounts, "2:cpuset:/no\n", Some("cpuset")), None);
    }
}
