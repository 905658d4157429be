//! The options of an engine's `run`. Each is one word, `--name=value`, so no value can be another.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use godwit_artifacts::User;
use godwit_events::spec::Mount;
use godwit_events::units::{ByteSize, Cpus};
use rustix::process::{Resource, getegid, geteuid, getrlimit};

use crate::folder::Folder;
use crate::supervisor::limits::{CPU_PERIOD, cpu_quota};

/// The adapters that NCCL uses between nodes. A job outside a container has them too.
const RDMA_DEVICES: &str = "/dev/infiniband";
/// A job outside a container inherits these from the agent.
const INHERITED_LIMITS: [(&str, Resource); 4] = [
    ("memlock", Resource::Memlock),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("stack", Resource::Stack),
];

pub(super) struct Needs<'a> {
    pub(super) is_podman: bool,
    /// `None` for the agent's own.
    pub(super) user: Option<User>,
    pub(super) folder: &'a Folder,
    pub(super) mounts: Vec<Mount>,
    /// The UUIDs of cards or of a slice, with commas between.
    pub(super) gpus: Option<&'a str>,
    pub(super) mps_pipes: Option<PathBuf>,
    pub(super) cpus: Option<Cpus>,
    pub(super) memory: Option<ByteSize>,
    pub(super) shm: ByteSize,
}

#[derive(Default)]
struct Options(Vec<String>);

impl Options {
    fn add(&mut self, name: &str, value: impl Display) {
        self.0.push(format!("--{name}={value}"));
    }

    fn share(&mut self, path: &Path, mode: &str) -> Result<(), String> {
        let path = path.display().to_string();
        if path.contains(':') {
            return Err(format!("{path:?} cannot be mounted; give the agent a path with no colon"));
        }
        self.add("volume", format_args!("{path}:{path}:{mode}"));
        Ok(())
    }
}

impl Needs<'_> {
    pub(super) fn options(&self) -> Result<Vec<String>, String> {
        let mut options = Options::default();
        // Peers know a member by its node's address, and frameworks choose ports of their own.
        options.add("network", "host");
        self.walls(&mut options);
        self.devices(&mut options)?;
        self.limits(&mut options);
        self.folder.of_the_job().iter().try_for_each(|path| options.share(path, "rw"))?;
        options.share(&self.folder.streams(), "ro")?;
        if self.folder.launcher().exists() {
            options.share(&self.folder.launcher(), "ro")?;
        }
        for Mount { source, target, read_only } in &self.mounts {
            let mode = if *read_only { "ro" } else { "rw" };
            options.add("volume", format_args!("{source}:{target}:{mode}"));
        }
        options.add("workdir", self.folder.work().display());
        Ok(options.0)
    }

    fn walls(&self, options: &mut Options) {
        let own = User { uid: geteuid().as_raw(), gid: getegid().as_raw() };
        let User { uid, gid } = self.user.unwrap_or(own);
        options.add("user", format_args!("{uid}:{gid}"));
        options.add("security-opt", "no-new-privileges");
        // SELinux would close every mount to it, and relabelling would close them to the node.
        options.add("security-opt", "label=disable");
        if uid != 0 {
            options.add("cap-drop", "ALL");
        }
        // Its files must have the same owner inside and out.
        options.add("userns", if self.is_podman && own.uid != 0 { "keep-id" } else { "host" });
        if self.is_podman {
            // The agent's proxy settings may hold a password.
            options.add("http-proxy", false);
        }
    }

    fn devices(&self, options: &mut Options) -> Result<(), String> {
        // CUDA's images set this to "all", which NVIDIA's runtime obeys where it is the default.
        let by_variable = self.gpus.filter(|_| !self.is_podman).unwrap_or("void");
        options.add("env", format_args!("NVIDIA_VISIBLE_DEVICES={by_variable}"));
        match self.gpus {
            Some(gpus) if self.is_podman => {
                gpus.split(',')
                    .for_each(|gpu| options.add("device", format!("nvidia.com/gpu={gpu}")));
            }
            // Docker reads this as CSV, hence the quotes.
            Some(gpus) => options.add("gpus", format_args!("\"device={gpus}\"")),
            None => {}
        }
        if Path::new(RDMA_DEVICES).is_dir() {
            options.add("device", RDMA_DEVICES);
        }
        let Some(pipes) = &self.mps_pipes else {
            options.add("shm-size", self.shm.0);
            return Ok(());
        };
        // A client talks to the MPS server through the node's shared memory.
        options.add("ipc", "host");
        options.share(pipes, "rw")
    }

    fn limits(&self, options: &mut Options) {
        if let Some(cpus) = self.cpus {
            options.add("cpu-period", CPU_PERIOD);
            options.add("cpu-quota", cpu_quota(cpus));
        }
        if let Some(memory) = self.memory {
            options.add("memory", memory.0);
            options.add("memory-swap", memory.0);
        }
        // Podman's default of 2048 is too few threads for eight ranks and their loaders.
        options.add("pids-limit", -1);
        for (name, resource) in INHERITED_LIMITS {
            let limit = getrlimit(resource);
            // Podman lowers its own limit to this, and may not be allowed to raise it again.
            let most = max_pids().filter(|_| resource == Resource::Nproc);
            let [soft, hard] = [limit.current, limit.maximum]
                .map(|bound| bound.into_iter().chain(most).min().map_or(-1, i128::from));
            options.add("ulimit", format_args!("{name}={soft}:{hard}"));
        }
    }
}

fn max_pids() -> Option<u64> {
    std::fs::read_to_string("/proc/sys/kernel/pid_max").ok()?.trim().parse().ok()
}

/// These check only the arguments. No engine has been given them on a real GPU.
#[cfg(test)]
mod tests {
    use super::*;

    fn about_gpus(is_podman: bool, gpus: Option<&str>, mps_pipes: Option<&str>) -> Vec<String> {
        let needs = Needs {
            is_podman,
            user: None,
            folder: &Folder("/attempt".into()),
            mounts: Vec::new(),
            gpus,
            mps_pipes: mps_pipes.map(Into::into),
            cpus: None,
            memory: None,
            shm: ByteSize(7),
        };
        let mut options = needs.options().unwrap();
        let words = ["gpu", "NVIDIA", "mps", "--ipc", "--shm"];
        options.retain(|option| words.iter().any(|word| option.contains(word)));
        options
    }

    #[test]
    fn each_engine_is_asked_for_the_assigned_devices_alone() {
        let (none, shm) = ("--env=NVIDIA_VISIBLE_DEVICES=void", "--shm-size=7");
        assert_eq!(about_gpus(false, None, None), [none, shm]);
        assert_eq!(
            about_gpus(false, Some("GPU-a,GPU-b"), None),
            ["--env=NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b", "--gpus=\"device=GPU-a,GPU-b\"", shm]
        );
        assert_eq!(
            about_gpus(true, Some("GPU-a,GPU-b"), None),
            [none, "--device=nvidia.com/gpu=GPU-a", "--device=nvidia.com/gpu=GPU-b", shm]
        );
        assert_eq!(about_gpus(false, Some("MIG-c"), None)[1], "--gpus=\"device=MIG-c\"");
    }

    #[test]
    fn a_client_of_mps_gets_its_pipes_and_the_nodes_shared_memory() {
        let options = about_gpus(false, Some("GPU-a"), Some("/mps/a"));
        assert_eq!(options[2..], ["--ipc=host", "--volume=/mps/a:/mps/a:rw"]);
    }
}
