//! `godwit tenants`.

use godwit_events::api::{ApiError, ListTenants};

use super::{Asked, Read, internal};

impl Read for ListTenants {
    async fn answer(self, _: &Asked) -> Result<Self::Response, ApiError> {
        Err(internal("not built yet"))
    }
}
