//! How one process reaches a bucket. Unlike the store's location, none of this is ever sent.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::Result;
use crate::{StoreError, by_region};

const MAX_FILE_BYTES: u64 = 64 * 1024;
/// Variables that name a file of credentials.
const FILE_VARIABLES: [&str; 6] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "AZURE_FEDERATED_TOKEN_FILE",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Gcp,
    Azure,
}

impl Cloud {
    pub(crate) const ALL: [Self; 3] = [Self::Aws, Self::Gcp, Self::Azure];

    pub(crate) fn scheme(self) -> &'static str {
        ["s3", "gs", "az"][self as usize]
    }

    fn variable_prefix(self) -> &'static str {
        ["AWS_", "GOOGLE_", "AZURE_"][self as usize]
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["aws", "gcp", "azure"][*self as usize])
    }
}

impl FromStr for Cloud {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let is_named = |cloud: &Self| cloud.to_string().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(is_named).ok_or("use aws, gcp or azure")
    }
}

/// Whether a variable of this name may hold a store's credentials, which no job may inherit.
pub fn is_store_variable(name: &str) -> bool {
    Cloud::ALL.iter().any(|cloud| name.starts_with(cloud.variable_prefix()))
}

/// The default has no credentials, which is enough for a folder.
#[derive(Clone, Default)]
pub struct StoreAccess {
    /// This and `region` may have a value for each region's store, as in `east=A,west=B`.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// The one cloud whose metadata service may be asked for credentials.
    pub instance_credentials: Option<Cloud>,
    /// Where that service is, if not at its usual address.
    pub metadata_url: Option<String>,
    /// Only a daemon that allows chaos has one.
    pub outage: Option<crate::Outage>,
    variables: BTreeMap<String, String>,
    file: Option<PathBuf>,
}

impl fmt::Debug for StoreAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.variables.keys()).finish()
    }
}

impl StoreAccess {
    /// Takes those of these variables that the clouds' own tools read. An empty one is unset.
    pub fn from_variables(all: impl IntoIterator<Item = (String, String)>) -> Self {
        let wanted =
            |(name, value): &(String, String)| is_store_variable(name) && !value.is_empty();
        Self { variables: all.into_iter().filter(wanted).collect(), ..Self::default() }
    }

    pub fn from_env() -> Self {
        let all = std::env::vars_os();
        Self::from_variables(
            all.filter_map(|(k, v)| k.into_string().ok().zip(v.into_string().ok())),
        )
    }

    /// Takes the credentials from a file of `NAME=value` lines instead.
    pub fn read_file(&mut self, path: &Path) -> Result<()> {
        let refuse = |why: String| StoreError::Refused(format!("{}: {why}", path.display()));
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| refuse(error.to_string()))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(format!("it may have at most {MAX_FILE_BYTES} bytes")));
        }
        let written = parse_file(&text).map_err(refuse)?;
        // One login's session token would spoil another's key, so only the addresses stay.
        self.variables.retain(|name, _| name.contains("ENDPOINT") || name.ends_with("REGION"));
        self.variables.extend(written);
        self.file = Some(path.into());
        Ok(())
    }

    /// The files that hold credentials, and that no job may be able to read.
    pub fn private_files(&self) -> Vec<PathBuf> {
        let named = FILE_VARIABLES.iter().filter_map(|name| self.variables.get(*name));
        named.map(PathBuf::from).chain(self.file.clone()).collect()
    }

    /// An address appears in errors, so it must hold no secret.
    pub fn check_address(text: &str) -> std::result::Result<&str, &'static str> {
        let is_web = |url: reqwest::Url| matches!(url.scheme(), "http" | "https");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/[]".contains(c);
        if !text.contains("://") || !text.chars().all(is_plain) || !text.parse().is_ok_and(is_web) {
            return Err("write an address such as https://host:9000, with no login or options");
        }
        Ok(text.trim_end_matches('/'))
    }

    /// With the endpoint and the cloud's region that are meant for this region's store.
    pub(crate) fn of_store(&self, store: Option<&str>) -> Result<Self> {
        let own = |key: &str, setting: &Option<String>| {
            let refuse = |why: &str| StoreError::Refused(format!("{key}: {why}"));
            let text = setting.as_deref().unwrap_or_default();
            match (by_region(text).map_err(|why| refuse(&why))?, store) {
                (None, _) => Ok(setting.clone()),
                (Some(_), None) => Err(refuse("names regions, and store does not; give one value")),
                (Some(pairs), Some(store)) => {
                    Ok(pairs.into_iter().find(|pair| pair.0 == store).map(|pair| pair.1.into()))
                }
            }
        };
        let (endpoint, region) =
            (own("store_endpoint", &self.endpoint)?, own("store_region", &self.region)?);
        Ok(Self { endpoint, region, ..self.clone() })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// One cloud's variables, as the options of its client.
    pub(crate) fn options<K: FromStr>(&self, cloud: Cloud) -> impl Iterator<Item = (K, &String)> {
        let own =
            self.variables.iter().filter(move |(k, _)| k.starts_with(cloud.variable_prefix()));
        own.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)))
    }
}

/// Also reads a shell's `export` lines, and a file of AWS's that has one profile.
fn parse_file(text: &str) -> std::result::Result<BTreeMap<String, String>, String> {
    let mut variables = BTreeMap::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        if line.is_empty() || line.starts_with(['#', ';', '[']) {
            continue;
        }
        let (name, value) = line.trim_start_matches("export ").split_once('=').unwrap_or_default();
        let name = name.trim().to_ascii_uppercase();
        if !is_store_variable(&name) {
            return Err(format!(
                "line {number}: write NAME=value, with a name that starts with AWS_, GOOGLE_ or \
                 AZURE_; a Google key's own file goes in GOOGLE_APPLICATION_CREDENTIALS"
            ));
        }
        let value = value.trim();
        let unquoted = ['"', '\''].iter().find_map(|q| value.strip_prefix(*q)?.strip_suffix(*q));
        if variables.insert(name, unquoted.unwrap_or(value).to_owned()).is_some() {
            return Err(format!("line {number}: that name is given twice; keep one login"));
        }
    }
    variables.retain(|_, value| !value.is_empty());
    Ok(variables)
}
