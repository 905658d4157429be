//! `godwit agent`: its settings, and their way into [`Config`].

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use godwit_bus::Servers;
use godwit_events::limits::MAX_NODE_GPUS;
use godwit_events::units::{ByteSize, Cpus};
use godwit_events::{NodeInfo, NodeName};
use godwit_worker_agent::{Config, ContainerSettings, Simulated};

use super::common::Common;
use super::gpus::GpuFlags;
use super::hooks::{self, Hooks};
use super::layers::{Layered, Settings};
use super::logging::Log;
use super::notices::NoticeFlags;
use crate::failure::usage;

pub(crate) const DEFAULT_GPU_MODEL: &str = "h100-80gb";

const EXAMPLES: &str = "\
Examples:
  godwit agent --nats nats://bus:4222 --data-dir /var/lib/godwit-agent --region east --spot
  godwit agent --config /etc/godwit/agent.toml --spot-provider aws
  godwit agent --name trial --data-dir /tmp/trial --simulate-gpus 4 --gpu-model a100-40gb";

pub(crate) type AgentArgs = Layered<AgentSettings>;

#[derive(Clone, Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct AgentSettings {
    #[command(flatten)]
    common: Common<NodeName>,
    /// Where this node mounts the cluster's store [default: where the coordinators do]
    #[arg(long, env = "GODWIT_STORE", value_name = "DIR|URL", value_parser = super::store_location)]
    store: Option<String>,
    /// Where the other nodes of a gang reach this one
    #[arg(long, env = "GODWIT_ADDRESS", value_name = "HOST", value_parser = place_name)]
    address: Option<String>,
    /// The node's region. A gang stays within one
    #[arg(long, env = "GODWIT_REGION", default_value = "default", value_parser = place_name)]
    region: String,
    /// The node's zone, for `within: zone`
    #[arg(long, env = "GODWIT_ZONE", value_parser = place_name)]
    zone: Option<String>,
    /// The node's rack, for `within: rack`
    #[arg(long, env = "GODWIT_RACK", value_parser = place_name)]
    rack: Option<String>,
    /// The node's pool [default: made from its region, GPU model and --spot]
    #[arg(long, env = "GODWIT_POOL", value_parser = place_name)]
    pool: Option<String>,
    /// The machine can be reclaimed [default: true with --spot-provider, else false]
    #[arg(long, env = "GODWIT_SPOT", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    spot: Option<bool>,
    #[command(flatten)]
    notices: NoticeFlags,
    /// The CPUs that jobs may reserve [default: all]
    #[arg(long, env = "GODWIT_CPUS", value_name = "N")]
    cpus: Option<Cpus>,
    /// The memory that jobs may reserve [default: all]
    #[arg(long, env = "GODWIT_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Put each job in a cgroup of its own, with its limits, where the agent may create one
    #[arg(long, env = "GODWIT_CGROUPS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", default_value_t = true)]
    #[arg(value_parser = BoolishValueParser::new())]
    cgroups: bool,
    /// Run every job as the agent's own user, with no wall between tenants
    #[arg(long, env = "GODWIT_JOBS_AS_AGENT", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", default_value_t = false)]
    #[arg(value_parser = BoolishValueParser::new())]
    jobs_as_agent: bool,
    /// The uids for tenants whose terms name no user [default: 1900000000-1999999999]
    #[arg(long, env = "GODWIT_JOB_UIDS", value_name = "FIRST-LAST", value_parser = uid_range)]
    job_uids: Option<RangeInclusive<u32>>,
    /// Holds a file TENANT/NAME for each secret [default: secrets, in the data folder]
    #[arg(long, env = "GODWIT_SECRETS_DIR", value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// For jobs with an image: docker, podman, a path to either, or none [default: whichever answers]
    #[arg(long, env = "GODWIT_CONTAINER_ENGINE", value_name = "PROGRAM")]
    container_engine: Option<String>,
    /// The folders from which containers may mount, such as /scratch,/data:ro [default: none]
    #[arg(long, env = "GODWIT_CONTAINER_MOUNTS", value_name = "DIR[:ro]", value_delimiter = ',')]
    container_mounts: Vec<String>,
    /// Offer this many simulated GPUs in place of the real ones. Jobs still really run
    #[arg(long, env = "GODWIT_SIMULATE_GPUS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MAX_NODE_GPUS as i64))]
    simulate_gpus: Option<u32>,
    /// The model of the simulated GPUs [default: h100-80gb]
    #[arg(long, env = "GODWIT_GPU_MODEL", value_name = "MODEL", value_parser = gpu_model)]
    gpu_model: Option<String>,
    #[command(flatten)]
    gpus: GpuFlags,
}

