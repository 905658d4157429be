//! `godwit dev`: a whole cluster on one machine, made of the processes that production runs.
//!
//! It starts them, says when they are ready, and stops them. It never restarts one, so that killing
//! a process is a real experiment.

mod children;
mod folder;
mod http;
mod logins;
mod nats;
mod plan;
mod prometheus;
mod ready;
mod regions;
mod relay;
mod scratch;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use godwit_bus::Identity;
use godwit_events::NodeName;

pub(crate) use self::children::quoted;
use self::children::{Children, Role};
use self::folder::Folder;
use self::http::Entrance;
use self::plan::{Plan, Shape};
pub(crate) use self::scratch::Scratch;
use crate::config::default_dev_dir;
use crate::daemon::StopSignals;

// Together these leave room within the 15 s in which everything is promised to stop.
const DAEMON_GRACE: Duration = Duration::from_secs(3);
const JOB_GRACE: Duration = Duration::from_secs(5);
const NATS_GRACE: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  godwit dev                                  this machine's GPUs, or simulated ones if it has none
  godwit dev --nodes 4 --regions east,west    four simulated nodes of 8 GPUs
  godwit dev --regions a,b,c                  a coordinator, NATS server and store in each
  godwit dev --store s3://bucket/trial        with the credentials in the AWS_ variables
  godwit dev --dir /tmp/trial                 then export GODWIT_CONFIG=/tmp/trial/client.toml

A folder that was used before resumes its cluster, and flags that are left out keep their values.";

#[derive(Clone, Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DevArgs {
    /// The cluster's folder [default: ~/.local/state/godwit/dev, where other commands look]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    shape: Shape,
}

pub(crate) fn run(args: DevArgs) -> Result<()> {
    let nats_server = nats::find()?;
    let folder = Folder::claim(&args.dir.clone().map_or_else(default_dev_dir, Ok)?)?;
    let plan = Plan::settle(args.shape, &folder)?;
    // Nodes that this run leaves out still have jobs if the last run was killed.
    stop_jobs(&folder, &plan.nodes())?;

    // One thread, because each child is set to die with the thread that started it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut signals = StopSignals::listen()?;
        let mut children = Children::new(&folder)?;
        let serve = async {
            let entrance = start(&nats_server, &folder, &plan, &mut children).await?;
            say(banner(&folder, &plan, &entrance, args.dir.is_some()));
            loop {
                let death = children.next_death().await;
                say(format_args!("{death}. To start it again: {}", death.command));
            }
        };
        let served: Result<()> = tokio::select! {
            failed = serve => failed,
            _ = signals.next() => Ok(()),
        };
        if served.is_ok() {
            say("Stopping. Jobs that are running will run again at the next start.");
        }
        served.and(stop(&folder, &mut children).await)
    })
}

async fn start(
    program: &Path,
    folder: &Folder,
    plan: &Plan,
    children: &mut Children,
) -> Result<Entrance> {
    let mut registry = logins::prepare(folder, plan)?;
    let servers = match &plan.spread {
        Some(spread) => spread.start_nats(program, folder, children).await?,
        None => {
            let lone = nats::Launch {
                program,
                folder,
                name: "nats",
                region: None,
                more: &|_| String::new(),
            };
            vec![lone.start(children).await?.0]
        }
    };
    logins::move_to(&mut registry, folder, servers)?;
    let mut cluster = ready::Watch::open(&registry).await?;
    prometheus::prepare(folder)?;
    for (role, name, mut settings) in plan.daemons(folder, &registry) {
        settings.extend(prometheus::settings_of(&name, folder));
        folder.write(&format!("{name}.toml"), &settings.to_string())?;
        let region = settings.get("region").and_then(toml::Value::as_str);
        start_daemon(children, folder, role, &name, region)?;
    }
    tokio::select! {
        ready = cluster.until_ready(plan) => {
            ready.with_context(|| format!("see the logs in {}", folder.logs().display()))?;
        }
        death = children.next_death() => return Err(death.into_error()),
    }
    let entrance = Entrance::record(folder, &cluster.client).await?;
    folder
        .announce(&children.listing(), &registry.connection(&Identity::Admin(logins::admin())))?;
    Ok(entrance)
}

fn start_daemon(
    children: &mut Children,
    folder: &Folder,
    role: Role,
    name: &str,
    region: Option<&str>,
) -> Result<()> {
    let godwit = std::env::current_exe().context("cannot find the godwit executable")?;
    let file = format!("{}/{name}.toml", folder.root());
    children.start(role, name, region, &godwit, &[role.as_str(), "--config", &file]).map(drop)
}

/// Agents go before their jobs, which they would otherwise start again.
async fn stop(folder: &Folder, children: &mut Children) -> Result<()> {
    let withdrawn = folder.withdraw();
    children.stop(&[Role::Coordinator, Role::Agent], DAEMON_GRACE).await;
    children.stop(&[Role::Nats], NATS_GRACE).await;
    let began = Instant::now();
    let stopped = stop_jobs(folder, &[]);
    // A script may delete its temporary folder before it stops the cluster.
    let grace = JOB_GRACE.saturating_sub(began.elapsed());
    let strays = godwit_worker_agent::stop_strays(Path::new(&folder.nodes()), grace);
    stopped.and(strays).and(withdrawn)
}

/// Ends the jobs of every node that has used the folder, except those of `spared`.
fn stop_jobs(folder: &Folder, spared: &[NodeName]) -> Result<()> {
    let stop_node = |node: NodeName| {
        godwit_worker_agent::stop_jobs(Path::new(&folder.node_data(&node)), JOB_GRACE)
            .with_context(|| format!("cannot stop the jobs of {node}"))
    };
    let nodes = folder.known_nodes().into_iter().filter(|node| !spared.contains(node));
    thread::scope(|scope| {
        let stops: Vec<_> = nodes.map(|node| scope.spawn(move || stop_node(node))).collect();
        stops.into_iter().try_for_each(|stop| stop.join().expect("stopping jobs does not panic"))
    })
}

fn banner(folder: &Folder, plan: &Plan, entrance: &Entrance, needs_config: bool) -> String {
    let mut next = Vec::new();
    if needs_config {
        next.push(format!("export GODWIT_CONFIG={}", quoted(&folder.client_file())));
    }
    next.extend(["godwit run -- echo hello".into(), "godwit nodes".into()]);
    format!(
        "{} {plan}\nFiles and logs are in {}. Ctrl-C stops everything.\n\n\
         The dashboard, signed in as an admin:\n  {}\n\n\
         In another terminal, try:\n  {}\n",
        console::style("Godwit is ready:").green().bold(),
        folder.root(),
        entrance.link(),
        next.join("\n  "),
    )
}

/// The cluster must outlive a closed pipe or terminal.
fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}
