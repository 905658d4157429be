//! A job's checkpoints, on their way from the store to a client.

use godwit_events::api::{
    ApiError, CheckpointChunk, KeptCheckpoints, ListCheckpoints, ReadCheckpoint,
};

use super::{Asked, Read, internal};

impl Read for ListCheckpoints {
    async fn answer(self, asked: &Asked) -> Result<KeptCheckpoints, ApiError> {
        asked.kept_checkpoints(&asked.tenant, &self.job).await
    }
}

impl Read for ReadCheckpoint {
    /// The key begins with the caller's tenant, so no number that it gives leads to another's.
    async fn answer(self, asked: &Asked) -> Result<CheckpointChunk, ApiError> {
        asked.store.checkpoints().read(&asked.tenant, &self).await.map_err(internal)
    }
}
