//! A coordinator's data folder: `raft/` for the log, `member.json` to say whose it is, and
//! `set-aside-N/` for each earlier log that could not be used. Nothing here is ever deleted.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use godwit_raft_store::{Options, Store};
use tokio::task::spawn_blocking;

use super::owner::{self, Owner};
use super::seat::{Seat, Standing};
use super::{Binary, Replica, Types};
use crate::Config;
use crate::history::History;

const LOG: &str = "raft";

pub(super) type RaftStore = Store<Types, Binary, Replica>;

/// What was read, or else how it is damaged.
pub(super) type Intact<T> = Result<T, String>;

pub(super) struct Folder<'a>(pub(super) &'a Config);

impl Folder<'_> {
    /// Also locks the folder.
    pub(super) async fn open_log(&self, history: &History) -> anyhow::Result<Intact<RaftStore>> {
        // Purging frees whole segments, so they must be smaller than the log is meant to be.
        let segment_bytes = (self.0.snapshot_bytes.0 / 2).clamp(4 << 10, 16 << 20);
        let options = Options { segment_bytes, ..Options::default() };
        let replica = Replica::new(history.clone(), self.0.witness.clone());
        intact(self.on_disk(move |folder| Store::open(&folder.join(LOG), options, replica)).await)
    }

    /// Refuses another coordinator's folder.
    pub(super) async fn owner(&self) -> anyhow::Result<Intact<Option<Owner>>> {
        let owner = intact(self.on_disk(|folder| Owner::read(&folder)).await)?;
        if let Ok(Some(Owner { seat, .. })) = &owner {
            ensure!(
                seat.name == self.0.name,
                "it belongs to coordinator {seat}, not {}; use that name or another folder",
                self.0.name
            );
        }
        Ok(owner)
    }

    pub(super) async fn record(&self, owner: Owner) -> anyhow::Result<()> {
        let written = self.on_disk(move |folder| owner.write(&folder)).await;
        written.with_context(|| format!("cannot write {}", owner::FILE))
    }

    /// Moves the log out of the way, and takes a new seat. Returns where the log went.
    pub(super) async fn set_aside(&self) -> anyhow::Result<(PathBuf, Owner)> {
        let moved = self.on_disk(|folder| {
            let mut places = (1..).map(|number| folder.join(format!("set-aside-{number}")));
            let aside = places.find(|place| !place.exists()).expect("the numbers never end");
            fs::create_dir(&aside)?;
            // Copied, so that a crash cannot leave a folder that looks new.
            if folder.join(owner::FILE).exists() {
                fs::copy(folder.join(owner::FILE), aside.join(owner::FILE))?;
            }
            fs::rename(folder.join(LOG), aside.join(LOG))?;
            [&aside, &folder].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())?;
            Ok(aside)
        });
        let aside = moved.await.context("cannot set the log aside")?;
        let owner = Owner { seat: Seat::fresh(self.0.name.clone()), standing: Standing::Refilling };
        self.record(owner.clone()).await?;
        Ok((aside, owner))
    }

    pub(super) fn unusable(&self) -> String {
        format!("cannot use the data folder {}", self.0.data_dir.display())
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folder = self.0.data_dir.clone();
        spawn_blocking(move || work(folder)).await?
    }
}

fn intact<T>(read: io::Result<T>) -> anyhow::Result<Intact<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::InvalidData => Ok(Err(error.to_string())),
        other => Ok(Ok(other?)),
    }
}
