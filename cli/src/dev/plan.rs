//! What to start: this run's flags over those of the last, and from them each daemon's settings.

use std::fmt;

use anyhow::{Context, Result, ensure};
use godwit_artifacts::{Location, Locations, Store};
use godwit_bus::Identity;
use godwit_events::NodeName;
use godwit_events::limits::MAX_NODE_GPUS;
use godwit_events::units::{ByteSize, Span};
use serde::{Deserialize, Serialize};
use toml::Table;

use super::children::Role;
use super::folder::Folder;
use super::regions::Spread;
use crate::access::placed;
use crate::access::registry::Registry;
use crate::daemon::{DEFAULT_GPU_MODEL, StoreFlags, gpu_model, place_name};
use crate::failure::{Usage, usage};

const SAVED_FILE: &str = "dev.toml";
const SAVED_VERSION: u32 = 1;
/// Each node is a process with its own threads and connections.
const MAX_NODES: i64 = 256;

/// The flags that a folder remembers.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub(super) struct Shape {
    /// 1, 3 or 5 [default: 3]
    #[arg(long, value_name = "N", value_parser = coordinator_count)]
    coordinators: Option<u32>,
    /// Simulate this many nodes [default: 2, or one in each of three regions]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=MAX_NODES))]
    nodes: Option<u32>,
    /// Simulate this many GPUs on each node [default: 8]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MAX_NODE_GPUS as i64))]
    gpus: Option<u32>,
    /// Simulate GPUs of this model [default: h100-80gb]
    #[arg(long, value_name = "MODEL", value_parser = gpu_model)]
    gpu_model: Option<String>,
    /// Deal the nodes out to these regions. Three also get a NATS server, coordinator and store each
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = place_name)]
    regions: Option<Vec<String>>,
    /// Add this round trip to the links between the three regions' NATS servers
    #[arg(long, value_name = "TIME")]
    region_delay: Option<Span>,
    /// Keep checkpoints, logs and history in this bucket or folder [default: store, in its folder]
    #[arg(long, value_name = "DIR|URL", value_parser = store)]
    store: Option<String>,
    /// Start the daemons with --allow-chaos, for `godwit chaos run --staging`. Not remembered
    #[arg(long)]
    #[serde(skip)]
    allow_chaos: bool,
    #[command(flatten)]
    #[serde(flatten)]
    bucket: StoreFlags,
    #[command(flatten)]
    #[serde(flatten)]
    tuning: Tuning,
}

/// Passed on to the coordinators, under the same keys.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
struct Tuning {
    /// As for `godwit coordinator`: the region that the leader should be in
    #[arg(long, value_name = "NAME", value_parser = placed::region)]
    leader_region: Option<String>,
    /// As for `godwit coordinator`: how long a node may be silent
    #[arg(long, value_name = "TIME")]
    node_timeout: Option<Span>,
    /// As for `godwit coordinator`: how far the Raft log grows between snapshots
    #[arg(long, value_name = "SIZE")]
    snapshot_bytes: Option<ByteSize>,
    /// As for `godwit coordinator`: the pause before a failed job's first retry
    #[arg(long, value_name = "TIME")]
    retry_backoff: Option<Span>,
}

fn coordinator_count(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|count| matches!(count, 1 | 3 | 5)).ok_or("use 1, 3 or 5")
}

/// The daemons start in another folder.
fn store(text: &str) -> Result<String> {
    let mut locations: Locations = text.parse()?;
    for (_, location) in &mut locations.0 {
        if let Location::Folder(folder) = location {
            *folder = std::path::absolute(&folder)?;
        }
    }
    Ok(locations.to_string())
}

/// A store that does not work is found now, and not by a cluster that never becomes ready.
fn try_store(location: &str, flags: &StoreFlags) -> Result<()> {
    let refuse = |error| usage(format!("--store: {error}"));
    let store = Store::open_with(location, &flags.access()?).map_err(refuse)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(store.check()).map_err(refuse)
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    #[serde(flatten)]
    shape: Shape,
}

pub(super) fn coordinator_name(number: u32) -> String {
    format!("coordinator-{number}")
}

impl Shape {
    pub(super) fn without_nodes(coordinators: u32) -> Self {
        Self { coordinators: Some(coordinators), nodes: Some(0), ..Self::default() }
    }

    fn saved_in(folder: &Folder) -> Result<Self> {
        let Some(text) = folder.read(SAVED_FILE)? else { return Ok(Self::default()) };
        let path = || format!("cannot read {}/{SAVED_FILE}", folder.root());
        let saved: Saved = toml::from_str(&text).with_context(path)?;
        ensure!(saved.version == SAVED_VERSION, "{}: a newer release wrote it", path());
        Ok(saved.shape)
    }

    fn spread(&self) -> Result<Option<Spread>> {
        let regions = self.regions.as_deref().unwrap_or_default();
        Spread::of(regions, self.coordinators.unwrap_or(3), self.region_delay)
    }

    fn store_in(&self, folder: &Folder) -> Result<String> {
        match (&self.store, self.spread()?) {
            (Some(store), _) => Ok(store.clone()),
            (None, Some(spread)) => spread.stores(folder),
            (None, None) => Ok(folder.store()),
        }
    }

    fn over(self, earlier: Self) -> Result<Self> {
        let mut merged = Table::try_from(earlier)?;
        merged.extend(Table::try_from(self)?);
        Ok(merged.try_into()?)
    }
}

enum Hardware {
    /// One node: this machine.
    Real {
        gpus: usize,
    },
    Simulated {
        nodes: u32,
        gpus: u32,
        model: String,
    },
}

