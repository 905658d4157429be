//! What an operator tells an agent.

use std::path::PathBuf;

use godwit_bus::Servers;
use godwit_events::NodeName;
use godwit_events::units::{ByteSize, Cpus};

use crate::Simulated;

#[derive(Clone, Debug)]
pub struct Config {
    pub name: NodeName,
    pub servers: Servers,
    /// On a local disk. It holds the node's identity and a folder for each attempt.
    pub data_dir: PathBuf,
    /// Where this node mounts the cluster's store, if not where the coordinators do.
    pub store: Option<String>,
    /// Where the other members of a gang reach this node.
    pub address: Option<String>,
    pub region: String,
    pub zone: Option<String>,
    pub rack: Option<String>,
    pub pool: Option<String>,
    pub spot: bool,
    /// How many to offer. All of them by default.
    pub cpus: Option<Cpus>,
    pub memory: Option<ByteSize>,
    pub simulate: Option<Simulated>,
    /// Put each attempt in a cgroup of its own, where the agent may create one.
    pub cgroups: bool,
}

impl Config {
    pub fn new(name: NodeName, servers: Servers, data_dir: impl Into<PathBuf>) -> Self {
        Self {
            name,
            servers,
            data_dir: data_dir.into(),
            store: None,
            address: None,
            region: "default".into(),
            zone: None,
            rack: None,
            pool: None,
            spot: false,
            cpus: None,
            memory: None,
            simulate: None,
            cgroups: true,
        }
    }
}
