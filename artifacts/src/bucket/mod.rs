//! A client for each cloud's buckets.
//!
//! Left to itself, a client with no credentials asks the machine's metadata service for some. So
//! each function here first decides where they come from, and refuses if that is nowhere.

mod google_token;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Aws};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};

use self::google_token::InstanceToken;
use crate::error::Result;
use crate::{Cloud, StoreAccess, StoreError};

/// Enough for every piece that is in flight to cross a link of 10 Mbit/s.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const NO_AUTHORITIES: &str = "a bucket's client needs certificate authorities, and this machine has \
    none; install the ca-certificates package, or set SSL_CERT_FILE to a PEM file of them";

pub(crate) fn open(cloud: Cloud, name: &str, access: &StoreAccess) -> Result<Arc<dyn ObjectStore>> {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring is the one provider, for the bus as well")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(match cloud {
        Cloud::Aws => Arc::new(s3(access)?.with_bucket_name(name).build().map_err(bad_settings)?),
        Cloud::Gcp => Arc::new(gs(access)?.with_bucket_name(name).build().map_err(bad_settings)?),
        Cloud::Azure => {
            Arc::new(az(access)?.with_container_name(name).build().map_err(bad_settings)?)
        }
    })
}

fn s3(access: &StoreAccess) -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::new().with_retry(retries()).with_client_options(client());
    // Every file has a checksum of its own, so SHA-256 over the same bytes would only cost time.
    builder = builder.with_unsigned_payload(true);
    for (key, value) in access.options(Cloud::Aws) {
        let is_of_container =
            matches!(key, Aws::ContainerCredentialsRelativeUri | Aws::ContainerCredentialsFullUri);
        if !(is_of_container && access.metadata_url.is_some()) {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(region) = &access.region {
        builder = builder.with_region(region);
    }
    let get = |key| builder.get_config_value(&key);
    let endpoint = access.endpoint.clone().or(get(Aws::S3Endpoint)).or(get(Aws::Endpoint));
    let has_key = get(Aws::AccessKeyId).or(get(Aws::SecretAccessKey)).is_some();
    if !has_key && get(Aws::WebIdentityTokenFile).and(get(Aws::RoleArn)).is_none() {
        let wanted = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        if let Some(url) = metadata_url(access, Cloud::Aws, wanted)? {
            builder = builder.with_metadata_endpoint(url);
        }
    }
    if let Some(endpoint) = endpoint {
        builder = builder
            .with_config(Aws::S3Endpoint, address("store_endpoint", &endpoint)?)
            .with_config(Aws::Client(ClientConfigKey::AllowHttp), is_plain_http(&endpoint));
    }
    Ok(builder)
}

fn gs(access: &StoreAccess) -> Result<GoogleCloudStorageBuilder> {
    let builder = GoogleCloudStorageBuilder::new().with_retry(retries());
    let options = access.options(Cloud::Gcp);
    let mut builder = options
        .fold(builder.with_client_options(client()), |builder, (key, value)| {
            builder.with_config(key, value)
        });
    let get = |key| builder.get_config_value(&key);
    let endpoint = access.endpoint.clone().or(get(Google::BaseUrl));
    let sources = [
        Google::ApplicationCredentials,
        Google::ServiceAccount,
        Google::ServiceAccountKey,
        Google::BearerToken,
    ];
    if sources.into_iter().find_map(get).is_none() {
        let url = metadata_url(access, Cloud::Gcp, "GOOGLE_APPLICATION_CREDENTIALS")?;
        builder = builder.with_credentials(Arc::new(InstanceToken::new(url)?));
    }
    if let Some(endpoint) = endpoint {
        builder = builder
            .with_config(Google::BaseUrl, address("store_endpoint", &endpoint)?)
            .with_config(Google::Client(ClientConfigKey::AllowHttp), is_plain_http(&endpoint));
    }
    Ok(builder)
}

fn az(access: &StoreAccess) -> Result<MicrosoftAzureBuilder> {
    let builder = MicrosoftAzureBuilder::new().with_retry(retries()).with_client_options(client());
    // The names that Azure's own command line reads.
    let aliases =
        [(Azure::AccountName, "AZURE_STORAGE_ACCOUNT"), (Azure::AccessKey, "AZURE_STORAGE_KEY")];
    let aliased = aliases.into_iter().filter_map(|(key, name)| Some((key, access.variable(name)?)));
    let options = aliased.chain(access.options(Cloud::Azure).map(|(k, v)| (k, v.as_str())));
    let mut builder =
        options.fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let get = |key| builder.get_config_value(&key);
    if get(Azure::AccountName).is_none() {
        return Err(StoreError::Refused("an az:// store needs AZURE_STORAGE_ACCOUNT".into()));
    }
    let endpoint = access.endpoint.clone().or(get(Azure::Endpoint));
    let sources = [
        (Azure::Token, "bearer_token"),
        (Azure::AccessKey, "access_key"),
        (Azure::FederatedTokenFile, "workload_identity"),
        (Azure::ClientSecret, "client_secret"),
        (Azure::SasKey, "sas_token"),
    ];
    let source = sources.into_iter().find_map(|(key, source)| get(key).map(|_| source));
    if source.is_none() {
        let wanted = "AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN";
        if let Some(url) = metadata_url(access, Cloud::Azure, wanted)? {
            builder = builder.with_msi_endpoint(format!("{url}/metadata/identity/oauth2/token"));
        }
    }
    builder = builder.with_config(Azure::CredentialType, source.unwrap_or("managed_identity"));
    if let Some(endpoint) = endpoint {
        builder = builder
            .with_config(Azure::Endpoint, address("store_endpoint", &endpoint)?)
            .with_config(Azure::Client(ClientConfigKey::AllowHttp), is_plain_http(&endpoint));
    }
    Ok(builder)
}

/// The one way to a metadata service. `None` is its usual address.
fn metadata_url<'a>(
    access: &'a StoreAccess,
    cloud: Cloud,
    wanted: &str,
) -> Result<Option<&'a str>> {
    if access.instance_credentials != Some(cloud) {
        return Err(StoreError::Refused(format!(
            "there are no credentials for the {}:// store; set {wanted} in the environment or in \
             the store_credentials file, or set store_instance_credentials to {cloud} to use this \
             machine's own",
            cloud.scheme()
        )));
    }
    access.metadata_url.as_deref().map(|url| address("store_metadata_url", url)).transpose()
}

