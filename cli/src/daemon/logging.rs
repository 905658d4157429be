//! A daemon's log: lines on stderr.

use std::io;
use std::str::FromStr;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::json_log::JsonLines;

/// Libraries that report every retry and lost message, which Godwit sums up in its own words.
const CHATTY: [&str; 2] = ["openraft", "async_nats"];

/// A level, with exceptions by module: `info,openraft=debug`.
#[derive(Clone, Debug)]
pub(super) struct LogLevel(Targets);

impl FromStr for LogLevel {
    type Err = String;

    /// [`Targets`] has a parser too, but it takes a misspelt level for the name of a module.
    fn from_str(text: &str) -> Result<Self, String> {
        let level = |word: &str| {
            let level = word.parse::<LevelFilter>().ok().filter(|_| !word.is_empty());
            level.ok_or_else(|| {
                format!("{word:?} is not a level; use off, error, warn, info, debug or trace")
            })
        };
        let mut targets = Targets::new()
            .with_default(LevelFilter::INFO)
            .with_targets(CHATTY.map(|module| (module, LevelFilter::OFF)));
        for part in text.split(',') {
            targets = match part.split_once('=') {
                Some((module, word)) => targets.with_target(module.trim(), level(word.trim())?),
                None => targets.with_default(level(part.trim())?),
            };
        }
        Ok(Self(targets))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum LogFormat {
    Text,
    Json,
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("use text or json"),
        }
    }
}

pub(super) struct Log {
    pub(super) level: LogLevel,
    pub(super) format: LogFormat,
    pub(super) json: JsonLines,
}

pub(super) fn start(Log { level: LogLevel(targets), format, json }: Log) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(console::colors_enabled_stderr())
        // Reporting a failed write to the same full disk or closed pipe would panic.
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.event_format(json).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::LogLevel;

    #[test]
    fn raft_is_silent_unless_it_is_named() {
        let LogLevel(plain) = "DEBUG".parse().unwrap();
        assert!(plain.would_enable("godwit_bus", &Level::DEBUG));
        assert!(!plain.would_enable("openraft::core", &Level::ERROR));

        let LogLevel(named) = "warn, openraft=debug".parse().unwrap();
        assert!(named.would_enable("openraft::core", &Level::DEBUG));
        assert!(!named.would_enable("godwit_bus", &Level::INFO));
    }
}
