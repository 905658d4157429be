//! The coordinators' HTTPS.

use std::net::SocketAddr;

use anyhow::Result;
use toml::Table;

use super::Args;
use crate::access::certificates::Certificates;
use crate::access::host::Host;
use crate::failure::usage;

const DEFAULT_PORT: u16 = 7700;

pub(super) fn host(text: &str) -> Result<Host, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    Host::parse(text.strip_prefix("https://").unwrap_or(&text), DEFAULT_PORT)
}

impl Args {
    pub(super) fn check_http(&self) -> Result<()> {
        let (given, needed) = (self.http.len(), self.coordinators.len());
        if given != 0 && given != needed {
            return Err(usage(format!(
                "--http: give a host for each of the {needed} coordinators, in their order; one \
                 load balancer's name may be repeated"
            )));
        }
        match self.http.iter().find(|host| self.nats.iter().any(|nats| nats.item == **host)) {
            Some(host) => Err(usage(format!("--http: {host} is in --nats too; use another port"))),
            None => Ok(()),
        }
    }

    /// For the coordinator at this position. Its file holds the key too, so that it works alone.
    pub(super) fn http_settings(&self, position: usize, tls: &Certificates) -> Result<Table> {
        let Some(host) = self.http.get(position) else { return Ok(Table::new()) };
        let listen = SocketAddr::new(host.listen_address().parse()?, host.port).to_string();
        let (cert, key) = (tls.http_cert.as_str(), tls.http_key.as_str());
        Ok(toml::toml! { http_listen = listen  http_cert = cert  http_key = key })
    }

    /// `admin` is the path of an admin's file.
    pub(super) fn http_step(&self, admin: &str) -> String {
        match self.http.first() {
            Some(host) => format!(
                "7. Make a token for the HTTP API and the dashboard at https://{host}:\n     \
                 godwit token add NAME --role admin --config {admin}\n"
            ),
            None => {
                "With no --http there is no HTTP API or dashboard; see docs/http-api.md.\n".into()
            }
        }
    }
}
