//! The folder that holds a development cluster, and the lock that keeps it to one `godwit dev`.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use godwit_events::NodeName;
use toml::Table;

use super::children::Listed;
use crate::access::private;
use crate::failure::Usage;

const CLIENT_FILE: &str = "client.toml";
const PROCESSES_FILE: &str = "processes.json";
const LOCK_FILE: &str = "dev.lock";

pub(super) struct Folder {
    /// Absolute, and text because it goes into TOML files.
    root: String,
    /// The kernel lets go of it however this process ends.
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, locks it, and withdraws what a killed run left behind.
    pub(super) fn claim(dir: &Path) -> Result<Self> {
        let root = create(dir)
            .map_err(|error| Usage(format!("--dir: cannot use {}: {error}", dir.display())))?;
        let lock_path = format!("{root}/{LOCK_FILE}");
        let lock = File::options().append(true).create(true).mode(0o600).open(&lock_path);
        let lock = lock.with_context(|| format!("cannot open {lock_path}"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "another `godwit dev` (pid {}) is running in {root}; use its cluster, stop it, or \
                 give a new --dir",
                fs::read_to_string(&lock_path).unwrap_or_default().trim()
            ),
            Err(TryLockError::Error(error)) => bail!("cannot lock {lock_path}: {error}"),
        }
        fs::write(&lock_path, format!("{}\n", std::process::id()))
            .with_context(|| format!("cannot write {lock_path}"))?;
        let folder = Self { root, _lock: lock };
        folder.withdraw()?;
        Ok(folder)
    }

    pub(super) fn root(&self) -> &str {
        &self.root
    }

    pub(super) fn client_file(&self) -> String {
        self.path(CLIENT_FILE)
    }

    pub(super) fn store(&self) -> String {
        self.path("store")
    }

    /// Holds a folder for each region.
    pub(super) fn stores(&self) -> String {
        self.path("stores")
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.path("logs").into()
    }

    pub(super) fn coordinator_data(&self, name: &str) -> String {
        self.path(&format!("coordinators/{name}"))
    }

    /// Holds a data folder for each node.
    pub(super) fn nodes(&self) -> String {
        self.path("nodes")
    }

    pub(super) fn node_data(&self, node: impl Display) -> String {
        format!("{}/{node}", self.nodes())
    }

    /// The nodes that have a data folder, whichever run made it.
    pub(super) fn known_nodes(&self) -> Vec<NodeName> {
        let entries = fs::read_dir(self.nodes()).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", self.path(name))),
        }
    }

    /// Replaces a file in one step, so that nobody reads half of it. Returns its path.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<String> {
        let path = self.path(name);
        private::write(Path::new(&path), text).map(|()| path)
    }

    /// The client file comes last, so a script that waits for it can rely on everything else.
    pub(super) fn announce(&self, processes: &[Listed<'_>], client: &Table) -> Result<()> {
        self.write(PROCESSES_FILE, &(serde_json::to_string_pretty(processes)? + "\n"))?;
        self.write(CLIENT_FILE, &client.to_string())?;
        Ok(())
    }

    pub(super) fn withdraw(&self) -> Result<()> {
        [CLIENT_FILE, PROCESSES_FILE].into_iter().try_for_each(|name| self.remove(name))
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        private::remove(Path::new(&self.path(name)))
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }
}

fn create(dir: &Path) -> io::Result<String> {
    // One that was there before may hold other things, so only our own parts of it are closed.
    if !dir.exists() {
        dir.parent().map_or(Ok(()), fs::create_dir_all)?;
        private::folder(dir)?;
        // Inside a project, this keeps the cluster out of commits and of shipped workdirs.
        fs::write(dir.join(".gitignore"), "*\n")?;
    }
    for part in ["logs", "store", "coordinators", "nodes"].map(|name| dir.join(name)) {
        // Whichever daemon needs the folder reports a file that is in its way.
        if !part.is_file() {
            private::folder(&part)?;
        }
    }
    let root = dir.canonicalize()?.into_os_string().into_string();
    root.map_err(|_| io::Error::other("its path is not UTF-8"))
}
