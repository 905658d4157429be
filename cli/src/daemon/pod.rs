//! `godwit pod`: the programs in the pod of a job on Kubernetes. The bridge writes their arguments.

use std::path::PathBuf;

use anyhow::Result;
use godwit_bus::{Authority, Servers};
use godwit_events::agent::pod::{BERTH_VARIABLE, Berth, ROOT};
use godwit_events::codec::{self, DecodeError};
use godwit_events::units::Span;
use godwit_worker_agent::{Config, pod};

use super::StoreFlags;
use super::json_log::JsonLines;
use super::logging::{Log, LogFormat, LogLevel};

#[derive(clap::Args)]
pub(crate) struct PodArgs {
    /// Where the pod's own volume is
    #[arg(long, default_value = ROOT, global = true)]
    root: PathBuf,
    #[command(subcommand)]
    part: Part,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Be the agent of the pod's one member
    Sidecar(Box<SidecarArgs>),
    /// Wait until the sidecar has set the job up
    Ready,
    /// Run the job
    Job {
        /// How long the job has to end once the pod is being deleted
        #[arg(long)]
        grace: Span,
    },
}

#[derive(clap::Args)]
struct SidecarArgs {
    /// The member, as JSON
    #[arg(long, env = BERTH_VARIABLE, value_parser = berth)]
    berth: Berth,
    /// The NATS servers, with a bridge's login
    #[arg(long, env = "GODWIT_NATS", value_name = "URLS", hide_env_values = true)]
    nats: Servers,
    /// The authority that signed the servers' certificate: a PEM file, or its text
    #[arg(long, env = "GODWIT_CA", value_name = "PEM")]
    ca: Option<Authority>,
    /// Where the pod mounts the cluster's store [default: where the coordinators do]
    #[arg(long, env = "GODWIT_STORE", value_name = "DIR|URL", value_parser = super::store_location)]
    store: Option<String>,
    #[command(flatten)]
    bucket: StoreFlags,
    /// off, error, warn, info, debug or trace
    #[arg(long, env = "GODWIT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// text, or json for one object a line
    #[arg(long, env = "GODWIT_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

fn berth(text: &str) -> Result<Berth, DecodeError> {
    codec::from_json(text.as_bytes())
}

pub(crate) fn pod(PodArgs { root, part }: PodArgs) -> Result<()> {
    match part {
        Part::Sidecar(args) => sidecar(root, *args),
        Part::Ready => {
            pod::await_set_up(&root);
            Ok(())
        }
        Part::Job { grace } => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(pod::run_job(&root, grace))
        }
    }
}

fn sidecar(root: PathBuf, args: SidecarArgs) -> Result<()> {
    let SidecarArgs { berth, nats, ca, store, bucket, log_level, log_format } = args;
    let servers = nats.trusting(ca).near(&berth.region);
    let store_access = bucket.access()?;
    let config = Config { store, store_access, ..Config::new(berth.node.clone(), servers, root) };
    let json = JsonLines("node", berth.node.as_str().into());
    let log = Log { level: log_level, format: log_format, json };
    super::serve(log, |shutdown| pod::run_sidecar(config, berth, shutdown))
}
