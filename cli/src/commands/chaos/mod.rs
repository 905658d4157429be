//! `godwit chaos`: breaks a cluster on purpose, and checks that it kept its promises.

mod describe;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use godwit_bus::{BusError, CallError};
use godwit_chaos_tests::{Refusal, Scenario, Staging, Venue, Verdict, junit_of_failure, library};
use godwit_events::units::Span;
use serde_json::json;

use crate::config::ClusterFlags;
use crate::daemon::StopSignals;
use crate::failure::{CANCELLED, FAILED, TIMED_OUT, Unreachable, usage};
use crate::job_file;
use crate::show::table::{Table, cell};
use crate::show::{self, Format};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Put a cluster through a scenario's faults, and check what its clients and jobs saw
    Run(Box<RunArgs>),
    /// List the scenarios that are built in
    #[command(alias = "list", after_help = "Example:\n  godwit chaos ls")]
    Ls(Format),
    /// Print a scenario that is built in, as a start for your own
    #[command(after_help = "Example:\n  godwit chaos show partitions > mine.yaml")]
    Show {
        /// A name from `godwit chaos ls`
        name: String,
    },
}

#[derive(clap::Args)]
#[command(after_help = "\
It starts a cluster of its own on this machine, unless --staging is given. Exits 0 if every promise
held, 1 if one was broken, 3 if it was interrupted, and 4 if too few faults bit.

Examples:
  godwit chaos run leader
  godwit chaos run mine.yaml --seed 7 --junit chaos.xml
  godwit chaos run staging --staging --config admin.toml --tenant chaos")]
