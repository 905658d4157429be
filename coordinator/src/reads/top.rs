//! `godwit top`.

use godwit_events::api::{ApiError, ReadTop};

use super::{Asked, Read, internal};

impl Read for ReadTop {
    async fn answer(self, _: &Asked) -> Result<Self::Response, ApiError> {
        Err(internal("not built yet"))
    }
}
