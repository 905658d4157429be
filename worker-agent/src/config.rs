//! What an operator tells an agent.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use godwit_artifacts::StoreAccess;
use godwit_bus::Servers;
use godwit_events::NodeName;
use godwit_events::units::{ByteSize, Cpus};

use crate::{ContainerSettings, GpuSettings, NoticeSettings, Simulated, StandIn};

#[derive(Clone, Debug)]
pub struct Config {
    pub name: NodeName,
    pub servers: Servers,
    /// On a local disk. It holds the node's identity and a folder for each attempt.
    pub data_dir: PathBuf,
    /// Where this node mounts the cluster's store, if not where the coordinators do.
    pub store: Option<String>,
    /// How to reach a store that is a bucket.
    pub store_access: StoreAccess,
    /// Where the other members of a gang reach this node.
    pub address: Option<String>,
    pub region: String,
    pub zone: Option<String>,
    pub rack: Option<String>,
    pub pool: Option<String>,
    pub spot: bool,
    pub notices: NoticeSettings,
    /// How many to offer. All of them by default.
    pub cpus: Option<Cpus>,
    pub memory: Option<ByteSize>,
    pub simulate: Option<Simulated>,
    pub gpus: GpuSettings,
    pub containers: ContainerSettings,
    /// Put each attempt in a cgroup of its own, where the agent may create one.
    pub cgroups: bool,
    /// Run every job as the agent's own user, as an agent without root must.
    pub jobs_as_agent: bool,
    /// For tenants whose terms name no user.
    pub job_uids: RangeInclusive<u32>,
    /// Holds `TENANT/NAME` for each secret. By default it is `secrets` in the data folder.
    pub secrets_dir: Option<PathBuf>,
    /// Files that hold the agent's credentials. No job starts as a user who can read one.
    pub private_files: Vec<PathBuf>,
    pub telemetry: godwit_telemetry::Settings,
    /// Only a simulation has one. No job's command is then run.
    pub stand_in: Option<Arc<dyn StandIn>>,
}

impl Config {
    /// Above what distributions, directories and container tools hand out, and below 2^31.
    pub const JOB_UIDS: RangeInclusive<u32> = 1_900_000_000..=1_999_999_999;

    pub fn new(name: NodeName, servers: Servers, data_dir: impl Into<PathBuf>) -> Self {
        Self {
            name,
            servers,
            data_dir: data_dir.into(),
            store: None,
            store_access: StoreAccess::default(),
            address: None,
            region: "default".into(),
            zone: None,
            rack: None,
            pool: None,
            spot: false,
            notices: NoticeSettings::default(),
            cpus: None,
            memory: None,
            simulate: None,
            gpus: GpuSettings::default(),
            containers: ContainerSettings::default(),
            cgroups: true,
            jobs_as_agent: false,
            job_uids: Self::JOB_UIDS,
            secrets_dir: None,
            private_files: Vec::new(),
            telemetry: godwit_telemetry::Settings::default(),
            stand_in: None,
        }
    }
}
