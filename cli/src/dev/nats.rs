//! Finding a nats-server, and starting it on a free loopback port.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::children::{Children, Role};
use super::folder::Folder;
use crate::access::nats_conf::USERS;

const PROGRAM: &str = "nats-server";
const OLDEST: (u32, u32) = (2, 10);
pub(super) const SETTINGS_FILE: &str = "nats.conf";
/// Has the server take whichever port the kernel gives it, so no other program can get in between.
const ANY_PORT: i32 = -1;
const START_PATIENCE: Duration = Duration::from_secs(30);

const HOW_TO_GET_IT: &str = "\
To get it, do one of these:
  - install your system's package, if that is 2.10 or later: apt install nats-server
  - put a release from https://github.com/nats-io/nats-server/releases on PATH
  - in a checkout of Godwit, run ./x demo, which puts one in .tools/bin";

/// The first nats-server that is new enough.
pub(super) fn find() -> Result<PathBuf> {
    let mut unfit = String::new();
    for program in places().into_iter().map(|dir| dir.join(PROGRAM)).filter(|p| p.is_file()) {
        let trouble = match version(&program) {
            Some(version) if version >= OLDEST => return Ok(std::path::absolute(program)?),
            Some((major, minor)) => format!("is version {major}.{minor}"),
            None => "does not say its version".to_owned(),
        };
        unfit += &format!(" {} {trouble}.", program.display());
    }
    let (major, minor) = OLDEST;
    bail!(
        "found no {PROGRAM} {major}.{minor} or later on PATH, in /usr/sbin or in a .tools/bin \
         folder.{unfit}\n{HOW_TO_GET_IT}"
    )
}

fn places() -> Vec<PathBuf> {
    let mut places: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // Debian puts it here, which only root has on PATH.
    places.push("/usr/sbin".into());
    for start in [env::current_dir(), env::current_exe()].into_iter().flatten() {
        places.extend(start.ancestors().map(|dir| dir.join(".tools/bin")));
    }
    let mut seen = std::collections::HashSet::new();
    places.retain(|place| seen.insert(place.clone()));
    places
}

/// Reads `nats-server: v2.10.27`.
fn version(program: &Path) -> Option<(u32, u32)> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.split_whitespace().last()?.trim_start_matches('v').split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Returns the server's URL. The port of the last run is tried first, so that agents and clients
/// which were given that address find the cluster again.
pub(super) async fn start(
    program: &Path,
    folder: &Folder,
    children: &mut Children<'_>,
) -> Result<String> {
    let settings = folder.read(SETTINGS_FILE)?.unwrap_or_default();
    let last_port = settings.lines().find_map(|line| line.strip_prefix("port: ")?.parse().ok());
    let port = match start_on(last_port.unwrap_or(ANY_PORT), program, folder, children).await {
        Err(_) if last_port.is_some() => {
            children.stop(&[Role::Nats], Duration::ZERO).await;
            start_on(ANY_PORT, program, folder, children).await?
        }
        started => started?,
    };
    write_settings(folder, port)?;
    Ok(format!("nats://127.0.0.1:{port}"))
}

async fn start_on(
    port: i32,
    program: &Path,
    folder: &Folder,
    children: &mut Children<'_>,
) -> Result<i32> {
    let settings = write_settings(folder, port)?;
    let args = ["--config", &settings, "--ports_file_dir", "."];
    let pid = children.start(Role::Nats, "nats", program, &args)?;
    // The server writes this once it listens.
    let ports_file = format!("{PROGRAM}_{pid}.ports");
    let listening = async {
        loop {
            if let Some(port) = folder.read(&ports_file)?.as_deref().and_then(client_port) {
                return folder.remove(&ports_file).map(|()| port);
            }
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        port = timeout(START_PATIENCE, listening) => {
            port.with_context(|| format!("{PROGRAM} did not start to listen"))?
        }
        death = children.next_death() => Err(death.into_error()),
    }
}

fn write_settings(folder: &Folder, port: i32) -> Result<String> {
    folder
        .write(SETTINGS_FILE, &format!("host: \"127.0.0.1\"\nport: {port}\ninclude \"{USERS}\"\n"))
}

/// `None` while the file is half written.
fn client_port(ports_file: &str) -> Option<i32> {
    #[derive(Deserialize)]
    struct Ports {
        nats: Vec<String>,
    }
    let ports: Ports = serde_json::from_str(ports_file).ok()?;
    ports.nats.first()?.rsplit(':').next()?.parse().ok()
}
