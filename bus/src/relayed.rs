//! Reaching each server through a relay on loopback, so that a fault can hold its traffic back.

use async_nats::{ConnectOptions, ServerAddr};

use crate::Servers;

impl Servers {
    /// The host and port of each.
    pub fn endpoints(&self) -> Vec<(String, u16)> {
        let endpoint = |it: &ServerAddr| (it.host().trim_matches(['[', ']']).into(), it.port());
        self.named().iter().map(endpoint).collect()
    }

    /// Connects to these ports, in the order of [`Self::endpoints`]. Messages still name the
    /// servers themselves, and certificates are checked against the first one's name.
    pub fn relayed(mut self, ports: Vec<u16>) -> Self {
        let relay = |(server, port): (&ServerAddr, u16)| {
            format!("{}://127.0.0.1:{port}", server.scheme()).parse().expect("a valid address")
        };
        let relays = self.addresses.iter().zip(ports).map(relay).collect();
        self.behind_relays = Some(std::mem::replace(&mut self.addresses, relays));
        self
    }

    /// The addresses as the user gave them.
    pub(crate) fn named(&self) -> &[ServerAddr] {
        self.behind_relays.as_deref().unwrap_or(&self.addresses)
    }

    pub(crate) fn keep_to_relays(&self, options: ConnectOptions, has_ca: bool) -> ConnectOptions {
        let Some(servers) = &self.behind_relays else { return options };
        // A server that another told of would be a way round the relays.
        let options = options.ignore_discovered_servers();
        let is_tls = has_ca || servers.iter().any(|server| server.scheme() == "tls");
        match self.endpoints().first().filter(|_| is_tls) {
            Some((host, _)) => options.tls_server_name(host),
            None => options,
        }
    }
}
