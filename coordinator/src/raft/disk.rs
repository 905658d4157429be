//! A coordinator's data folder: `raft/` for the log, and `member.json` to say whose it is.
//!
//! A vote is a promise made by one member to one group. Under another name or member list the
//! same folder could help to elect two leaders, so both are fixed when it is first used.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use godwit_events::{CoordinatorName, codec};
use godwit_raft_store::{Options, Store};
use serde::{Deserialize, Serialize};

use super::{Binary, Replica, Types};
use crate::Config;
use crate::config::listed;
use crate::history::History;

const VERSION: u32 = 1;

/// An open, locked data folder.
pub(crate) struct Disk(pub(super) Store<Types, Binary, Replica>);

#[derive(Serialize, Deserialize)]
struct Owner {
    version: u32,
    name: CoordinatorName,
    members: Vec<CoordinatorName>,
}

impl Disk {
    pub(crate) async fn open(config: &Config, history: History) -> anyhow::Result<Self> {
        let folder = config.data_dir.clone();
        let owner =
            Owner { version: VERSION, name: config.name.clone(), members: config.members.clone() };
        // Purging frees whole segments, so they must be smaller than the log is meant to be.
        let segment_bytes = (config.snapshot_bytes.0 / 2).clamp(4 << 10, 16 << 20);
        let options = Options { segment_bytes, ..Options::default() };
        let replica = Replica::new(history, config.witness.clone());
        let open = move || {
            let store = Store::open(&folder.join("raft"), options, replica)?;
            claim(&folder, &owner)?;
            anyhow::Ok(Self(store))
        };
        let opened = tokio::task::spawn_blocking(open).await?;
        opened.with_context(|| format!("cannot use the data folder {}", config.data_dir.display()))
    }
}

fn claim(folder: &Path, claimant: &Owner) -> anyhow::Result<()> {
    let path = folder.join("member.json");
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return write_durably(folder, &path, &codec::to_json(claimant))
                .context("cannot write member.json");
        }
        other => other.context("cannot read member.json")?,
    };
    let owner: Owner = codec::from_json(&bytes).context("member.json is damaged")?;
    ensure!(owner.version == VERSION, "a newer release wrote it; upgrade Godwit");
    ensure!(
        owner.name == claimant.name,
        "it belongs to coordinator {}, not {}; use that name or another folder",
        owner.name,
        claimant.name
    );
    ensure!(
        owner.members == claimant.members,
        "it belongs to the group {}, not {}; a group keeps the members that it started with",
        listed(&owner.members),
        listed(&claimant.members)
    );
    Ok(())
}

fn write_durably(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    File::open(folder)?.sync_all()
}
