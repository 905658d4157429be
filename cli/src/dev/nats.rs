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
use crate::access::nats_conf::{self, USERS};
use crate::access::registry::Server;

const PROGRAM: &str = "nats-server";
const OLDEST: (u32, u32) = (2, 10);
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

/// One server to start. Its settings go into `NAME.conf`.
pub(super) struct Launch<'a> {
    pub(super) program: &'a Path,
    pub(super) folder: &'a Folder,
    pub(super) name: &'a str,
    pub(super) region: Option<&'a str>,
    /// Further settings, given the port on which it takes routes.
    pub(super) more: &'a dyn Fn(i32) -> String,
}

#[derive(Clone, Copy)]
struct Ports {
    client: u16,
    routes: Option<u16>,
}

impl Launch<'_> {
    /// Also gives its port for routes, if it has one. The clients' port of the last run is tried
    /// first, so that those who were given that address find the cluster again.
    pub(super) async fn start(&self, children: &mut Children) -> Result<(Server, Option<u16>)> {
        let settings = self.folder.read(&self.file())?.unwrap_or_default();
        let last_port = settings.lines().find_map(|line| line.strip_prefix("port: ")?.parse().ok());
        let ports = match self.start_on(last_port.unwrap_or(ANY_PORT), children).await {
            Err(_) if last_port.is_some() => {
                children.kill(self.name).await;
                self.start_on(ANY_PORT, children).await?
            }
            started => started?,
        };
        self.write_settings(ports.client.into(), ports.routes.map_or(ANY_PORT, i32::from))?;
        let (url, region) =
            (format!("nats://127.0.0.1:{}", ports.client), self.region.map(String::from));
        Ok((Server { url, region, config: self.file() }, ports.routes))
    }

    async fn start_on(&self, port: i32, children: &mut Children) -> Result<Ports> {
        let settings = self.write_settings(port, ANY_PORT)?;
        let args = ["--config", &settings, "--ports_file_dir", "."];
        let pid = children.start(Role::Nats, self.name, self.region, self.program, &args)?;
        // The server writes this once it listens.
        let ports_file = format!("{PROGRAM}_{pid}.ports");
        let listening = async {
            loop {
                if let Some(ports) = self.folder.read(&ports_file)?.as_deref().and_then(ports_in) {
                    return self.folder.remove(&ports_file).map(|()| ports);
                }
                sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            ports = timeout(START_PATIENCE, listening) => {
                ports.with_context(|| format!("{PROGRAM} did not start to listen"))?
            }
            death = children.next_death() => Err(death.into_error()),
        }
    }

    fn file(&self) -> String {
        format!("{}.conf", self.name)
    }

    fn write_settings(&self, port: i32, route_port: i32) -> Result<String> {
        let streams = format!("{}/jetstream/{}", self.folder.root(), self.name);
        let more = nats_conf::jetstream(&streams, self.region.is_some()) + &(self.more)(route_port);
        let text = format!("host: \"127.0.0.1\"\nport: {port}\ninclude \"{USERS}\"\n{more}");
        self.folder.write(&self.file(), &text)
    }
}

/// `None` while the file is half written.
fn ports_in(file: &str) -> Option<Ports> {
    #[derive(Deserialize)]
    struct Urls {
        nats: Vec<String>,
        #[serde(default)]
        cluster: Vec<String>,
    }
    let port = |urls: &[String]| urls.first()?.rsplit(':').next()?.parse::<u16>().ok();
    let urls: Urls = serde_json::from_str(file).ok()?;
    Some(Ports { client: port(&urls.nats)?, routes: port(&urls.cluster) })
}
