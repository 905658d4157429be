//! The cluster that a run starts for itself, through `godwit dev`.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use godwit_bus::Servers;
use rustix::process::Signal;
use serde::Deserialize;
use tokio::time::sleep;

use super::POLL;
use super::process::{Process, Recipe};
use super::site::Member;
use crate::hook::Role;
use crate::scenario::Shape;

/// `godwit dev` promises 15 s.
const STOP_PATIENCE: Duration = Duration::from_secs(60);
const LOG_TAIL_LINES: usize = 12;

/// Dropping it stops the cluster and its jobs.
pub(super) struct OwnCluster {
    folder: PathBuf,
    dev: Process,
    processes: BTreeMap<String, RefCell<Process>>,
    pub(super) members: Vec<Member>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(flatten)]
    member: Member,
    pid: i32,
}

impl Shape {
    /// What `godwit dev` will start, so that a fault with no target is refused before it does.
    pub(super) fn members(&self) -> Vec<Member> {
        let numbered = |role, prefix: &str, count| {
            let regions =
                self.regions.iter().cloned().map(Some).cycle().chain(std::iter::repeat(None));
            let member = |(n, region)| Member { role, name: format!("{prefix}-{n}"), region };
            (1..=count).zip(regions).map(member).collect()
        };
        let nats = match self.regions.len() as u64 {
            0 => vec![Member { role: Role::Nats, name: "nats".into(), region: None }],
            regions => numbered(Role::Nats, "nats", regions),
        };
        let coordinators = numbered(Role::Coordinator, "coordinator", self.coordinators);
        [nats, coordinators, numbered(Role::Agent, "node", self.nodes)].concat()
    }

    fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--coordinators={}", self.coordinators),
            format!("--nodes={}", self.nodes),
            format!("--gpus={}", self.gpus),
            format!("--node-timeout={}", self.node_timeout),
            // So that a run of minutes compacts its log, and a member that was away needs a snapshot.
            "--snapshot-bytes=64Ki".into(),
            "--retry-backoff=1s".into(),
            "--allow-chaos".into(),
        ];
        flags.extend(self.regions.first().map(|_| format!("--regions={}", self.regions.join(","))));
        flags.extend(self.region_delay.map(|delay| format!("--region-delay={delay}")));
        flags
    }
}

impl OwnCluster {
    pub(super) async fn start(godwit: &Path, folder: &Path, shape: &Shape) -> Result<Self> {
        let folder = folder.canonicalize()?;
        let mut words: Vec<OsString> =
            vec![godwit.into(), "dev".into(), "--dir".into(), folder.join("cluster").into()];
        words.extend(shape.flags().into_iter().map(OsString::from));
        // It looks for nats-server from the current folder up.
        let (here, log) = (std::env::current_dir()?, folder.join("dev.log"));
        let dev = Process::start(Recipe { words, folder: here, log, farewell: Signal::TERM })?;
        let mut own = Self { folder, dev, processes: BTreeMap::new(), members: Vec::new() };
        fs::create_dir_all(own.records())?;
        // `godwit dev` has a patience of its own.
        while !own.path("client.toml").exists() {
            if own.dev.has_ended() {
                bail!("the cluster did not start:\n{}", tail(own.dev.log()));
            }
            sleep(POLL).await;
        }
        let listed = fs::read(own.path("processes.json"))?;
        for Listed { member, pid } in serde_json::from_slice::<Vec<_>>(&listed)? {
            let log = own.path(&format!("logs/{}.log", member.name));
            let process = Process::adopt(pid, &log)
                .with_context(|| format!("{} ended as it started:\n{}", member.name, tail(&log)))?;
            own.processes.insert(member.name.clone(), process.into());
            own.members.push(member);
        }
        Ok(own)
    }

    pub(super) fn servers(&self) -> Result<Servers> {
        let settings: toml::Table = fs::read_to_string(self.path("client.toml"))?.parse()?;
        let nats = settings.get("nats").and_then(toml::Value::as_str);
        nats.context("client.toml names no server")?.parse().map_err(|why: String| anyhow!(why))
    }

    /// Within the folder of `godwit dev`.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join("cluster").join(name)
    }

    pub(super) fn jetstream(&self, server: &Member) -> PathBuf {
        self.path(&format!("jetstream/{}", server.name))
    }

    /// Where the jobs keep their own records, out of the cluster's hands.
    pub(super) fn records(&self) -> PathBuf {
        self.folder.join("jobs")
    }

    /// Not to be held across an await.
    pub(super) fn process(&self, member: &Member) -> RefMut<'_, Process> {
        self.processes[&member.name].borrow_mut()
    }
}

impl Drop for OwnCluster {
    fn drop(&mut self) {
        // `godwit dev` knows nothing of those that were started again, and an agent that still ran
        // would bring back the jobs that it stops.
        for process in self.processes.values_mut().map(RefCell::get_mut) {
            let _ = process.signal(Signal::KILL);
            process.ends_within(STOP_PATIENCE);
        }
        let _ = self.dev.signal(Signal::TERM);
        self.dev.ends_within(STOP_PATIENCE);
    }
}

pub(super) fn tail(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
}
