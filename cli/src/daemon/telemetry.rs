//! The settings for metrics, health and traces.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use godwit_telemetry::{Settings, TraceSettings};

use crate::failure::usage;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct TelemetryFlags {
    /// Serve /metrics, /healthz and /readyz here. A port alone is on loopback [default: nowhere]
    #[arg(long, env = "GODWIT_METRICS_LISTEN", value_name = "[IP:]PORT", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// Write that address here, as a target file for Prometheus
    #[arg(long, env = "GODWIT_METRICS_TARGET_FILE", value_name = "FILE")]
    metrics_target_file: Option<PathBuf>,
}

impl TelemetryFlags {
    pub(super) fn settings(&self) -> Result<Settings> {
        let (listen, target_file) = (self.metrics_listen, self.metrics_target_file.clone());
        if target_file.is_some() && listen.is_none_or(|address| address.ip().is_unspecified()) {
            return Err(usage(
                "metrics_target_file: set metrics_listen to the address that Prometheus is to use",
            ));
        }
        let traces =
            TraceSettings::from_variables(|name| std::env::var(name).ok()).map_err(usage)?;
        Ok(Settings { listen, target_file, traces })
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    const ADVICE: &str =
        "write PORT for loopback, 0.0.0.0:PORT for every interface, or an IP address and a port";
    let text = text.trim().to_ascii_lowercase();
    match text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| ADVICE),
    }
}

#[cfg(test)]
mod tests {
    use super::address;

    #[test]
    fn only_an_address_in_full_leaves_loopback() {
        let read = |text| address(text).ok().map(|address| address.to_string());
        for text in ["9470", " LocalHost:9470", "127.0.0.1:9470"] {
            assert_eq!(read(text).as_deref(), Some("127.0.0.1:9470"));
        }
        assert_eq!(read("[::]:9470").as_deref(), Some("[::]:9470"));
        for text in [":9470", "0.0.0.0", "65536", "http://127.0.0.1:9470", "gpu-1:9470"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
