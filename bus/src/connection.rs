//! One connection to NATS, which reconnects by itself for as long as it lives.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{ClientError, ConnectErrorKind, Event, HeaderMap, ReconnectToServer, ServerError};
use bytes::Bytes;
use godwit_events::limits::MAX_MESSAGE_BYTES;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::requests::Requests;
use crate::transport::Wire;
use crate::{Listener, Retry, Servers, nearest, parts};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A link that has gone quiet is dropped after about three of these.
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// Room for the subject and headers of a message.
const ENVELOPE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BusError {
    #[error("cannot connect to NATS at {servers}: {reason}")]
    Connect { servers: String, reason: String },
    /// Trying again will not help.
    #[error("NATS at {servers} refused {login}")]
    Login { servers: String, login: String },
    /// The login's permissions do not cover this subject.
    #[error("NATS does not let this login use {0}")]
    Forbidden(String),
    #[error("the connection to NATS is down")]
    Disconnected,
    #[error("nobody is listening")]
    NoResponders,
    /// The request may or may not have been acted on.
    #[error("no answer came in time")]
    TimedOut,
    #[error("NATS refused the message: {0}")]
    Refused(String),
}

impl BusError {
    fn login(servers: &Servers) -> Self {
        const WRONG: &str = "its password is wrong, or it was revoked";
        let login = match servers.identity() {
            Some(identity) => format!("the login {identity}: {WRONG}"),
            None if servers.has_secret() => format!("the login: {WRONG}"),
            None => "the connection: it needs a user and password".into(),
        };
        Self::Login { servers: servers.to_string(), login }
    }
}

/// A connection. Clones share it.
#[derive(Clone)]
pub struct Bus {
    wire: Wire,
    servers: Servers,
    requests: Arc<Requests>,
    link: watch::Receiver<bool>,
    /// Why the link is down, if that is so.
    login_refused: watch::Receiver<bool>,
    _homing: Arc<JoinSet<()>>,
}

impl Bus {
    /// Tries each server once. `name` is what the NATS server's monitoring shows.
    pub async fn connect(servers: &Servers, name: &str) -> Result<Self, BusError> {
        let (link_sender, link) = watch::channel(true);
        let (refused_sender, login_refused) = watch::channel(false);
        let requests = Requests::new();
        if let Some(transport) = servers.transport.clone() {
            let (link, wire) = (transport.link(), Wire::StandIn(transport));
            return Ok(Self {
                wire,
                servers: servers.clone(),
                requests,
                link,
                login_refused,
                _homing: Arc::default(),
            });
        }
        let (asked, known) = (Arc::downgrade(&requests), servers.clone());
        let on_event = move |event: Event| {
            observe(&link_sender, &event);
            observe_login(&refused_sender, &known, &event);
            if let Some((subject, requests)) = forbidden_subject(&event).zip(asked.upgrade()) {
                requests.forbid(subject);
            }
            async {}
        };
        let options = || {
            (servers.connect_options())
                .name(name)
                .connection_timeout(CONNECT_TIMEOUT)
                .ping_interval(PING_INTERVAL)
                .reconnect_delay_callback(|tries| {
                    Duration::from_millis(25 * tries.saturating_sub(1).min(20) as u64)
                })
                // The client's own choice of server sleeps for a timer tick even before the first try.
                .reconnect_to_server_callback(|pool, _| async move {
                    let [only] = pool.as_slice() else { return None };
                    Some(ReconnectToServer { addr: only.addr.clone(), delay: None })
                })
                .event_callback(on_event.clone())
        };
        let failed = |reason: String| BusError::Connect { servers: servers.to_string(), reason };
        // The client's own timeout does not cover a server that accepts and then says nothing.
        let patience = CONNECT_TIMEOUT * (servers.addresses.len() as u32 + 1);
        let nats = timeout(patience, nearest::connect(servers, options))
            .await
            .map_err(|_| failed("it did not greet us in time".into()))?
            .map_err(|error| match error.kind() {
                ConnectErrorKind::AuthorizationViolation => BusError::login(servers),
                _ => failed(with_advice(error.to_string())),
            })?;
        let _homing = nearest::keep_home(servers, &nats, link.clone()).into();
        Ok(Self {
            wire: Wire::Nats(nats),
            servers: servers.clone(),
            requests,
            link,
            login_refused,
            _homing,
        })
    }

