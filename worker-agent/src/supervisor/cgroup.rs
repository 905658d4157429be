//! A cgroup v2 around a job. No process can wander out of it, and one write kills them all.

use std::fs;
use std::path::{Path, PathBuf};

/// The folder of this process's own cgroup. On a hybrid system, v2 has a mount of its own.
pub(crate) fn own() -> Option<PathBuf> {
    let read = |path| fs::read_to_string(path).ok();
    locate(&read("/proc/self/mountinfo")?, &read("/proc/self/cgroup")?)
}

fn locate(mounts: &str, memberships: &str) -> Option<PathBuf> {
    let own = Path::new(memberships.lines().find_map(|line| line.strip_prefix("0::"))?);
    mounts.lines().filter(|line| line.contains(" - cgroup2 ")).find_map(|line| {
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
    if fs::remove_dir(cgroup).is_err() {
        let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).for_each(|c| remove(&c));
        let _ = fs::remove_dir(cgroup);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unified_mount_is_found_among_the_others() {
        let mounts = "30 24 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
                      31 24 0:27 /pod /sys/fs/cgroup/unified rw shared:9 - cgroup2 cgroup2 rw\n";
        let found = locate(mounts, "1:cpu:/other\n0::/pod/agent\n");
        assert_eq!(found.as_deref(), Some(Path::new("/sys/fs/cgroup/unified/agent")));
        assert_eq!(locate(mounts, "0::/elsewhere\n"), None);
        assert_eq!(locate(mounts, "1:cpu:/\n"), None);
    }
}
