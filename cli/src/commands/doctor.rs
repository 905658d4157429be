//! `godwit doctor`: checks that run side by side, each with a time limit and a remedy.

mod cluster;
mod events;
mod machine;
mod node;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use godwit_events::units::Span;
use serde::Serialize;

use crate::config::ClusterFlags;
use crate::daemon;
use crate::failure::{FAILED, usage};
use crate::show::{self, Format, text};

#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 if it finds a fault. A warning is something that Godwit can work without.

Examples:
  godwit doctor                                       as a user
  sudo godwit doctor --agent /etc/godwit/agent.toml   on a node, whether or not its agent runs")]
pub(super) struct Args {
    /// Check this machine as a node, with its agent's settings file [env: GODWIT_AGENT_CONFIG]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nats", "config", "tenant"])]
    agent: Option<PathBuf>,
    /// How long to wait for each thing to answer
    #[arg(long, value_name = "TIME", default_value = "5s")]
    timeout: Span,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Clone, Serialize)]
struct Finding {
    verdict: Verdict,
    message: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    /// It does not apply here, or depends on a check that failed.
    Skipped,
    Warning,
    Fault,
}

impl Verdict {
    fn because(self, message: impl ToString) -> Finding {
        Finding { verdict: self, message: message.to_string(), remedy: None }
    }
}

impl Finding {
    fn remedy(self, remedy: impl ToString) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }
}

/// `None` if it took longer. It is left to its thread, which does not keep the command alive.
async fn blocking<T: Send + 'static>(
    limit: Span,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    tokio::time::timeout(limit.as_duration(), tokio::task::spawn_blocking(work)).await.ok()?.ok()
}

pub(super) async fn execute(args: Args) -> Result<ExitCode> {
    let limit = args.timeout;
    if limit == Span::ZERO {
        return Err(usage("--timeout: write more than 0s"));
    }
    let named = std::env::var_os("GODWIT_AGENT_CONFIG").filter(|file| !file.is_empty());
    let agent = args.agent.or(named.map(PathBuf::from));
    let agent = agent.map(|file| daemon::agent_config(&file)).transpose()?;
    let agent = agent.as_ref();
    let of_cluster = async {
        match agent {
            Some(agent) => node::check(agent, limit).await,
            None => cluster::check(&args.cluster, limit).await,
        }
    };
    let (driver, cgroups, containers, [bus, clock, store], events, notices) = tokio::join!(
        machine::driver(agent, limit),
        machine::cgroups(agent, limit),
        machine::containers(agent, limit),
        of_cluster,
        events::check(&args.cluster, agent.is_some(), limit),
        node::notices(agent, limit),
    );
    let checks = [
        ("driver", driver),
        ("cgroups", cgroups),
        ("containers", containers),
        ("bus", bus),
        ("clock", clock),
        ("store", store),
        ("events", events),
        ("notices", notices),
    ];
    let checks = checks.map(|(name, finding)| Check { name, finding });
    show::even_if_unread(args.format.print(&checks[..], |all| all.iter().map(describe).collect()))?;
    let has_fault = checks.iter().any(|check| check.finding.verdict == Verdict::Fault);
    Ok(if has_fault { FAILED.into() } else { ExitCode::SUCCESS })
}

fn describe(Check { name, finding }: &Check) -> String {
    let verdict = match finding.verdict {
        Verdict::Ok => style("ok").green(),
        Verdict::Skipped => style("skipped").dim(),
        Verdict::Warning => style("warning").yellow(),
        Verdict::Fault => style("fault").red().bold(),
    };
    let remedy = finding.remedy.iter().map(|remedy| format!("fix: {remedy}"));
    let lines = finding.message.lines().map(|line| line.trim().to_owned()).chain(remedy);
    let lines: Vec<_> = lines.map(|line| text::printable(&line)).collect();
    format!("{name:12}{verdict:9}{}\n", lines.join(&format!("\n{:21}", "")))
}