impl Settings for AgentSettings {
    const FILE_VARIABLE: &'static str = "GODWIT_AGENT_CONFIG";
}

/// A model that can be simulated.
pub(crate) fn gpu_model(text: &str) -> Result<String> {
    let model = text.trim().to_lowercase();
    godwit_worker_agent::check_simulated_model(&model)?;
    Ok(model)
}

/// A region, zone, rack, pool or address.
pub(crate) fn place_name(text: &str) -> Result<String, &'static str> {
    NodeInfo::check_word(text.trim()).map(|()| text.trim().to_owned())
}

fn uid_range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let number = |text: &str| text.trim().parse::<u32>().ok();
    let ends = text.split_once('-').or_else(|| text.split_once(".."));
    match ends.and_then(|(first, last)| number(first).zip(number(last))) {
        None => Err("is not a range of uids; write one such as 200000-299999"),
        Some((first, last)) if first > last => Err("is empty; write the lower uid first"),
        Some((..1000, _)) => Err("holds the system's own uids; start at 1000 or above"),
        Some((_, u32::MAX)) => Err("ends with a number that is no uid; end below 4294967295"),
        Some((first, last)) => Ok(first..=last),
    }
}

fn holds_login(word: &str) -> bool {
    let urls = word.strip_prefix("--nats=").unwrap_or(word);
    urls.parse::<Servers>().is_ok_and(|servers| servers.has_secret())
}

pub(crate) fn agent(args: AgentArgs) -> Result<()> {
    let (mut config, log, allow_chaos) = configure(&args)?;
    let hooks = allow_chaos.then(|| Hooks::of_agent(&mut config)).transpose()?;
    super::serve(log, |shutdown| hooks::around(hooks, godwit_worker_agent::run(config, shutdown)))
}

/// What an agent would make of this settings file and of this process's variables.
pub(crate) fn agent_config(file: &Path) -> Result<Config> {
    Ok(configure(&AgentArgs::of_file(file)?)?.0)
}

/// The last is whether it allows chaos.
fn configure(args: &AgentArgs) -> Result<(Config, Log, bool)> {
    let settings = args.resolve()?;
    let simulate = match (settings.simulate_gpus, settings.gpu_model) {
        (Some(gpus), model) => {
            Some(Simulated { gpus, model: model.unwrap_or_else(|| DEFAULT_GPU_MODEL.into()) })
        }
        (None, None) => None,
        (None, Some(_)) => {
            let advice = "gpu_model: is for simulated GPUs; set simulate_gpus too, or remove it";
            return Err(usage(advice));
        }
    };
    let name = settings.common.name()?;
    let log = settings.common.log("node", name.as_str());
    let servers = settings.common.servers()?.near(&settings.region);
    let has_walls = !settings.jobs_as_agent && rustix::process::geteuid().is_root();
    if has_walls && std::env::args_os().any(|word| holds_login(&word.to_string_lossy())) {
        return Err(usage(
            "--nats: every job could read a password on the command line; put the URL in the \
             --config file, or in GODWIT_NATS",
        ));
    }
    let store_access = settings.common.bucket.access()?;
    let mut private_files = store_access.private_files();
    private_files.extend(args.file().filter(|_| servers.has_secret()));
    let notices = settings.notices.settings()?;
    let config = Config {
        name,
        servers,
        data_dir: settings.common.data_dir,
        store: settings.store,
        store_access,
        address: settings.address,
        region: settings.region,
        zone: settings.zone,
        rack: settings.rack,
        pool: settings.pool,
        spot: settings.spot.unwrap_or(notices.provider.is_some()),
        notices,
        cpus: settings.cpus,
        memory: settings.memory,
        simulate,
        gpus: settings.gpus.into(),
        containers: ContainerSettings {
            engine: settings.container_engine,
            mounts: settings.container_mounts,
        },
        cgroups: settings.cgroups,
        jobs_as_agent: settings.jobs_as_agent,
        job_uids: settings.job_uids.unwrap_or(Config::JOB_UIDS),
        secrets_dir: settings.secrets_dir,
        private_files,
        telemetry: settings.common.telemetry.settings()?,
        stand_in: None,
    };
    Ok((config, log, settings.common.allow_chaos))
}
