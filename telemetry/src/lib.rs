//! What coordinators and agents share to be observed.
//!
//! | module | its job |
//! |---|---|
//! | `metrics` | counters and histograms that last, and gauges that are read at each scrape |
//! | `exposition` | writes them as Prometheus reads them |
//! | `endpoint` | serves `/metrics`, `/healthz` and `/readyz` |
//! | `address` | reads where to listen |
//! | `process` | the metrics that every daemon has |
//! | `traces` | names spans, and exports them over OTLP |
//!
//! Nothing here is global, and with the default [`Settings`] nothing opens a socket or starts a task.

mod address;
mod endpoint;
mod exposition;
mod metrics;
mod process;
mod traces;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use tokio::sync::watch;
use tokio::task::JoinSet;

pub use crate::address::listen_address;
use crate::endpoint::Endpoint;
pub use crate::endpoint::{Answer, Subject};
pub use crate::metrics::{Counter, Gauge, Gauges, Histogram, Labels, Metrics, buckets};
pub use crate::traces::{Span, TraceSettings, Tracer};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where to serve metrics and health. Port 0 is any that is free.
    pub listen: Option<SocketAddr>,
    /// Where to write that address, for Prometheus's `file_sd_configs`.
    pub target_file: Option<PathBuf>,
    pub traces: Option<TraceSettings>,
}

/// One daemon's instruments. Dropping it closes the listener and ends the export.
pub struct Telemetry {
    pub metrics: Metrics,
    pub tracer: Tracer,
    endpoint: Arc<Endpoint>,
    _tasks: JoinSet<()>,
}

impl Telemetry {
    /// `role` is `coordinator` or `agent`. The daemon is alive from now on, but not ready until
    /// it has called [`Self::show`].
    pub fn start(settings: &Settings, role: &'static str, name: &str) -> anyhow::Result<Self> {
        let mut tasks = JoinSet::new();
        let metrics = Metrics::new(settings.listen.is_some());
        let endpoint = Arc::new(Endpoint::new(metrics.clone(), role));
        if let Some(address) = settings.listen {
            let target = settings.target_file.clone().map(|file| (file, name.to_owned()));
            tasks.spawn(Arc::clone(&endpoint).listen(address, target)?);
        }
        let tracer = match &settings.traces {
            Some(traces) => Tracer::start(traces, role, name, &metrics, &mut tasks)?,
            None => Tracer::default(),
        };
        Ok(Self { metrics, tracer, endpoint, _tasks: tasks })
    }

    /// Names what answers for the daemon's readiness and its gauges.
    pub fn show(&self, subject: Weak<dyn Subject>) {
        self.endpoint.show(subject);
    }

    /// Reports on a connection to NATS for as long as it exists.
    pub fn watch_bus(&self, connection: &'static str, link: watch::Receiver<bool>) {
        if self.metrics.is_on() {
            self.endpoint.watch_bus(connection, link.clone());
            tokio::spawn(process::count_disconnections(&self.metrics, connection, link));
        }
    }
}