pub(super) struct RunArgs {
    /// A scenario file, - for standard input, or a name from `godwit chaos ls`
    scenario: PathBuf,
    /// Decides the jobs, the targets and any random order of faults [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Replaces the duration of a random scenario, and scales its min_faults to match
    #[arg(long, value_name = "TIME")]
    duration: Option<Span>,
    /// Keep the cluster's logs and the records in this new folder [default: only after a failure]
    #[arg(long, conflicts_with = "staging")]
    dir: Option<PathBuf>,
    /// Use the cluster that other commands use. Its daemons must have --allow-chaos
    #[arg(long)]
    staging: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => return run(*args).await,
        Command::Ls(format) => list(format)?,
        Command::Show { name } => show::print(built_in(&name).ok_or_else(|| unknown(&name))?.1)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(format: Format) -> Result<()> {
    let read = |(name, file): &(&str, &str)| Scenario::parse(file.as_bytes(), name);
    let all = library().iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let value: Vec<_> =
        all.iter().map(|it| json!({"name": it.name, "description": it.description})).collect();
    let rows = all.iter().map(|it| [cell(&it.name), cell(&it.description)]);
    format.print(&value, |_| Table::new(["NAME", "WHAT IT DOES"]).with(rows).to_string())
}

async fn run(args: RunArgs) -> Result<ExitCode> {
    let mut scenario = read(&args.scenario)?;
    if let Some(duration) = args.duration {
        scenario = scenario.lasting(duration).map_err(|why| usage(format!("--duration: {why}")))?;
    }
    let write_junit = |text: &str| {
        let Some(file) = &args.junit else { return Ok(()) };
        fs::write(file, text).map_err(|why| usage(format!("--junit: {}: {why}", file.display())))
    };
    // Now, so that a bad path costs no run, and no CI reads the last run's result as this one's.
    write_junit("")?;
    let seed = args.seed.map_or_else(|| getrandom::u32().map(u64::from), Ok)?;
    let mut signals = StopSignals::listen()?;
    let (venue, folder) = venue(&args)?;
    let place = folder.as_ref().map_or("the staging cluster".into(), |it| it.display().to_string());
    show::remark(format_args!("running {} with --seed {seed} in {place}", scenario.name));

    let interrupt = async {
        signals.next().await;
        show::remark("stopping; faults that are in force end when their time is up");
    };
    let say = |line: &str| show::remark(line);
    let outcome = godwit_chaos_tests::run(&scenario, seed, venue, &say, interrupt).await;
    let is_of_interest = match &outcome {
        Ok(report) => report.as_ref().is_some_and(|report| report.verdict != Verdict::Passed),
        Err(error) => !error.is::<Refusal>(),
    };
    match folder {
        Some(_) if is_of_interest => show::remark(format_args!("logs and records are in {place}")),
        Some(folder) if args.dir.is_none() => drop(fs::remove_dir_all(folder)),
        _ => {}
    }
    let Ok(Some(report)) = outcome else {
        let why = outcome.as_ref().map_or_else(|why| format!("{why:#}"), |_| "interrupted".into());
        write_junit(&junit_of_failure(&scenario.name, seed, &why))?;
        return outcome.map(|_| CANCELLED.into()).map_err(classify);
    };
    show::even_if_unread(args.format.print(&report, describe::report))?;
    write_junit(&report.junit())?;
    Ok(match report.verdict {
        Verdict::Passed => ExitCode::SUCCESS,
        Verdict::Incomplete => TIMED_OUT.into(),
        Verdict::Failed => FAILED.into(),
    })
}

/// A file comes before a built-in scenario of the same name.
fn read(path: &Path) -> Result<Scenario> {
    let word = path.to_string_lossy();
    let (name, bytes) = match built_in(&word).filter(|_| !path.is_file()) {
        Some((name, text)) => (name.into(), Ok(text.into())),
        None if word != "-" && !word.contains(['/', '.']) && !path.exists() => {
            return Err(unknown(&word));
        }
        None => (path.file_stem().unwrap_or_default().to_string_lossy(), job_file::bytes(path)),
    };
    let scenario = bytes.and_then(|bytes| Scenario::parse(&bytes, &name));
    scenario.map_err(|error| usage(format!("{}: {error}", job_file::name(path))))
}

fn built_in(word: &str) -> Option<(&'static str, &'static str)> {
    library().iter().copied().find(|(name, _)| name.eq_ignore_ascii_case(&word.replace('_', "-")))
}

fn unknown(word: &str) -> anyhow::Error {
    let names: Vec<_> = library().iter().map(|(name, _)| *name).collect();
    usage(format!("no scenario is named {word:?}; those built in are {}", names.join(", ")))
}

fn venue(args: &RunArgs) -> Result<(Venue, Option<PathBuf>)> {
    if args.staging {
        let target = args.cluster.resolve()?;
        let admin = target.admin.ok_or_else(|| {
            usage(format!(
                "only an admin may deal faults, and {} holds a tenant's login",
                target.source
            ))
        })?;
        let staging = Staging { servers: target.servers, admin, tenant: target.tenant };
        return Ok((Venue::Staging(staging), None));
    }
    if args.cluster.names_cluster() {
        return Err(usage("to break the cluster that those flags name, add --staging"));
    }
    let new_name = || format!("godwit-chaos-{:08x}", uuid::Uuid::new_v4().as_fields().0);
    let folder = args.dir.clone().unwrap_or_else(|| std::env::temp_dir().join(new_name()));
    let shown = folder.display();
    let found = fs::create_dir_all(&folder).and_then(|()| fs::read_dir(&folder));
    if found.map_err(|why| usage(format!("--dir: cannot use {shown}: {why}")))?.next().is_some() {
        return Err(usage(format!("--dir: {shown} is not empty; give a new folder")));
    }
    let godwit = std::env::current_exe().context("cannot find the godwit executable")?;
    Ok((Venue::Own { godwit, folder: folder.clone() }, Some(folder)))
}

/// Gives the library's errors the exit statuses that they have in every other command.
fn classify(error: anyhow::Error) -> anyhow::Error {
    match (error.downcast_ref(), error.downcast_ref()) {
        _ if error.is::<Refusal>() => usage(error),
        (Some(CallError::Refused(refusal)), _) => refusal.clone().into(),
        (_, Some(BusError::Login { .. })) => usage(error),
        (Some(CallError::Unreachable(_)), _) | (_, Some(BusError::Connect { .. })) => {
            Unreachable(format!("cannot reach the cluster\n  {error}")).into()
        }
        _ => error,
    }
}
