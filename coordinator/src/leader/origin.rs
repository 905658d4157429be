//! Who is asking, and whether they may.

use godwit_events::api::{ApiError, ErrorCode, Operation};
use godwit_events::{Actor, TenantName, subjects};

/// What NATS vouches for by letting a request through on its subject.
#[derive(Clone)]
pub(crate) struct Origin {
    /// The caller, or the tenant that an admin acts as.
    pub(crate) tenant: TenantName,
    pub(crate) by: Actor,
}

impl Origin {
    /// With the operation, from a subject that matched [`subjects::all_api`].
    pub(super) fn of_tenant(subject: &str) -> Result<(Self, &str), ApiError> {
        let (tenant, operation) = subjects::parse_api(subject)
            .map_err(|error| ApiError::invalid("tenant", error.to_string()))?;
        Ok((Self { by: Actor::Tenant(tenant.clone()), tenant }, operation))
    }

    /// With the operation, from a subject that matched [`subjects::all_admin`].
    pub(super) fn of_admin(subject: &str) -> Result<(Self, &str), ApiError> {
        let admin = subjects::parse_admin(subject)
            .map_err(|error| ApiError::invalid("admin", error.to_string()))?;
        let (origin, operation) = Self::of_tenant(subject)?;
        Ok((Self { by: Actor::Admin(admin), ..origin }, operation))
    }

    pub(super) fn allow<O: Operation>(&self, request: O) -> Result<O, ApiError> {
        // Judged as it was understood and not as it was written, since JSON has several spellings.
        let spans_tenants =
            || serde_json::to_value(&request).is_ok_and(|it| it["all_tenants"] == true);
        let what = match self.by {
            Actor::Admin(_) => return Ok(request),
            _ if O::FOR_ADMINS => format!("use {}", O::NAME),
            _ if spans_tenants() => "see all tenants".into(),
            _ => return Ok(request),
        };
        let message = format!(
            "only an admin may {what}, and you are tenant {}; ask an admin, or name an admin's \
             file with --config",
            self.tenant
        );
        Err(ApiError::new(ErrorCode::Forbidden, message))
    }
}
