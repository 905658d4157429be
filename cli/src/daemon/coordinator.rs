//! `godwit coordinator`: its settings, and their way into [`Config`].

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgAction;
use godwit_bus::StreamSettings;
use godwit_coordinator::{Config, Network};
use godwit_events::units::{ByteSize, Span};
use godwit_events::{CoordinatorName, InvalidName};
use tokio::runtime::Builder;

use super::common::{Common, DEFAULT_NATS};
use super::hooks::{self, Hooks};
use super::http::HttpFlags;
use super::layers::{Layered, Settings};
use super::{place_name, store_location};
use crate::failure::usage;

const EXAMPLES: &str = "\
Examples:
  godwit coordinator --data-dir /var/lib/godwit --store /mnt/shared/godwit
  godwit coordinator --name a --members a,b,c --nats nats://bus:4222 \\
      --data-dir /var/lib/godwit --store s3://bucket/godwit
  godwit coordinator --config /etc/godwit/coordinator.toml";

pub(crate) type CoordinatorArgs = Layered<CoordinatorSettings>;

#[derive(Clone, Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct CoordinatorSettings {
    #[command(flatten)]
    common: Common<CoordinatorName>,
    /// The 1, 3 or 5 that form the cluster, with commas between [default: this one alone]
    #[arg(long, env = "GODWIT_MEMBERS", value_name = "NAME,..", value_parser = member)]
    #[arg(value_delimiter = ',', action = ArgAction::Set)]
    members: Vec<CoordinatorName>,
    /// The region that it runs in
    #[arg(long, env = "GODWIT_REGION", value_name = "NAME", value_parser = place_name)]
    #[arg(default_value_t = defaults().region)]
    region: String,
    /// The region that the leader should be in, the same on every coordinator [default: any]
    #[arg(long, env = "GODWIT_LEADER_REGION", value_name = "NAME", value_parser = place_name)]
    leader_region: Option<String>,
    /// The folder or bucket for checkpoints, logs and history, or REGION=STORE,.. (required)
    #[arg(long, env = "GODWIT_STORE", value_name = "DIR|URL", value_parser = store_location)]
    store: String,
    /// Fits Raft's timeouts to the links between coordinators: lan or wan
    #[arg(long, env = "GODWIT_NETWORK", value_name = "KIND", default_value = "lan")]
    network: Network,
    /// How long a node may be silent before its jobs are placed elsewhere
    #[arg(long, env = "GODWIT_NODE_TIMEOUT", value_name = "TIME")]
    #[arg(default_value_t = defaults().node_timeout)]
    node_timeout: Span,
    /// How far the Raft log grows between snapshots
    #[arg(long, env = "GODWIT_SNAPSHOT_BYTES", value_name = "SIZE")]
    #[arg(default_value_t = defaults().snapshot_bytes)]
    snapshot_bytes: ByteSize,
    /// The pause before a failed job's first retry. It doubles with each failure
    #[arg(long, env = "GODWIT_RETRY_BACKOFF", value_name = "TIME")]
    #[arg(default_value_t = defaults().scheduling.retry_backoff)]
    retry_backoff: Span,
    /// The longest pause before a retry
    #[arg(long, env = "GODWIT_MAX_RETRY_BACKOFF", value_name = "TIME")]
    #[arg(default_value_t = defaults().scheduling.max_retry_backoff)]
    max_retry_backoff: Span,
    /// How long a node that could not start a job is given no other
    #[arg(long, env = "GODWIT_FAULT_COOLDOWN", value_name = "TIME")]
    #[arg(default_value_t = defaults().scheduling.fault_cooldown)]
    fault_cooldown: Span,
    /// The time between TERM and KILL when a job is ended
    #[arg(long, env = "GODWIT_KILL_GRACE", value_name = "TIME")]
    #[arg(default_value_t = defaults().scheduling.kill_grace)]
    kill_grace: Span,
    /// How long a finished job stays in `godwit ls --all`
    #[arg(long, env = "GODWIT_FINISHED_RETENTION", value_name = "TIME")]
    #[arg(default_value_t = defaults().scheduling.finished_retention)]
    finished_retention: Span,
    /// The most finished jobs that stay there
    #[arg(long, env = "GODWIT_MAX_FINISHED_JOBS", value_name = "N")]
    #[arg(default_value_t = defaults().scheduling.max_finished_jobs)]
    max_finished_jobs: usize,
    /// How many events each feed keeps in JetStream
    #[arg(long, env = "GODWIT_FEED_EVENTS", value_name = "N")]
    #[arg(default_value_t = StreamSettings::default().feed_events)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    feed_events: u32,
    /// Copies of each JetStream stream [default: 3 if NATS is a cluster, else 1]
    #[arg(long, env = "GODWIT_STREAM_REPLICAS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    stream_replicas: Option<u8>,
    #[command(flatten)]
    http: HttpFlags,
}

impl Settings for CoordinatorSettings {
    const FILE_VARIABLE: &'static str = "GODWIT_COORDINATOR_CONFIG";
}

fn member(text: &str) -> Result<CoordinatorName, InvalidName> {
    text.trim().parse()
}

/// The library's defaults, so that `--help` cannot drift from them.
pub(crate) fn defaults() -> Config {
    let name = "unnamed".parse().expect("a valid name");
    let servers = DEFAULT_NATS.parse().expect("a valid address");
    Config::new(name, servers, PathBuf::new(), String::new())
}

/// For the commands that run in a stopped coordinator's place.
pub(crate) fn coordinator_config(args: &CoordinatorArgs) -> Result<Config> {
    config_of(args.resolve()?)
}

fn config_of(settings: CoordinatorSettings) -> Result<Config> {
    let name = settings.common.name()?;
    let servers = settings.common.servers()?.near(&settings.region);
    let mut config = Config::new(name, servers, settings.common.data_dir, settings.store);
    if !settings.members.is_empty() {
        config.members = settings.members;
    }
    config.store_access = settings.common.bucket.access()?;
    config.region = settings.region;
    config.leader_region = settings.leader_region;
    config.telemetry = settings.common.telemetry.settings()?;
    config.http = settings.http.config()?;
    config.network = settings.network;
    config.node_timeout = settings.node_timeout;
    config.snapshot_bytes = settings.snapshot_bytes;
    let replicas = settings.stream_replicas.map(usize::from);
    config.streams = Some(StreamSettings { replicas, feed_events: settings.feed_events });
    config.scheduling.retry_backoff = settings.retry_backoff;
    config.scheduling.kill_grace = settings.kill_grace;
    config.scheduling.finished_retention = settings.finished_retention;
    config.scheduling.max_finished_jobs = settings.max_finished_jobs;
    config.scheduling.max_retry_backoff = settings.max_retry_backoff;
    config.scheduling.fault_cooldown = settings.fault_cooldown;
    config.checked().map_err(usage)
}

/// With only as many as a small machine has cores, a long step could keep Raft from its heartbeats.
const LEAST_THREADS: usize = 4;

pub(crate) fn coordinator(args: CoordinatorArgs) -> Result<()> {
    let settings = args.resolve()?;
    let mut config = config_of(settings.clone())?;
    let log = settings.common.log("coordinator", config.name.as_str());
    let hooks =
        settings.common.allow_chaos.then(|| Hooks::of_coordinator(&mut config)).transpose()?;
    crate::allocator::expect_a_large_state();
    let threads = std::thread::available_parallelism().map_or(0, usize::from).max(LEAST_THREADS);
    super::serve_on(Builder::new_multi_thread().worker_threads(threads), log, |shutdown| {
        hooks::around(hooks, godwit_coordinator::run(config, shutdown))
    })
}
