//! The settings for metrics, health and traces.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use godwit_telemetry::{Settings, TraceSettings, listen_address};

use crate::failure::usage;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct TelemetryFlags {
    /// Serve /metrics, /healthz and /readyz here. A port alone is on loopback [default: nowhere]
    #[arg(long, env = "GODWIT_METRICS_LISTEN", value_name = "[IP:]PORT")]
    #[arg(value_parser = listen_address)]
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
