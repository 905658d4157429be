//! A coordinator's settings for the HTTP API.

use std::fs::File;
use std::net::SocketAddr;
use std::num::NonZeroU32;

use anyhow::Result;
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use godwit_coordinator::{HttpConfig, Tls};
use godwit_telemetry::listen_address;

use crate::failure::usage;
use crate::job_file::read_at_most;

const MAX_PEM_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct HttpFlags {
    /// Serve the HTTP API and the dashboard here. A port alone is on loopback [default: nowhere]
    #[arg(long, env = "GODWIT_HTTP_LISTEN", value_name = "[IP:]PORT")]
    #[arg(value_parser = listen_address)]
    http_listen: Option<SocketAddr>,
    /// The certificate chain for HTTPS: a PEM file, or its text
    #[arg(long, env = "GODWIT_HTTP_CERT", value_name = "PEM", value_parser = pem)]
    http_cert: Option<String>,
    /// Its private key: a PEM file, or its text
    #[arg(long, env = "GODWIT_HTTP_KEY", value_name = "PEM", value_parser = pem)]
    http_key: Option<String>,
    /// Serve beyond loopback without TLS, as behind a proxy that has it
    #[arg(long, env = "GODWIT_HTTP_ALLOW_PLAIN", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", default_value_t = false)]
    #[arg(value_parser = BoolishValueParser::new())]
    http_allow_plain: bool,
    /// The requests a second that each token may make
    #[arg(long, env = "GODWIT_HTTP_RATE", value_name = "N")]
    #[arg(default_value_t = HttpConfig::DEFAULT_RATE)]
    http_rate: NonZeroU32,
    /// The most HTTP connections. One token may keep a quarter of them busy
    #[arg(long, env = "GODWIT_HTTP_MAX_CONNECTIONS", value_name = "N")]
    #[arg(default_value_t = HttpConfig::DEFAULT_MAX_CONNECTIONS)]
    http_max_connections: NonZeroU32,
}

impl HttpFlags {
    pub(super) fn config(self) -> Result<Option<HttpConfig>> {
        let tls = match (self.http_cert, self.http_key) {
            (Some(cert), Some(key)) => Some(Tls::new(&cert, &key).map_err(usage)?),
            (None, None) => None,
            _ => return Err(usage("http_cert and http_key: give both or neither")),
        };
        let Some(listen) = self.http_listen else { return Ok(None) };
        if tls.is_none() && !listen.ip().is_loopback() && !self.http_allow_plain {
            return Err(usage(format!(
                "http_listen: tokens would reach {listen} unencrypted; give http_cert and \
                 http_key, or set http_allow_plain if a proxy in front has TLS"
            )));
        }
        let (rate, max_connections) = (self.http_rate, self.http_max_connections);
        Ok(Some(HttpConfig { listen, tls, rate, max_connections }))
    }
}

/// No error repeats the text, which may be a key.
fn pem(text: &str) -> Result<String, String> {
    let bytes = match text.contains("-----BEGIN") {
        true => text.into(),
        false => File::open(text)
            .and_then(|file| read_at_most(file, MAX_PEM_BYTES))
            .map_err(|error| format!("is neither PEM text nor a file of it: {error}"))?,
    };
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
