//! What an operator chooses.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{bail, ensure};
use godwit_artifacts::StoreAccess;
use godwit_bus::{Servers, StreamSettings};
use godwit_events::CoordinatorName;
use godwit_events::units::{ByteSize, Span};
use godwit_scheduler::Settings;

use crate::{HttpConfig, Witness};

const NODE_TIMEOUTS: std::ops::RangeInclusive<Span> =
    Span::from_millis(500)..=Span::from_secs(3600);
const HEARTBEATS_PER_TIMEOUT: u64 = 5;

#[derive(Clone, Debug)]
pub struct Config {
    pub name: CoordinatorName,
    /// Those who form the cluster if there is none, this one included: 1, 3 or 5 names, the same
    /// on each. Once there is one, its log says who is in it.
    pub members: Vec<CoordinatorName>,
    /// Where this coordinator runs.
    pub region: String,
    /// Where the leader should be, whenever a coordinator there is fit to lead.
    pub leader_region: Option<String>,
    pub servers: Servers,
    /// Holds this member's log and snapshot.
    pub data_dir: PathBuf,
    /// A folder or URL that every coordinator and agent can reach.
    pub store: String,
    /// How to reach a store that is a bucket.
    pub store_access: StoreAccess,
    pub network: Network,
    /// How long a node may be silent before it counts as lost.
    pub node_timeout: Span,
    /// The least growth of the log that is worth a snapshot.
    pub snapshot_bytes: ByteSize,
    pub scheduling: Settings,
    /// Without this, CloudEvents travel only through the API.
    pub streams: Option<StreamSettings>,
    /// Without this, it serves no HTTP API.
    pub http: Option<HttpConfig>,
    pub telemetry: godwit_telemetry::Settings,
    /// Only a simulation has one.
    pub witness: Option<Arc<dyn Witness>>,
}

impl Config {
    /// A group of one, with the defaults.
    pub fn new(name: CoordinatorName, servers: Servers, data_dir: PathBuf, store: String) -> Self {
        Self {
            members: vec![name.clone()],
            name,
            region: "default".into(),
            leader_region: None,
            servers,
            data_dir,
            store,
            store_access: StoreAccess::default(),
            network: Network::default(),
            node_timeout: Span::from_secs(10),
            snapshot_bytes: ByteSize(16 << 20),
            scheduling: Settings::default(),
            streams: None,
            http: None,
            telemetry: godwit_telemetry::Settings::default(),
            witness: None,
        }
    }

    /// Refuses settings that cannot work, naming the first. Also sorts the members, so that lists
    /// that differ only in order are equal.
    pub fn checked(mut self) -> anyhow::Result<Self> {
        self.members.sort();
        if let Some(pair) = self.members.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("members: {} is listed twice", pair[0]);
        }
        ensure!(
            matches!(self.members.len(), 1 | 3 | 5),
            "members: name 1, 3 or 5 coordinators, not {}; 3 outlive one failure and 5 outlive two",
            self.members.len()
        );
        ensure!(
            self.members.contains(&self.name),
            "members: {} does not include this coordinator, {}; put it in place of another name",
            listed(&self.members),
            self.name
        );
        ensure!(
            NODE_TIMEOUTS.contains(&self.node_timeout),
            "node_timeout: use {} to {}, not {}",
            NODE_TIMEOUTS.start(),
            NODE_TIMEOUTS.end(),
            self.node_timeout
        );
        Ok(self)
    }

    /// How often an agent reports when nothing changes.
    pub(crate) fn heartbeat(&self) -> Span {
        self.node_timeout / HEARTBEATS_PER_TIMEOUT
    }
}

pub(crate) fn listed(members: &[CoordinatorName]) -> String {
    members.iter().map(CoordinatorName::as_str).collect::<Vec<_>>().join(",")
}

/// How far apart the coordinators are. It sets all of Raft's timeouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    /// One site. A dead leader is replaced in under a second.
    #[default]
    Lan,
    /// Round trips of up to 150 ms. A dead leader is replaced in about two seconds.
    Wan,
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "lan" => Ok(Self::Lan),
            "wan" => Ok(Self::Wan),
            _ => Err(format!("{text:?} is not a kind of network; use lan or wan")),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lan => "lan",
            Self::Wan => "wan",
        })
    }
}
