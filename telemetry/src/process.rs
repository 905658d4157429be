//! The metrics that every daemon has.

use std::fs;

use tokio::sync::watch;

use crate::{Gauges, Metrics, VERSION};

pub(crate) type Link = (&'static str, watch::Receiver<bool>);

pub(crate) fn measure(gauges: &Gauges, role: &str, is_ready: bool, links: &[Link]) {
    let info = gauges.gauge("godwit_build_info", "Always 1: the daemon's role and release.");
    info.add(1, &[("role", role), ("version", VERSION)]);
    gauges.set("godwit_ready", "Whether /readyz says yes.", is_ready);

    let connected = gauges.gauge("godwit_bus_connected", "Whether a connection to NATS is up.");
    for (connection, link) in links {
        connected.add(*link.borrow(), &[("connection", connection)]);
    }
    if let Some(bytes) = resident_bytes() {
        gauges.set("process_resident_memory_bytes", "Resident memory size in bytes.", bytes);
    }
    if let Ok(files) = fs::read_dir("/proc/self/fd") {
        gauges.set("process_open_fds", "Number of open file descriptors.", files.count() as f64);
    }
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

pub(crate) fn count_disconnections(
    metrics: &Metrics,
    connection: &'static str,
    mut link: watch::Receiver<bool>,
) -> impl Future<Output = ()> + use<> {
    let lost =
        metrics.counter("godwit_bus_disconnections_total", "Losses of a connection to NATS.");
    let labels = [("connection", connection)];
    lost.add(0, &labels);
    let mut was_up = *link.borrow_and_update();
    async move {
        // Any change of a link that was up is a loss, even if it is already back.
        while link.changed().await.is_ok() {
            lost.add(was_up, &labels);
            was_up = *link.borrow_and_update();
        }
    }
}
