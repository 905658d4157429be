//! Deciding at the start whether a data folder can be trusted.
//!
//! A member that may have forgotten a promise must not speak from the seat that made it. So a log
//! that is damaged, gone or of a past epoch is set aside, and the member asks for a new seat.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use godwit_artifacts::Store;
use openraft::storage::RaftLogStorage;
use openraft::{RaftLogReader, Vote};

use super::folder::{Folder, Intact, RaftStore};
use super::owner::Owner;
use super::seat::{Group, Seat, Standing};
use crate::Config;
use crate::history::History;

/// A store that is down must not keep a coordinator from starting.
pub(super) const STORE_PATIENCE: Duration = Duration::from_secs(2);

/// An open, locked data folder.
pub(crate) struct Disk {
    pub(super) store: RaftStore,
    pub(super) owner: Owner,
}

impl Disk {
    pub(crate) async fn open(
        config: &Config,
        store: &Store,
        history: &History,
    ) -> anyhow::Result<Self> {
        let folder = Folder(config);
        Self::open_in(&folder, store, history).await.with_context(|| folder.unusable())
    }

    async fn open_in(
        folder: &Folder<'_>,
        store: &Store,
        history: &History,
    ) -> anyhow::Result<Self> {
        let (log, owner) = (folder.open_log(history).await?, folder.owner().await?);
        let standing = owner.iter().flatten().next().map(|owner| owner.standing.clone());
        let (is_superseded, peers) = match &standing {
            Some(Standing::Removed) => bail!(
                "its coordinator was removed from the cluster; to bring it back, empty the folder \
                 and run `godwit cluster add {}`",
                folder.0.name
            ),
            Some(Standing::Member(roll)) => (is_over(store, roll.group).await, roll.names().len()),
            other => (*other == Some(Standing::Superseded), folder.0.members.len()),
        };
        let trouble = match Self::matched(folder, log, owner).await? {
            _ if is_superseded => "the cluster was restored since this log was written".into(),
            Ok(disk) => return Ok(disk),
            Err(damage) if peers == 1 => bail!(
                "{damage}. No other coordinator can refill it, so it is left as it is; run \
                 `godwit cluster restore` with a backup, or `godwit cluster recover` if only \
                 member.json is at fault"
            ),
            Err(damage) => damage,
        };
        let (aside, owner) = folder.set_aside().await?;
        tracing::error!(
            "{trouble}; set the log aside in {}, to be refilled by the other coordinators",
            aside.display()
        );
        history.forget();
        let log = folder.open_log(history).await?;
        Self::matched(folder, log, Ok(Some(owner))).await?.map_err(|damage| anyhow!(damage))
    }

    /// Pairs a log with its owner, unless either is damaged or one has outlived the other.
    async fn matched(
        folder: &Folder<'_>,
        log: Intact<RaftStore>,
        owner: Intact<Option<Owner>>,
    ) -> anyhow::Result<Intact<Self>> {
        let (mut store, owner) = match (log, owner) {
            (Ok(store), Ok(owner)) => (store, owner),
            (Err(damage), _) | (_, Err(damage)) => return Ok(Err(damage)),
        };
        let vote = store.log.get_log_reader().await.read_vote().await?;
        let is_used = store.log.get_log_state().await?.last_log_id.is_some()
            || vote.as_ref().is_some_and(|vote| vote.leader_id.term > 0);
        let is_member = owner.as_ref().is_some_and(|owner| owner.standing.roll().is_some());
        let owner = match owner {
            _ if is_member && vote.is_none() => return Ok(Err("its log is gone".into())),
            _ if !is_member && is_used => return Ok(Err("member.json names no group".into())),
            Some(owner) => owner,
            None => {
                let seat = Seat::fresh(folder.0.name.clone());
                let owner = Owner { seat, standing: Standing::New };
                folder.record(owner.clone()).await?;
                owner
            }
        };
        if !is_member {
            // The vote that Raft assumes anyway. With it stored, a log that has none was lost.
            store.log.save_vote(&Vote::new(0, owner.seat.clone())).await?;
        }
        Ok(Ok(Self { store, owner }))
    }
}

async fn is_over(store: &Store, group: Group) -> bool {
    let history = store.cluster(group.cluster).history();
    let newest = tokio::time::timeout(STORE_PATIENCE, history.newest_epoch()).await;
    matches!(newest, Ok(Ok(Some(newest))) if newest.epoch > group.epoch)
}
