//! The agent's side of containers: which engine there is, and what to ask of it for a job.
//!
//! The supervisor runs the container; see its `container` module.

mod engine;
mod mounts;
mod options;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use godwit_artifacts::User;
use godwit_events::ExitStatus;
use godwit_events::spec::{JobSpec, Mount};
use godwit_events::units::ByteSize;
use serde::{Deserialize, Serialize};

pub use self::engine::Engine;
use self::mounts::Allowed;
use self::options::Needs;
use crate::Config;
use crate::folder::Folder;
use crate::text::clip;

#[derive(Clone, Debug, Default)]
pub struct ContainerSettings {
    /// `docker`, `podman`, a path to either, or `none`. By default, the first that answers.
    pub engine: Option<String>,
    /// The folders from which jobs may mount, each `PATH` or `PATH:ro`.
    pub mounts: Vec<String>,
}

pub(crate) struct Containers {
    engine: Option<Engine>,
    allowed: Allowed,
    has_real_gpus: bool,
    has_limits: bool,
}

/// A container to be. It holds none of the job's variables.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Blueprint {
    pub(crate) engine: Engine,
    pub(crate) image: String,
    /// For the engine's `run`.
    pub(crate) options: Vec<String>,
    /// The limit among those.
    pub(crate) memory: Option<ByteSize>,
}

impl Containers {
    /// This blocks.
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        let allowed = Allowed::new(&config.containers.mounts)?;
        let engine = Engine::find(&config.containers)?;
        match &engine {
            Some(engine) => tracing::info!("jobs with an image run under {engine}"),
            None => tracing::info!("with no container engine, it takes no job with an image"),
        }
        let (has_real_gpus, has_limits) = (config.simulate.is_none(), config.cgroups);
        Ok(Self { engine, allowed, has_real_gpus, has_limits })
    }

    pub(crate) fn has_engine(&self) -> bool {
        self.engine.is_some()
    }

    /// `granted` is what the job is told of its GPUs. This blocks.
    pub(crate) fn plan(
        &self,
        folder: &Folder,
        spec: &JobSpec,
        user: Option<User>,
        granted: &BTreeMap<String, String>,
    ) -> Result<Option<Blueprint>, ExitStatus> {
        let Some(image) = &spec.image else { return Ok(None) };
        let no_engine = || ExitStatus::NodeFault("it has no container engine".into());
        let engine = self.engine.clone().ok_or_else(no_engine)?;
        let mounts = self.mounts(spec, user).map_err(|why| ExitStatus::CannotStart(clip(why)))?;
        let granted = |name| granted.get(name).map(String::as_str).filter(|v| !v.is_empty());
        let memory = Some(spec.memory).filter(|memory| memory.0 > 0);
        let system = rustix::system::sysinfo();
        let half_of_node = ByteSize(system.totalram * u64::from(system.mem_unit) / 2);
        let needs = Needs {
            is_podman: engine.is_podman(),
            user,
            folder,
            mounts,
            gpus: granted("CUDA_VISIBLE_DEVICES").filter(|_| self.has_real_gpus),
            mps_pipes: granted("CUDA_MPS_PIPE_DIRECTORY").map(PathBuf::from),
            cpus: Some(spec.cpus).filter(|cpus| cpus.0 > 0 && self.has_limits),
            memory: memory.filter(|_| self.has_limits),
            shm: spec.shm.or(memory).unwrap_or(half_of_node),
        };
        let options = needs.options().map_err(|why| ExitStatus::NodeFault(clip(why)))?;
        Ok(Some(Blueprint { engine, image: image.to_string(), options, memory: needs.memory }))
    }

    fn mounts(&self, spec: &JobSpec, user: Option<User>) -> Result<Vec<Mount>, String> {
        let admit = |mount| self.allowed.admit(mount, user).map_err(|why| format!("mounts: {why}"));
        let mut mounts = spec.mounts.iter().map(admit).collect::<Result<Vec<_>, _>>()?;
        let Some(path) = spec.checkpoint.as_ref().and_then(|terms| terms.path.as_ref()) else {
            return Ok(mounts);
        };
        let around = spec.mounts.iter().filter(|mount| Path::new(path).starts_with(&mount.target));
        let innermost = around.max_by_key(|mount| mount.target.len());
        if !innermost.is_some_and(|mount| mount.source == mount.target && !mount.read_only) {
            let refuse = |why| format!("checkpoint.path: {why}");
            let own = self.allowed.reach(path, user).map_err(refuse)?;
            if innermost.is_some_and(|mount| Path::new(&mount.target).starts_with(&own.target)) {
                return Err(refuse("one of the job's mounts hides it; move that".into()));
            }
            mounts.push(own);
        }
        Ok(mounts)
    }
}
