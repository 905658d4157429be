//! The pieces of a workdir, on their way from a client to the store.

use godwit_artifacts::Workdirs;
use godwit_events::Digest;
use godwit_events::api::{ApiError, MissingBlobs, PutBlob};
use godwit_events::limits::MAX_BLOB_BYTES;

use super::{Asked, Read, internal};

impl Asked {
    fn workdirs_in(&self, regions: &[String]) -> Result<Workdirs, ApiError> {
        Ok(self.store.only(&self.state().require_stores(&self.tenant, regions)?).workdirs())
    }
}

impl Read for MissingBlobs {
    async fn answer(self, asked: &Asked) -> Result<Vec<Digest>, ApiError> {
        asked
            .workdirs_in(&self.regions)?
            .missing(&asked.tenant, &self.digests)
            .await
            .map_err(internal)
    }
}

impl Read for PutBlob {
    async fn answer(self, asked: &Asked) -> Result<Digest, ApiError> {
        if self.data.len() > MAX_BLOB_BYTES {
            let advice = format!("send at most {MAX_BLOB_BYTES} bytes, not {}", self.data.len());
            return Err(ApiError::invalid("data", advice));
        }
        asked.workdirs_in(&self.regions)?.put_blob(&asked.tenant, self.data).await.map_err(internal)
    }
}
