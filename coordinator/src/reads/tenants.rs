//! How the tenants stand.

use godwit_events::api::{ApiError, ListTenants, TenantList};

use super::{Asked, Read};
use crate::now;

impl Read for ListTenants {
    async fn answer(self, asked: &Asked) -> Result<TenantList, ApiError> {
        let (state, viewer) = (asked.state(), (!asked.is_admin()).then(|| asked.tenant.clone()));
        asked.compute(move || state.tenant_list(viewer.as_ref(), now())).await
    }
}
