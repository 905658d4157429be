//! `godwit usage`.

use godwit_events::api::{ApiError, ReadUsage};

use super::{Asked, Read, internal};

impl Read for ReadUsage {
    async fn answer(self, _: &Asked) -> Result<Self::Response, ApiError> {
        Err(internal("not built yet"))
    }
}
