//! What an operator chooses about the HTTP API.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

#[derive(Clone, Debug)]
pub struct HttpConfig {
    /// Port 0 takes a free port, and the same one at the next start if it can.
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    /// Requests a second for each token. Twice as many may come at once.
    pub rate: NonZeroU32,
    /// One token may keep a quarter of them busy.
    pub max_connections: NonZeroU32,
}

impl HttpConfig {
    pub const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(100).unwrap();
    /// Well within the usual limit of 1024 open files, which the Raft log must never run into.
    pub const DEFAULT_MAX_CONNECTIONS: NonZeroU32 = NonZeroU32::new(512).unwrap();
}

/// A certificate and its key.
#[derive(Clone)]
pub struct Tls(pub(super) Arc<ServerConfig>);

impl Tls {
    /// From the PEM text of a chain and of its key.
    pub fn new(chain: &str, key: &str) -> anyhow::Result<Self> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.context("http_cert: holds a damaged certificate")?;
        ensure!(!chain.is_empty(), "http_cert: needs a BEGIN CERTIFICATE block");
        // The parser's error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| anyhow!("http_key: needs a PRIVATE KEY block with no passphrase"))?;
        #[allow(deprecated, reason = "ring is the one provider, for the bus as well")]
        let provider = crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(|error| anyhow!("http_key: cannot be used with http_cert: {error}"))?;
        Ok(Self(config.into()))
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tls")
    }
}
