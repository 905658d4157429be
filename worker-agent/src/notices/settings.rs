//! Where an operator tells the agent to listen for notices. By default that is nowhere.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use hyper::Uri;

#[derive(Clone, Debug)]
pub struct NoticeSettings {
    pub provider: Option<Provider>,
    /// Contacted only with a `provider`.
    pub metadata_address: MetadataAddress,
    pub file: Option<PathBuf>,
    /// How long is left after a notice that does not say.
    pub period: Duration,
    /// How long jobs get to save when the host shuts down. With none, the agent just exits.
    pub shutdown_grace: Option<Duration>,
}

impl Default for NoticeSettings {
    fn default() -> Self {
        Self {
            provider: None,
            metadata_address: MetadataAddress { host: "169.254.169.254".into(), port: 80 },
            file: None,
            period: Duration::from_secs(30),
            shutdown_grace: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Aws,
    Gcp,
    Azure,
}

impl FromStr for Provider {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "aws" | "ec2" | "amazon" => Ok(Self::Aws),
            "gcp" | "gce" | "google" => Ok(Self::Gcp),
            "azure" => Ok(Self::Azure),
            _ => {
                Err("is not a cloud that Godwit knows; write aws, gcp or azure, or for any other \
                      use notice_file")
            }
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aws => "aws",
            Self::Gcp => "gcp",
            Self::Azure => "azure",
        })
    }
}

/// `HOST[:PORT]`, with or without `http://`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataAddress {
    /// An IPv6 address keeps its brackets.
    host: String,
    port: u16,
}

impl MetadataAddress {
    pub(super) fn socket(&self) -> (&str, u16) {
        (self.host.trim_matches(['[', ']']), self.port)
    }
}

impl FromStr for MetadataAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "is not an address; write HOST or HOST:PORT, with IPv6 in brackets";
        let uri: Uri = text.trim().trim_end_matches('/').parse().map_err(|_| FORM)?;
        if uri.scheme_str().is_some_and(|scheme| scheme != "http") {
            return Err("a metadata server speaks plain HTTP; write HOST or http://HOST");
        }
        let authority = uri.authority().ok_or(FORM)?;
        let has_more = uri.path().len() > 1 || uri.query().is_some();
        let (host, port) = (authority.host(), authority.port_u16());
        let is_whole = authority.as_str() == port.map_or(host.into(), |n| format!("{host}:{n}"));
        if has_more || host.is_empty() || !is_whole || port == Some(0) {
            return Err(FORM);
        }
        Ok(Self { host: host.into(), port: port.unwrap_or(80) })
    }
}

impl fmt::Display for MetadataAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            80 => f.write_str(&self.host),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port_and_nothing_more() {
        let read = |text: &str| text.parse::<MetadataAddress>();
        assert_eq!(read(" HTTP://localhost/ ").unwrap().socket(), ("localhost", 80));
        assert_eq!(read("[::1]:8080").unwrap().socket(), ("::1", 8080));
        for bad in ["", "https://a", "http://a/latest", "a:99999", "a:0", "me@a", "::1", "a b"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}
