//! Where NATS is, and how to log in to it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::nearest::Regions;
use crate::{Authority, Identity, Transport};

/// The addresses of a NATS cluster, separated by commas, each after `REGION=` if they are in
/// several. Displayed without credentials.
#[derive(Clone)]
pub struct Servers {
    pub(crate) addresses: Vec<ServerAddr>,
    /// Set if `addresses` are only relays to these.
    pub(crate) behind_relays: Option<Vec<ServerAddr>>,
    pub(crate) regions: Regions,
    authority: Option<Authority>,
    pub(crate) transport: Option<Arc<dyn Transport>>,
}

impl Servers {
    /// No servers at all: every connection uses `transport`.
    pub fn through(transport: Arc<dyn Transport>) -> Self {
        Self {
            addresses: Vec::new(),
            behind_relays: None,
            regions: Regions::default(),
            authority: None,
            transport: Some(transport),
        }
    }

    /// Whether every server is on this machine.
    pub fn are_loopback(&self) -> bool {
        self.named().iter().map(|server| server.host().trim_matches(['[', ']'])).all(|host| {
            host.eq_ignore_ascii_case("localhost")
                || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
        })
    }

    /// With an authority, TLS is required and the system's authorities no longer count.
    pub fn trusting(self, authority: Option<Authority>) -> Self {
        Self { authority, ..self }
    }

    /// Whom the login stands for, if its user name is one of Godwit's.
    pub fn identity(&self) -> Option<Identity> {
        self.credentials().and_then(|(user, password)| password.and(user.parse().ok()))
    }

    /// Whether the text that this came from held a password or token.
    pub fn has_secret(&self) -> bool {
        self.credentials().is_some()
    }

    pub(crate) fn connect_options(&self) -> ConnectOptions {
        let options = match self.credentials() {
            Some((user, Some(password))) => ConnectOptions::with_user_and_password(user, password),
            Some((token, None)) => ConnectOptions::with_token(token),
            None => ConnectOptions::new(),
        };
        let options = self.keep_to_relays(options, self.authority.is_some());
        match &self.authority {
            Some(authority) => options.add_root_certificates(authority.path()),
            None => options,
        }
    }

    /// A user and password, or a token alone.
    fn credentials(&self) -> Option<(String, Option<String>)> {
        let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let first = self.named().first()?;
        Some((unescape(first.username()?), first.password().map(unescape)))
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
        let (regions, urls) = Regions::split(text)?;
        for part in urls {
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
        Ok(Self {
            addresses: servers,
            behind_relays: None,
            regions,
            authority: None,
            transport: None,
        })
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |s: &ServerAddr| match s.host() {
            ipv6 if ipv6.contains(':') => format!("{}://[{ipv6}]:{}", s.scheme(), s.port()),
            host => format!("{}://{host}:{}", s.scheme(), s.port()),
        };
        f.write_str(&self.named().iter().map(show).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