    /// Tries until it succeeds, as a daemon must when it starts before NATS does.
    pub async fn connect_patiently(servers: &Servers, name: &str) -> Self {
        let mut retry = Retry::new(Duration::from_millis(50), Duration::from_secs(2));
        let mut reported = None;
        loop {
            match Self::connect(servers, name).await {
                Ok(bus) => return bus,
                Err(error) if reported.as_ref() != Some(&error) => {
                    tracing::warn!("{error}; trying again until it answers");
                    reported = Some(error);
                }
                Err(_) => {}
            }
            retry.pause().await;
        }
    }

    pub fn servers(&self) -> &Servers {
        &self.servers
    }

    /// Whether the connection is up. It wakes its readers at every loss and return.
    pub fn link(&self) -> watch::Receiver<bool> {
        self.link.clone()
    }

    /// Sends without waiting for delivery. While the connection is down this fails at once,
    /// because a message held back until it returns would be stale.
    pub async fn publish(&self, subject: String, payload: Bytes) -> Result<(), BusError> {
        self.send(subject, None, payload).await
    }

    pub async fn request(
        &self,
        subject: String,
        payload: Bytes,
        patience: Duration,
    ) -> Result<Bytes, BusError> {
        let exchange = async {
            let mut pending = self.requests.expect(&self.wire, &subject).await?;
            self.send(subject, Some(pending.reply().into()), payload).await?;
            pending.answer().await
        };
        timeout(patience, exchange).await.unwrap_or(Err(BusError::TimedOut))
    }

    /// Receives what is sent to `subject`, which may have wildcards, until the listener is dropped.
    ///
    /// It takes effect before anything that this connection sends next. What another connection
    /// sends in the same instant may be missed.
    pub async fn listen(&self, subject: String, max_bytes: usize) -> Result<Listener, BusError> {
        let messages = self.wire.subscribe(subject.clone()).await?;
        Ok(Listener::new(subject, messages, max_bytes))
    }

    async fn send(
        &self,
        subject: String,
        reply: Option<String>,
        payload: Bytes,
    ) -> Result<(), BusError> {
        if !self.wire.is_up() {
            let refused = *self.login_refused.borrow();
            return Err(if refused {
                BusError::login(&self.servers)
            } else {
                BusError::Disconnected
            });
        }
        let room = self.wire.max_payload().saturating_sub(ENVELOPE_BYTES);
        let room = room.clamp(ENVELOPE_BYTES, MAX_MESSAGE_BYTES);
        let parts = if payload.len() <= room {
            vec![(HeaderMap::new(), payload)]
        } else {
            parts::split(&payload, room)
        };
        for (headers, part) in parts {
            self.wire.publish(subject.clone(), reply.clone(), headers, part).await?;
        }
        Ok(())
    }
}

fn with_advice(reason: String) -> String {
    if reason.contains("invalid peer certificate") {
        format!("{reason}; set ca to the authority that signed the server's certificate")
    } else {
        // The client ends some messages with the names of its own functions.
        reason.split("; tls_server_name()").next().unwrap_or_default().into()
    }
}

fn observe(link: &watch::Sender<bool>, event: &Event) {
    match event {
        Event::Connected | Event::Disconnected => {
            let up = matches!(event, Event::Connected);
            if link.send_if_modified(|was| std::mem::replace(was, up) != up) {
                tracing::info!("the connection to NATS is {}", if up { "back" } else { "down" });
            }
        }
        Event::SlowConsumer(_) | Event::ServerError(_) => tracing::warn!("NATS: {event}"),
        _ => tracing::debug!("NATS: {event}"),
    }
}

fn observe_login(refused: &watch::Sender<bool>, servers: &Servers, event: &Event) {
    let is_refused = match event {
        Event::Connected => false,
        // A failed reconnection is reported only as text.
        Event::ClientError(ClientError::Other(why)) => {
            *why == ConnectErrorKind::AuthorizationViolation.to_string()
        }
        _ => return,
    };
    if is_refused && !*refused.borrow() {
        tracing::warn!("{}", BusError::login(servers));
    }
    refused.send_replace(is_refused);
}

/// Reads `Permissions Violation for Publish to "SUBJECT"`, and the same for a subscription.
fn forbidden_subject(event: &Event) -> Option<&str> {
    let Event::ServerError(ServerError::Other(text)) = event else { return None };
    text.strip_prefix("Permissions Violation")?.split('"').nth(1)
}
