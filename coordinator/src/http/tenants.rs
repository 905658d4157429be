//! Replacing the tree of tenants with a file.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use godwit_events::api::{ApplyTenants, Operation, TenantChanges};
use godwit_events::limits::MAX_REQUEST_BYTES;
use godwit_events::tenants::Tenants;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::body;
use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::routes::PUT;

#[derive(Deserialize, JsonSchema)]
struct Applying {
    /// Say what would change, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

pub(super) fn add_to(api: &mut Api) {
    let changes = api.schema::<TenantChanges>();
    let file = json!({
        "description": "A tenant file.",
        "type": "object",
        "properties": {"tenants": {"type": "object"}, "half_life": {"type": "string"}},
        "required": ["tenants"],
    });
    api.custom(PUT, "/v1/tenants", ApplyTenants::NAME, "Replace the tree of tenants", apply)
        .takes("application/json", file.clone())
        .takes("application/yaml", file)
        .json(changes);
}

async fn apply(call: Call, Applying { dry_run }: Applying, body: Body) -> Outcome {
    call.may::<ApplyTenants>()?;
    let file = body::parsed(body, MAX_REQUEST_BYTES, Tenants::checked_value).await?;
    Ok(Json(call.ask(&ApplyTenants { file, dry_run }).await?).into_response())
}
