//! The routes about tokens.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use godwit_events::api::{IssueToken, ListTokens, Operation, RevokeToken, Role, Token};
use godwit_events::units::Span;
use godwit_events::{TenantName, TokenName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Secret;
use super::call::Call;
use super::endpoint::{Api, Outcome};
use super::fields::NoFields;
use super::routes::{DELETE, GET, POST};
use crate::reads::internal;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Terms {
    name: TokenName,
    role: Role,
    /// Whose reader or member it is.
    tenant: Option<TenantName>,
    /// Without one, it lasts until it is revoked.
    lifetime: Option<Span>,
}

#[derive(Serialize, JsonSchema)]
struct Issued {
    /// What its holder sends. It cannot be had again.
    secret: String,
    token: Token,
}

pub(super) fn add_to(api: &mut Api) {
    let (token, issued) = (api.schema::<Token>(), api.schema::<Issued>());
    api.custom(GET, "/v1/whoami", "whoami", "Show the request's own token", whoami).json(token);
    api.plain::<ListTokens>(GET, "/v1/tokens", "List the tokens");
    api.custom(POST, "/v1/tokens", IssueToken::NAME, "Make a token", issue)
        .json(issued)
        .creates()
        .fields_in_body = true;
    api.plain::<RevokeToken>(DELETE, "/v1/tokens/{name}", "Revoke a token");
}

async fn whoami(call: Call, _: NoFields, _: Body) -> Outcome {
    Ok(Json(&*call.token).into_response())
}

async fn issue(call: Call, Terms { name, role, tenant, lifetime }: Terms, _: Body) -> Outcome {
    let secret = Secret::new().map_err(internal)?;
    let token = call.ask(&IssueToken { name, role, tenant, lifetime, hash: secret.hash() }).await?;
    let issued = Issued { secret: secret.as_str().into(), token };
    Ok((StatusCode::CREATED, Json(issued)).into_response())
}
