//! Reading and replacing a stopped coordinator's log, for a restore.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use godwit_events::Batch;
use godwit_scheduler::State;
use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf};
use openraft::vote::RaftLeaderId;
use openraft::{EntryPayload, Membership, RaftLogReader, StoredMembership, Vote};

use super::folder::Folder;
use super::owner::Owner;
use super::seat::{Group, Roll, Seat, Standing};
use super::{Proposal, Types};
use crate::Config;
use crate::history::History;

/// Not 0, which marks a group whose members each write the first entry for themselves.
const FIRST_INDEX: u64 = 1;

/// Fails if the folder is in use, or is another coordinator's.
pub(crate) async fn check_idle(config: &Config, history: &History) -> anyhow::Result<()> {
    let folder = Folder(config);
    drop(folder.open_log(history).await.with_context(|| folder.unusable())?);
    folder.owner().await.map(drop).with_context(|| folder.unusable())
}

/// The snapshot's state, and every batch in the log, committed or not.
pub(crate) async fn salvage(
    config: &Config,
    history: &History,
) -> anyhow::Result<(State, Vec<Arc<Batch>>)> {
    let mut store = Folder(config).open_log(history).await?.map_err(|damage| {
        anyhow!("{damage}; recover on another coordinator, or restore a backup")
    })?;
    let entries = store.log.get_log_reader().await.try_get_log_entries(..).await?;
    let batches = entries.into_iter().filter_map(|entry| match entry.payload {
        EntryPayload::Normal(Proposal(batch)) => Some(batch),
        _ => None,
    });
    Ok((store.machine.application().state().clone(), batches.collect()))
}

/// Makes this coordinator the one voter of a new log that starts from `state`, with a place kept
/// for each of its other `members`. Returns where the old log went.
pub(crate) async fn reseed(
    config: &Config,
    history: &History,
    state: &State,
) -> anyhow::Result<PathBuf> {
    let cluster = state.cluster().context("the state is of no cluster")?;
    let folder = Folder(config);
    let (aside, Owner { seat, .. }) = folder.set_aside().await?;
    let mut store = folder.open_log(history).await?.map_err(|damage| anyhow!(damage))?;

    let others = config.members.iter().filter(|name| **name != seat.name).cloned();
    let seats: BTreeSet<_> = others.map(Seat::reserved).chain([seat.clone()]).collect();
    let members = Membership::new_with_defaults(vec![[seat.clone()].into()], seats.clone());
    let vote: Vote<<Types as openraft::RaftTypeConfig>::LeaderId> = Vote::new(1, seat.clone());
    let first = LogIdOf::<Types>::new(vote.leader_id.to_committed(), FIRST_INDEX);
    let meta = SnapshotMetaOf::<Types> {
        last_log_id: Some(first),
        last_membership: StoredMembership::new(Some(first), members),
    };
    store.log.save_vote(&vote).await?;
    store.machine.install_snapshot(&meta, state.to_snapshot()).await?;
    store.log.purge(first).await?;

    let roll = Roll { group: Group { cluster, epoch: state.epoch() }, index: FIRST_INDEX, seats };
    folder.record(Owner { seat, standing: Standing::Member(roll) }).await?;
    Ok(aside)
}
