//! One request that has been let in, and its way to the leader.

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use godwit_bus::Client;
use godwit_events::api::{Operation, Token};
use godwit_events::limits::MAX_REQUEST_BYTES;
use godwit_events::{TenantName, codec};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::problem::{Code, Problem};
use super::{Gateway, bearers};

#[derive(Clone)]
pub(super) struct Call {
    gateway: Arc<Gateway>,
    pub(super) token: Arc<Token>,
    /// The `tenant` parameter.
    pub(super) acting_as: Option<TenantName>,
    pub(super) headers: Arc<HeaderMap>,
    client: Client,
    _place: Arc<OwnedSemaphorePermit>,
}

impl Call {
    /// A caller without a token learns nothing else, not even that `acting_as` is malformed.
    pub(super) async fn admit(
        gateway: Arc<Gateway>,
        headers: HeaderMap,
        acting_as: Result<Option<TenantName>, Problem>,
    ) -> Result<Self, Problem> {
        let token = gateway.token(bearers::borne(&headers)?).await?;
        let place = gateway.allowances.take(token.hash, Instant::now())?;
        let acting_as = acting_as?;
        let client = match (token.tenant.clone(), acting_as.clone()) {
            (Some(own), Some(other)) if own != other => {
                let message = format!("this token is tenant {own}'s, and cannot act as {other}");
                return Err(Problem::new(Code::Forbidden, message).at("tenant"));
            }
            (None, tenant) if token.role.spans_tenants() => {
                let admin = token.name.as_str().parse().expect("all names are spelt alike");
                gateway.client(tenant.unwrap_or_default())?.by_admin(admin)
            }
            (own, _) => gateway.client(own.unwrap_or_default())?,
        };
        Ok(Self {
            gateway,
            token,
            acting_as,
            headers: headers.into(),
            client,
            _place: place.into(),
        })
    }

    /// The only way to the leader, so that no route can miss the check.
    pub(super) async fn ask<O: Operation + Sync>(
        &self,
        request: &O,
    ) -> Result<O::Response, Problem> {
        self.may::<O>()?;
        if !O::IS_READ && codec::to_json(request).len() > MAX_REQUEST_BYTES {
            let message = format!("as JSON, it is over the limit of {MAX_REQUEST_BYTES} bytes");
            return Err(Problem::new(Code::TooLarge, message));
        }
        Ok(self.client.call(request).await?)
    }

    /// The leader knows tenants from admins, but not who may only read.
    pub(super) fn may<O: Operation>(&self) -> Result<(), Problem> {
        let Token { name, role, .. } = &*self.token;
        let needed = match (O::FOR_ADMINS && !role.spans_tenants(), O::IS_READ) {
            (false, is_read) if is_read || role.may_change() => return Ok(()),
            (true, true) => "observer or admin",
            _ if O::FOR_ADMINS => "admin",
            _ => "member or admin",
        };
        let message = format!("this needs the role {needed}, and the token {name} has {role}");
        Err(Problem::new(Code::Forbidden, message))
    }

    /// A stream must not outlive its token.
    pub(super) async fn check_token_again(&self) -> Result<(), Problem> {
        self.gateway.token(self.token.hash).await.map(drop)
    }

    pub(super) fn header(&self, name: &str) -> Result<Option<&str>, Problem> {
        let mut values = self.headers.get_all(name).iter();
        let (Some(value), repeat) = (values.next(), values.next()) else { return Ok(None) };
        match str::from_utf8(value.as_bytes()) {
            _ if repeat.is_some() => Err(Problem::invalid(name, "is given twice; remove one")),
            Ok(text) => Ok(Some(text)),
            Err(_) => Err(Problem::invalid(name, "is not UTF-8 text")),
        }
    }

    /// Whether `Accept` names this very type.
    pub(super) fn accepts(&self, wanted: &str) -> bool {
        let lists = self.headers.get_all(header::ACCEPT).iter().filter_map(|it| it.to_str().ok());
        let mut types = lists.flat_map(|list| list.split([',', ';']));
        types.any(|named| named.trim().eq_ignore_ascii_case(wanted))
    }
}
