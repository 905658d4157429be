//! The agent's data folder: a lock, the node's identity, and the attempts.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use godwit_events::{ClusterId, Incarnation};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::folder::make_private;
use crate::records;

/// An agent that was just killed may take a moment to let go.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// Remembered, so that a restarted agent ships logs before any leader answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub(crate) cluster: ClusterId,
    /// The newest that it has joined. A leader of an older one is left over from before a restore.
    pub(crate) epoch: u32,
    pub(crate) store: String,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    disk: Uuid,
    membership: Option<Membership>,
}

pub(crate) struct DataDir {
    path: PathBuf,
    identity: Identity,
    boot: Uuid,
    _lock: File,
}

impl DataDir {
    pub(crate) async fn open(path: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        if path.to_str().is_none() {
            bail!("its path is not UTF-8");
        }
        let lock = lock(&path.join("lock")).await?;
        make_private(&attempts_in(&path))?;
        let known = records::read(&path.join("node.json"))
            .context("cannot read node.json; delete it to join as a new machine")?;
        let is_new = known.is_none();
        let identity = known.unwrap_or_else(|| Identity { disk: Uuid::new_v4(), membership: None });
        let folder = Self { path, identity, boot: boot_id()?, _lock: lock };
        if is_new {
            folder.save()?;
        }
        Ok(folder)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn attempts(&self) -> PathBuf {
        attempts_in(&self.path)
    }

    pub(crate) fn incarnation(&self) -> Incarnation {
        Incarnation { disk: self.identity.disk, boot: self.boot }
    }

    pub(crate) fn membership(&self) -> Option<&Membership> {
        self.identity.membership.as_ref()
    }

    pub(crate) fn remember(&mut self, membership: Membership) -> anyhow::Result<()> {
        if self.membership() == Some(&membership) {
            return Ok(());
        }
        self.identity.membership = Some(membership);
        self.save().with_context(|| format!("cannot write to {}", self.path.display()))
    }

    /// Synced, unlike the other records: a torn identity would keep the agent from starting.
    fn save(&self) -> io::Result<()> {
        records::write_durably(&self.path.join("node.json"), &self.identity)
    }
}

pub(crate) fn attempts_in(data_dir: &Path) -> PathBuf {
    data_dir.join("attempts")
}

/// Does to a data folder what the loss of its machine would: the jobs die at once, and the next
/// agent is a new incarnation that knows nothing of them. The agent must not be running.
pub fn forget_machine(data_dir: &Path) -> anyhow::Result<()> {
    crate::stop_jobs(data_dir, Duration::ZERO)?;
    let remove = || {
        fs::remove_file(data_dir.join("node.json"))?;
        fs::remove_dir_all(attempts_in(data_dir))
    };
    remove().with_context(|| format!("cannot empty {}", data_dir.display()))
}

/// Needs no lock.
pub(crate) fn membership_in(data_dir: &Path) -> Option<Membership> {
    records::read::<Identity>(&data_dir.join("node.json")).ok()??.membership
}

async fn lock(path: &Path) -> anyhow::Result<File> {
    // Whoever can open it can hold it, and keep the next agent from starting.
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    let give_up = Instant::now() + LOCK_PATIENCE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock it"),
            Err(TryLockError::WouldBlock) if Instant::now() >= give_up => {
                bail!("another agent is using it; give each agent a folder of its own")
            }
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(20)).await,
        }
    }
}

pub(crate) fn boot_id() -> anyhow::Result<Uuid> {
    const PATH: &str = "/proc/sys/kernel/random/boot_id";
    let text = fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
    Ok(text.trim().parse()?)
}
