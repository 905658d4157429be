//! Typed requests to the leader, repeated until one is answered.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use godwit_events::api::{ApiError, ErrorCode, Operation, Reply};
use godwit_events::units::Span;
use godwit_events::{AdminName, TenantName, codec, subjects};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use crate::{Bus, BusError, Retry};

/// How long the first try waits. A request that reached a dying leader is never answered, so
/// this is short; it doubles with each silence, so that a slow leader is heard in the end.
const FIRST_TRY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The answer is no, from the cluster or from NATS.
    #[error(transparent)]
    Refused(ApiError),
    /// The message says what was tried.
    #[error("{0}")]
    Unreachable(String),
}

/// A tenant's or an admin's way to the cluster. Clones share the connection.
#[derive(Clone)]
pub struct Client {
    bus: Bus,
    tenant: TenantName,
    admin: Option<AdminName>,
    patience: Duration,
}

impl Client {
    /// Each call keeps trying for `patience`, which should outlast an election.
    pub fn new(bus: Bus, tenant: TenantName, patience: Duration) -> Self {
        Self { bus, tenant, admin: None, patience }
    }

    /// Asks with an admin's rights, on the tenant's behalf.
    pub fn by_admin(self, admin: AdminName) -> Self {
        Self { admin: Some(admin), ..self }
    }

    pub async fn call<O: Operation>(&self, request: &O) -> Result<O::Response, CallError> {
        let subject = match &self.admin {
            Some(admin) => subjects::admin(admin, &self.tenant, O::NAME),
            None => subjects::api(&self.tenant, O::NAME),
        };
        let payload = Bytes::from(codec::to_json(request));
        let extra = request.patience().as_duration();
        let started = Instant::now();
        // Time that a healthy leader might have taken too, as over a long poll. It is allowed once.
        let mut excused = Duration::ZERO;
        let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(100));
        let (mut tries, mut this_try, mut in_doubt) = (0, FIRST_TRY, false);
        // A slow answer to an earlier try still counts, and tells what the request did. A repeat's
        // would say that there was nothing left to do.
        let mut open = FuturesUnordered::new();
        loop {
            tries += 1;
            let asked = Instant::now();
            let left = self.patience.saturating_sub(started.elapsed() - excused).max(FIRST_TRY);
            let wait = this_try.min(left).saturating_add(extra);
            open.push(self.bus.request(
                subject.clone(),
                payload.clone(),
                left.saturating_add(extra),
            ));
            let heard = timeout(wait, open.next()).await.ok().flatten();
            let trouble = match heard.unwrap_or(Err(BusError::TimedOut)) {
                Ok(answer) => match read_reply(&answer) {
                    Err(error) if error.code == ErrorCode::Unavailable => {
                        in_doubt = true;
                        format!("the leader said: {error}")
                    }
                    settled => return settled.map_err(CallError::Refused),
                },
                Err(BusError::NoResponders) => {
                    "NATS answers, but no coordinator leads; a majority of them must be up".into()
                }
                Err(BusError::TimedOut) => {
                    (this_try, in_doubt) = (this_try.saturating_mul(2), true);
                    "the leader did not answer in time".into()
                }
                Err(refusal @ (BusError::Login { .. } | BusError::Forbidden(_))) => {
                    let refusal = ApiError::new(ErrorCode::Forbidden, refusal.to_string());
                    return Err(CallError::Refused(refusal));
                }
                Err(other) => other.to_string(),
            };
            excused = (excused + asked.elapsed()).min(extra);
            if started.elapsed() - excused >= self.patience {
                return Err(CallError::Unreachable(format!(
                    "asked {subject} through {} {tries} times in {}: {trouble}{}",
                    self.bus.servers(),
                    Span::from(started.elapsed()).rounded(),
                    if in_doubt && !O::IS_READ {
                        " (the request may have taken effect)"
                    } else {
                        ""
                    },
                )));
            }
            retry.pause().await;
        }
    }
}

fn read_reply<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    match codec::from_json::<Reply<T>>(bytes) {
        Ok(reply) => reply.into(),
        Err(error) => Err(ApiError::new(
            ErrorCode::Internal,
            format!("cannot read the answer ({error}); is the cluster of a newer release?"),
        )),
    }
}
