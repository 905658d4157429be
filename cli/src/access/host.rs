//! The address at which a NATS server or a coordinator will be reached.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

const DEFAULT_PORT: u16 = 4222;
/// NATS's own convention: 6222 beside 4222.
const ROUTE_PORT_OFFSET: u16 = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    /// A DNS name in lower case, or an IP address.
    pub(crate) name: String,
    pub(crate) port: u16,
}

impl Host {
    /// Where the other NATS servers reach it.
    pub(crate) fn for_routes(&self) -> Option<Self> {
        Some(Self { name: self.name.clone(), port: self.port.checked_add(ROUTE_PORT_OFFSET)? })
    }

    /// Any other name may be that of a load balancer or NAT, which the machine cannot bind.
    pub(crate) fn listen_address(&self) -> &str {
        match self.name.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => &self.name,
            _ if self.name == "localhost" => "127.0.0.1",
            _ => "0.0.0.0",
        }
    }

    pub(crate) fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let text = text.strip_prefix("tls://").or(text.strip_prefix("nats://")).unwrap_or(&text);
        let is_bare = text.ends_with(']') || text.parse::<IpAddr>().is_ok();
        let (name, port) = match text.rsplit_once(':').filter(|_| !is_bare) {
            Some((name, port)) => (name, port.parse().ok().filter(|port| *port > 0)),
            None => (text, Some(default_port)),
        };
        let is_label = |label: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            (1..=63).contains(&label.len()) && label.chars().all(allowed)
        };
        let name = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) if ip.is_unspecified() => {
                return Err("give the address at which other machines reach the server");
            }
            Ok(ip) => ip.to_string(),
            Err(_) if name.split('.').all(is_label) => name.to_owned(),
            Err(_) => return Err("write a host name or IP address, such as bus.example:4222"),
        };
        Ok(Self { name, port: port.ok_or("a port is a number from 1 to 65535")? })
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, DEFAULT_PORT)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            ipv6 if ipv6.contains(':') => write!(f, "[{ipv6}]:{}", self.port),
            name => write!(f, "{name}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Host;

    #[test]
    fn only_a_server_that_others_must_reach_listens_beyond_loopback() {
        for (text, shown, listens) in [
            (" TLS://Bus.Example/", "bus.example:4222", "0.0.0.0"),
            ("10.0.0.1:5", "10.0.0.1:5", "0.0.0.0"),
            ("localhost", "localhost:4222", "127.0.0.1"),
            ("::1", "[::1]:4222", "::1"),
            ("nats://[::1]:7", "[::1]:7", "::1"),
        ] {
            let host: Host = text.parse().unwrap();
            assert_eq!((host.to_string().as_str(), host.listen_address()), (shown, listens));
        }
    }
}