pub(super) struct Plan {
    coordinators: u32,
    hardware: Hardware,
    regions: Vec<String>,
    pub(super) spread: Option<Spread>,
    store: String,
    bucket: Table,
    tuning: Table,
    allow_chaos: bool,
}

impl Plan {
    /// Fills in what `flags` leave out, and has the folder remember the result.
    pub(super) fn settle(flags: Shape, folder: &Folder) -> Result<Self> {
        let earlier = Shape::saved_in(folder)?;
        if let (Some(asked), Some(formed)) = (flags.coordinators, earlier.coordinators)
            && asked != formed
        {
            return Err(Usage(format!(
                "--coordinators: the cluster in {} was formed with {formed}, and that cannot \
                 change; leave the flag out, or give a new --dir",
                folder.root()
            ))
            .into());
        }
        let formed_with = earlier.coordinators.map(|_| earlier.store_in(folder)).transpose()?;
        let flag = if flags.store.is_some() { "--store" } else { "--regions" };
        let allow_chaos = flags.allow_chaos;
        let mut shape = flags.over(earlier)?;
        let (store, spread) = (shape.store_in(folder)?, shape.spread()?);
        if let Some(used) = formed_with.filter(|used| *used != store) {
            return Err(usage(format!(
                "{flag}: the cluster in {} keeps its data in {used}, and that cannot change; \
                 leave the flag out, or give a new --dir",
                folder.root()
            )));
        }
        shape.store.iter().try_for_each(|store| try_store(store, &shape.bucket))?;
        let bucket = Table::try_from(&shape.bucket)?;
        let coordinators = *shape.coordinators.get_or_insert(3);
        let simulate = shape.nodes.is_some() || shape.gpus.is_some() || shape.gpu_model.is_some();
        let real = if simulate { None } else { godwit_worker_agent::real_gpu_count() };
        let hardware = match real {
            Some(gpus @ 1..) => Hardware::Real { gpus },
            _ => Hardware::Simulated {
                nodes: shape.nodes.unwrap_or(if spread.is_some() { 3 } else { 2 }),
                gpus: shape.gpus.unwrap_or(8),
                model: shape.gpu_model.clone().unwrap_or_else(|| DEFAULT_GPU_MODEL.into()),
            },
        };
        let regions = shape.regions.clone().unwrap_or_default();
        let tuning = Table::try_from(&shape.tuning)?;
        folder.write(SAVED_FILE, &toml::to_string(&Saved { version: SAVED_VERSION, shape })?)?;
        Ok(Self { coordinators, hardware, regions, spread, store, bucket, tuning, allow_chaos })
    }

    pub(super) fn nodes(&self) -> Vec<NodeName> {
        let count = match self.hardware {
            Hardware::Real { .. } => 1,
            Hardware::Simulated { nodes, .. } => nodes,
        };
        (1..=count).map(|n| format!("node-{n}").parse().expect("a valid name")).collect()
    }

    /// Each daemon's role, name and settings file.
    pub(super) fn daemons(
        &self,
        folder: &Folder,
        registry: &Registry,
    ) -> Vec<(Role, String, Table)> {
        let mut daemons = Vec::new();
        let mut add = |role, name: &str, data_dir: String, more: Table| {
            let mut settings = toml::toml! { name = name  data_dir = data_dir };
            settings.extend(self.bucket.clone());
            settings.extend(self.allow_chaos.then(|| ("allow_chaos".to_owned(), true.into())));
            settings.extend(more);
            daemons.push((role, name.to_owned(), settings));
        };

        let members: Vec<_> = (1..=self.coordinators).map(coordinator_name).collect();
        let mut shared = registry.connection(&Identity::Coordinator);
        shared.extend(self.tuning.clone());
        shared.insert("http_listen".into(), "127.0.0.1:0".into());
        shared.insert("members".into(), members.clone().into());
        shared.insert("store".into(), self.store.clone().into());
        for (position, name) in members.iter().enumerate() {
            let mut settings = shared.clone();
            if let Some(region) = self.spread.as_ref().map(|spread| spread.region(position)) {
                settings.extend(toml::toml! { region = region  network = "wan" });
            }
            add(Role::Coordinator, name, folder.coordinator_data(name), settings);
        }

        let mut regions = self.regions.iter().cycle();
        for (index, node) in self.nodes().into_iter().enumerate() {
            let mut settings = toml::toml! { address = "127.0.0.1"  jobs_as_agent = true };
            settings.extend(registry.connection(&Identity::Node(node.clone())));
            if let Some(region) = regions.next() {
                settings.insert("region".into(), region.as_str().into());
            }
            if let Hardware::Simulated { gpus, model, .. } = &self.hardware {
                // Two nodes of one region to a rack.
                let regions = self.regions.len().max(1);
                let rack = index / (2 * regions) * regions + index % regions + 1;
                settings.insert("rack".into(), format!("rack-{rack}").into());
                settings.insert("spot".into(), true.into());
                settings.insert("switch_mig".into(), true.into());
                settings.insert("simulate_gpus".into(), (*gpus).into());
                settings.insert("gpu_model".into(), model.as_str().into());
            }
            add(Role::Agent, node.as_str(), folder.node_data(&node), settings);
        }
        daemons
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: u32, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        write!(f, "{} and ", count(self.coordinators, "coordinator"))?;
        match &self.hardware {
            Hardware::Real { gpus } => write!(f, "this machine's {}.", count(*gpus as u32, "GPU")),
            Hardware::Simulated { nodes, gpus, model } => write!(
                f,
                "{} of {gpus} x {model}.\nThe GPUs are simulated. Jobs are real, and run as you.",
                count(*nodes, "node"),
            ),
        }?;
        self.spread.iter().try_for_each(|spread| write!(f, "\n{}", spread.describe()))
    }
}
