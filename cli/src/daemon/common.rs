//! The settings that every daemon has.

use std::path::PathBuf;
use std::str::FromStr;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use godwit_bus::{Authority, Identity, Servers};
use godwit_events::limits::MAX_NAME_BYTES;
use godwit_events::{CoordinatorName, InvalidName, NodeName};

use super::StoreFlags;
use super::json_log::JsonLines;
use super::logging::{Log, LogFormat, LogLevel};
use super::telemetry::TelemetryFlags;
use crate::failure::usage;

/// Where a nats-server listens when it is given no settings.
pub(super) const DEFAULT_NATS: &str = "nats://127.0.0.1:4222";

pub(super) trait Name: FromStr<Err = InvalidName> + Clone + Send + Sync + 'static {
    fn identity(self) -> Identity;
}

impl Name for NodeName {
    fn identity(self) -> Identity {
        Identity::Node(self)
    }
}

impl Name for CoordinatorName {
    fn identity(self) -> Identity {
        Identity::Coordinator
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Common<N: Name> {
    /// Its name in the cluster [default: the host name]
    #[arg(long, env = "GODWIT_NAME", value_parser = N::from_str)]
    name: Option<N>,
    /// The NATS servers, with commas between. The first may hold the login
    #[arg(long, env = "GODWIT_NATS", value_name = "URLS", default_value = DEFAULT_NATS)]
    pub(super) nats: Servers,
    /// The authority that signed the servers' certificate: a PEM file, or its text
    #[arg(long, env = "GODWIT_CA", value_name = "PEM")]
    ca: Option<Authority>,
    /// A folder of its own on a local disk (required)
    #[arg(long, env = "GODWIT_DATA_DIR", value_name = "DIR")]
    pub(super) data_dir: PathBuf,
    #[command(flatten)]
    pub(super) bucket: StoreFlags,
    /// Let admins break this daemon with `godwit chaos`. For staging only
    #[arg(long, env = "GODWIT_ALLOW_CHAOS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", default_value_t = false)]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(super) allow_chaos: bool,
    /// off, error, warn, info, debug or trace, with any exceptions: info,openraft=debug
    #[arg(long, env = "GODWIT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// text, or json for one object a line
    #[arg(long, env = "GODWIT_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    pub(super) telemetry: TelemetryFlags,
}

impl<N: Name> Common<N> {
    pub(super) fn name(&self) -> Result<N, InvalidName> {
        let of_host = || valid_name(&rustix::system::uname().nodename().to_string_lossy()).parse();
        self.name.clone().map_or_else(of_host, Ok)
    }

    /// Each line of JSON has the daemon's name in this field.
    pub(super) fn log(&self, field: &'static str, name: &str) -> Log {
        let json = JsonLines(field, name.into());
        Log { level: self.log_level.clone(), format: self.log_format, json }
    }

    pub(super) fn servers(&self) -> anyhow::Result<Servers> {
        let needed = self.name()?.identity();
        match self.nats.identity() {
            Some(login) if login != needed => Err(usage(format!(
                "nats: holds the login {login}, but this daemon needs {needed}; use the file that \
                 `godwit init` or `godwit access add` made for it"
            ))),
            _ => Ok(self.nats.clone().trusting(self.ca.clone())),
        }
    }
}

/// Dots become dashes rather than ending the name, since `gpu1.east` and `gpu1.west` differ.
fn valid_name(host: &str) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = host.chars().map(fit).take(MAX_NAME_BYTES).collect();
    match name.trim_matches('-') {
        "" => "localhost".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::valid_name;

    #[test]
    fn any_host_name_becomes_a_valid_name() {
        assert_eq!(valid_name("gpu1.east.example"), "gpu1-east-example");
        assert_eq!(valid_name("(none)"), "none");
        assert_eq!(valid_name(""), "localhost");
        assert_eq!(valid_name(&"x".repeat(200)).len(), 63);
    }
}
