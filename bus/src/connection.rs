//! One connection to NATS, which reconnects by itself for as long as it lives.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{ConnectOptions, Event, HeaderMap, ReconnectToServer, ServerAddr, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use godwit_events::limits::MAX_MESSAGE_BYTES;
use percent_encoding::percent_decode_str;
use tokio::sync::watch;
use tokio::time::timeout;
use uuid::Uuid;

use crate::Retry;
use crate::parts::{self, Assembled, Assembler};
use crate::requests::Requests;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A link that has gone quiet is dropped after about three of these.
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// Room for the subject and headers of a message.
const ENVELOPE_BYTES: usize = 1024;

/// The addresses of a NATS cluster, separated by commas. Displayed without credentials.
#[derive(Clone)]
pub struct Servers(Vec<ServerAddr>);

impl Servers {
    /// Whether every server is on this machine.
    pub fn are_loopback(&self) -> bool {
        self.0.iter().map(|server| server.host().trim_matches(['[', ']'])).all(|host| {
            host.eq_ignore_ascii_case("localhost")
                || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
        })
    }
}

impl FromStr for Servers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // No message repeats the text, because it may hold a password.
        const FORM: &str = "write each server like nats://host:4222, with commas between";
        const CREDENTIALS: &str = "put credentials before the first server's host, and write any \
                                   / # ? or comma in them as %2F %23 %3F or %2C";
        let mut servers = Vec::<ServerAddr>::new();
        for part in text.split(',').map(str::trim) {
            let server: ServerAddr = part.parse().map_err(|_| FORM)?;
            if server.host().is_empty() {
                return Err(FORM.into());
            }
            // Otherwise the start of a secret was taken for a host, and would be shown as one.
            if part.contains('@') && !servers.first().unwrap_or(&server).has_user_pass() {
                return Err(CREDENTIALS.into());
            }
            servers.push(server);
        }
        Ok(Self(servers))
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |s: &ServerAddr| match s.host() {
            ipv6 if ipv6.contains(':') => format!("{}://[{ipv6}]:{}", s.scheme(), s.port()),
            host => format!("{}://{host}:{}", s.scheme(), s.port()),
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BusError {
    #[error("cannot connect to NATS at {servers}: {reason}")]
    Connect { servers: String, reason: String },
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

/// A connection. Clones share it.
#[derive(Clone)]
pub struct Bus {
    nats: async_nats::Client,
    servers: Servers,
    requests: Arc<Requests>,
    link: watch::Receiver<bool>,
}

impl Bus {
    /// Tries each server once. `name` is what the NATS server's monitoring shows.
    pub async fn connect(servers: &Servers, name: &str) -> Result<Self, BusError> {
        let (link_sender, link) = watch::channel(true);
        let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let options = match servers.0.first().map(|s| (s.username(), s.password())) {
            Some((Some(user), Some(password))) => {
                ConnectOptions::with_user_and_password(unescape(user), unescape(password))
            }
            Some((Some(token), None)) => ConnectOptions::with_token(unescape(token)),
            _ => ConnectOptions::new(),
        };
        let options = options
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
            .event_callback(move |event| {
                observe(&link_sender, &event);
                async {}
            });
        let failed = |reason: String| BusError::Connect { servers: servers.to_string(), reason };
        // The client's own timeout does not cover a server that accepts and then says nothing.
        let patience = CONNECT_TIMEOUT * (servers.0.len() as u32 + 1);
        let nats = timeout(patience, options.connect(servers.0.as_slice()))
            .await
            .map_err(|_| failed("it did not greet us in time".into()))?
            .map_err(|error| failed(error.to_string()))?;
        let inbox = format!("_INBOX.{}", Uuid::new_v4().simple());
        let replies = subscribe(&nats, format!("{inbox}.*")).await?;
        Ok(Self { nats, servers: servers.clone(), requests: Requests::start(inbox, replies), link })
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
        let mut pending = self.requests.expect();
        let exchange = async {
            self.send(subject, Some(pending.subject()), payload).await?;
            pending.answer().await
        };
        timeout(patience, exchange).await.unwrap_or(Err(BusError::TimedOut))
    }

    /// Receives what is sent to `subject`, which may have wildcards, until the listener is dropped.
    ///
    /// It takes effect before anything that this connection sends next. What another connection
    /// sends in the same instant may be missed.
    pub async fn listen(&self, subject: String, max_bytes: usize) -> Result<Listener, BusError> {
        let messages = subscribe(&self.nats, subject).await?;
        Ok(Listener { messages, assembler: Assembler::new(max_bytes), max_bytes })
    }

    async fn send(
        &self,
        subject: String,
        reply: Option<String>,
        payload: Bytes,
    ) -> Result<(), BusError> {
        if self.nats.connection_state() != State::Connected {
            return Err(BusError::Disconnected);
        }
        let room = self.nats.max_payload().saturating_sub(ENVELOPE_BYTES);
        let room = room.clamp(ENVELOPE_BYTES, MAX_MESSAGE_BYTES);
        let parts = if payload.len() <= room {
            vec![(HeaderMap::new(), payload)]
        } else {
            parts::split(&payload, room)
        };
        for (headers, part) in parts {
            let subject = subject.clone();
            let sent = match reply.clone() {
                Some(reply) => {
                    self.nats.publish_with_reply_and_headers(subject, reply, headers, part).await
                }
                None => self.nats.publish_with_headers(subject, headers, part).await,
            };
            sent.map_err(|error| BusError::Refused(error.to_string()))?;
        }
        Ok(())
    }
}

async fn subscribe(nats: &async_nats::Client, subject: String) -> Result<Subscriber, BusError> {
    nats.subscribe(subject).await.map_err(|error| BusError::Refused(error.to_string()))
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

pub struct Listener {
    messages: Subscriber,
    assembler: Assembler,
    max_bytes: usize,
}

/// A whole message.
#[derive(Debug)]
pub struct Incoming {
    pub subject: String,
    /// Where to publish the answer, if the sender wants one.
    pub reply: Option<String>,
    pub payload: Result<Bytes, Oversized>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message has {bytes} bytes; the limit is {limit}")]
pub struct Oversized {
    bytes: usize,
    limit: usize,
}

impl Listener {
    /// Safe to cancel. `None` once the connection is closed for good.
    pub async fn next(&mut self) -> Option<Incoming> {
        loop {
            let message = self.messages.next().await?;
            let payload = match self.assembler.push(message.headers.as_ref(), message.payload) {
                Assembled::Whole(bytes) => Ok(bytes),
                Assembled::TooLarge(bytes) => Err(Oversized { bytes, limit: self.max_bytes }),
                Assembled::Nothing => continue,
            };
            let reply = message.reply.map(|reply| reply.to_string());
            return Some(Incoming { subject: message.subject.to_string(), reply, payload });
        }
    }
}
