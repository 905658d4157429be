//! Tokens from Google's metadata service. The library's own client for it takes no address, and
//! tries a second one when the first fails.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use godwit_events::codec;
use object_store::CredentialProvider;
use object_store::gcp::GcpCredential;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::error::Result;

const USUAL_ADDRESS: &str = "http://metadata.google.internal";
const PATIENCE: Duration = Duration::from_secs(5);
/// The service gives the same token until it has five minutes left.
const RENEW_EARLY: Duration = Duration::from_secs(4 * 60);

pub(super) struct InstanceToken {
    client: reqwest::Client,
    url: String,
    /// With when it was fetched, and for how long it will do.
    held: Mutex<Option<(Arc<GcpCredential>, Instant, Duration)>>,
}

#[derive(Deserialize)]
struct Token {
    access_token: String,
    expires_in: u64,
}

impl InstanceToken {
    pub(super) fn new(address: Option<&str>) -> Result<Self> {
        let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build();
        let address = address.unwrap_or(USUAL_ADDRESS);
        let url = format!("{address}/computeMetadata/v1/instance/service-accounts/default/token");
        Ok(Self { client: client.map_err(super::bad_settings)?, url, held: Mutex::default() })
    }

    async fn fetch(&self) -> std::result::Result<Token, Box<dyn Error + Send + Sync>> {
        let answer = self.client.get(&self.url).header("Metadata-Flavor", "Google").send().await?;
        Ok(codec::from_json(&answer.error_for_status()?.bytes().await?)?)
    }
}

impl std::fmt::Debug for InstanceToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url)
    }
}

#[async_trait::async_trait]
impl CredentialProvider for InstanceToken {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let mut held = self.held.lock().await;
        if let Some((token, ..)) = held.as_ref().filter(|(_, at, life)| at.elapsed() < *life) {
            return Ok(Arc::clone(token));
        }
        let failed = |source| object_store::Error::Generic { store: "GCS", source };
        let Token { access_token, expires_in } = self.fetch().await.map_err(failed)?;
        let token = Arc::new(GcpCredential { bearer: access_token });
        let life = Duration::from_secs(expires_in).saturating_sub(RENEW_EARLY);
        *held = Some((Arc::clone(&token), Instant::now(), life));
        Ok(token)
    }
}