fn address<'a>(setting: &str, text: &'a str) -> Result<&'a str> {
    StoreAccess::check_address(text).map_err(|why| StoreError::Refused(format!("{setting}: {why}")))
}

fn is_plain_http(endpoint: &str) -> String {
    endpoint.to_ascii_lowercase().starts_with("http://").to_string()
}

fn client() -> ClientOptions {
    ClientOptions::new().with_timeout(REQUEST_TIMEOUT)
}

/// Rides out a blip. Callers outlast an outage by repeating the whole call, and say so meanwhile.
fn retries() -> RetryConfig {
    let (init_backoff, max_backoff) = (Duration::from_millis(100), Duration::from_secs(2));
    RetryConfig {
        backoff: BackoffConfig { init_backoff, max_backoff, base: 3.0 },
        max_retries: 5,
        retry_timeout: 2 * REQUEST_TIMEOUT,
    }
}

fn bad_settings(error: impl Error) -> StoreError {
    // The HTTP client says only "builder error", and keeps the reason in its source.
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    StoreError::Refused(match causes.last().map(|cause| cause.to_string()) {
        Some(cause) if cause.contains("No CA certificates") => NO_AUTHORITIES.into(),
        Some(cause) if !error.to_string().contains(&cause) => {
            format!("the store's settings cannot be used: {error}: {cause}")
        }
        _ => format!("the store's settings cannot be used: {error}"),
    })
}
