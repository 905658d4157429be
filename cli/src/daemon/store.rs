//! The settings that say how a bucket is reached.

use std::path::PathBuf;

use anyhow::Result;
use godwit_artifacts::{Cloud, Locations, StoreAccess, StoreError, by_region};
use serde::{Deserialize, Serialize};

use crate::failure::usage;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub(crate) struct StoreFlags {
    /// The server of a bucket, if it is not the cloud's own [default: as in AWS_ENDPOINT_URL]
    #[arg(long, env = "GODWIT_STORE_ENDPOINT", value_name = "URL")]
    #[arg(value_parser = |text: &str| one_or_each(text, address))]
    store_endpoint: Option<String>,
    /// The region of an s3:// bucket [default: as in AWS_REGION, or us-east-1]
    #[arg(long, env = "GODWIT_STORE_REGION", value_name = "REGION")]
    #[arg(value_parser = |text: &str| one_or_each(text, region))]
    store_region: Option<String>,
    /// A file of NAME=value lines, in place of the AWS_, GOOGLE_ or AZURE_ variables
    #[arg(long, env = "GODWIT_STORE_CREDENTIALS", value_name = "FILE", value_parser = absolute)]
    store_credentials: Option<PathBuf>,
    /// With no others, get credentials from this cloud's metadata service: aws, gcp or azure
    #[arg(long, env = "GODWIT_STORE_INSTANCE_CREDENTIALS", value_name = "CLOUD")]
    #[arg(value_parser = |text: &str| text.parse().map(|cloud: Cloud| cloud.to_string()))]
    store_instance_credentials: Option<String>,
    /// The address of that service [default: the cloud's usual one]
    #[arg(long, env = "GODWIT_STORE_METADATA_URL", value_name = "URL", value_parser = address)]
    store_metadata_url: Option<String>,
}

impl StoreFlags {
    /// These settings, over the variables that the clouds' own tools read.
    pub(crate) fn access(&self) -> Result<StoreAccess> {
        let mut access = StoreAccess::from_env();
        if let Some(file) = &self.store_credentials {
            access.read_file(file).map_err(|error| usage(format!("store_credentials: {error}")))?;
        }
        let cloud = self.store_instance_credentials.as_deref().map(str::parse).transpose();
        access.instance_credentials = cloud.map_err(usage)?;
        access.endpoint.clone_from(&self.store_endpoint);
        access.region.clone_from(&self.store_region);
        access.metadata_url.clone_from(&self.store_metadata_url);
        Ok(access)
    }
}

/// A folder or a bucket, or one for each region, in its usual spelling.
pub(crate) fn store_location(text: &str) -> Result<String, StoreError> {
    Ok(text.parse::<Locations>()?.to_string())
}

/// One value for all stores, or `east=A,west=B`.
fn one_or_each(
    text: &str,
    check: fn(&str) -> Result<String, &'static str>,
) -> Result<String, String> {
    let Some(pairs) = by_region(text)? else { return Ok(check(text)?) };
    let checked =
        pairs.into_iter().map(|(region, value)| Ok(format!("{region}={}", check(value)?)));
    Ok(checked.collect::<Result<Vec<_>, String>>()?.join(","))
}

fn address(text: &str) -> Result<String, &'static str> {
    StoreAccess::check_address(text.trim()).map(String::from)
}

/// It becomes part of a host's name.
fn region(text: &str) -> Result<String, &'static str> {
    let region = text.trim();
    let is_word = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_word && !region.is_empty()).then(|| region.into()).ok_or("write one such as eu-west-1")
}

/// The path may be passed on to a daemon that starts in another folder.
fn absolute(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text)
}
