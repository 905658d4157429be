//! An admin's requests about the coordinators. They may change the group, but never the state.

use std::sync::Arc;

use godwit_events::api::{
    AddCoordinator, ApiError, BackupChunk, ReadBackup, RemoveCoordinator, TransferLeader,
};
use godwit_events::limits::MAX_BLOB_BYTES;

use super::{Asked, Read, internal, not_found};
use crate::leader::Office;
use crate::{Backup, now};

impl Read for AddCoordinator {
    async fn answer(self, asked: &Asked) -> Result<(), ApiError> {
        asked.coordinator.member.add(self.name).await
    }
}

impl Read for RemoveCoordinator {
    async fn answer(self, asked: &Asked) -> Result<(), ApiError> {
        asked.coordinator.member.remove(&self.name).await
    }
}

impl Read for TransferLeader {
    async fn answer(self, asked: &Asked) -> Result<(), ApiError> {
        asked.coordinator.member.transfer(&self.to).await
    }
}

impl Read for ReadBackup {
    async fn answer(self, asked: &Asked) -> Result<BackupChunk, ApiError> {
        let backups = &asked.shared.backups;
        if self.offset > 0 && !backups.knows(self.id) {
            return Err(not_found("this leader does not have that backup; begin again".into()));
        }
        let Some(file) = backups.poll(self.id, back_up(asked.shared.office.clone())).await? else {
            return Ok(BackupChunk { data: Vec::new(), is_last: false });
        };
        let rest = usize::try_from(self.offset).ok().and_then(|offset| file.get(offset..));
        let rest = rest.ok_or_else(|| ApiError::invalid("offset", "it is past the end"))?;
        let data = rest[..rest.len().min(MAX_BLOB_BYTES)].to_vec();
        Ok(BackupChunk { is_last: data.len() == rest.len(), data })
    }
}

async fn back_up(office: Arc<Office>) -> Result<Vec<u8>, ApiError> {
    let state = office.state();
    let copy = state.clone();
    let snapshot =
        tokio::task::spawn_blocking(move || copy.to_snapshot()).await.map_err(internal)?;
    // A backup holds only the state. The events that led to it must outlive the logs too.
    let archived = office.coordinator.history.archive(&state, &snapshot).await;
    archived.map_err(|error| internal(format!("cannot archive the history first: {error}")))?;
    let taken_at = now();
    tokio::task::spawn_blocking(move || Backup::encode(taken_at, &snapshot)).await.map_err(internal)
}
