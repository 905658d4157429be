//! CPU and memory limits, in whichever cgroups this machine has them.

use std::fs;
use std::path::{Path, PathBuf};

use godwit_events::ExitStatus;
use rustix::process::Signal;

use crate::site::{Site, cgroup_of, eventually, signal};
use crate::walls::printed;

crate::scenarios![
    a_job_that_overruns_its_memory_is_stopped_and_told_why,
    an_overrun_counts_whatever_the_script_makes_of_it,
    a_job_within_its_memory_keeps_its_own_status,
    a_busy_job_is_held_to_its_cpus_and_cannot_leave,
];

/// Holds 200 MB, having no line's end to print it at.
const HOG: &str = "head -c 200000000 /dev/zero | tail -n 1 | wc -c";

/// A process's cgroup for one controller, in either version.
fn folder_of(pid: impl std::fmt::Display, controller: &str) -> Option<PathBuf> {
    let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let in_v1 = memberships.lines().find_map(|line| {
        let (names, path) = line.split_once(':')?.1.split_once(":/")?;
        let mount = Path::new("/sys/fs/cgroup").join(names);
        names.split(',').any(|name| name == controller).then(|| mount.join(path))
    });
    in_v1.or_else(|| cgroup_of(pid))
}

pub(crate) fn can_be_set() -> bool {
    let has = |controller, files: [&str; 2]| {
        let trial = folder_of("self", controller).and_then(|own| tempfile::tempdir_in(own).ok());
        trial.is_some_and(|trial| files.iter().any(|file| trial.path().join(file).exists()))
    };
    has("cpu", ["cpu.cfs_quota_us", "cpu.max"])
        && has("memory", ["memory.limit_in_bytes", "memory.max"])
}

async fn a_job_that_overruns_its_memory_is_stopped_and_told_why(mut site: Site) {
    let script = format!(
        "echo $$ > $SITE/pid; until [ -e $SITE/go ]; do sleep 0.01; done; {HOG}; sleep 600"
    );
    site.start(&script, "memory: 32Mi").await;
    let cgroup = folder_of(site.pids("pid", 1).await[0], "memory").unwrap();
    site.restart_agent().await;
    site.touch("go");
    let status = site.exit().await.status;
    assert!(
        matches!(&status, ExitStatus::Overran(why) if why.contains("32Mi of memory")),
        "{status}"
    );
    assert!(site.stored_output().await.0.contains("raise memory"));
    assert!(!cgroup.exists());
}

async fn an_overrun_counts_whatever_the_script_makes_of_it(mut site: Site) {
    for (job, memory) in [(1, "memory: 32Mi"), (2, "memory: 4Ki")] {
        site.add(job, &format!("{HOG}; exit 0"), memory);
        site.send().await;
        let status = site.exit().await.status;
        assert!(matches!(status, ExitStatus::Overran(_)), "{memory}: {status}");
    }
}

async fn a_job_within_its_memory_keeps_its_own_status(mut site: Site) {
    site.add(1, HOG, "memory: 1Gi");
    assert_eq!(printed(&mut site).await, "200000000\n");
    // Files that it writes fill its limit too, and the kernel takes that back.
    site.add(2, "dd if=/dev/zero of=big bs=1M count=48 oflag=dsync; kill -KILL $$", "memory: 32Mi");
    site.send().await;
    assert_eq!(site.exit().await.status, ExitStatus::Signal(9));
}

async fn a_busy_job_is_held_to_its_cpus_and_cannot_leave(mut site: Site) {
    let own = folder_of("self", "cpu").unwrap().join("cgroup.procs");
    let script =
        format!("[ -w {own:?} ] || printf '%s\\n' $$ $PPID > $SITE/pids; while :; do :; done");
    site.start(&script, "cpus: 0.02").await;
    let pids = site.pids("pids", 2).await;
    let cgroup = folder_of(pids[0], "cpu").unwrap();
    let read = |name| fs::read_to_string(cgroup.join(name));
    assert!(matches!(
        read("cpu.max").or(read("cpu.cfs_quota_us")).unwrap().trim(),
        "2000" | "2000 100000"
    ));
    let is_throttled = || !read("cpu.stat").unwrap().contains("nr_throttled 0\n");
    eventually("the kernel to hold it back", async || is_throttled().then_some(())).await;
    signal(pids[1], Signal::KILL);
    site.exit().await;
    assert!(!cgroup.exists());
}
