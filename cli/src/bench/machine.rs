//! What only its own machine shows of a cluster: memory, disk and metrics.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use godwit_events::CoordinatorName;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::dev::Scratch;

/// A coordinator has this metric once it has loaded its state.
pub(super) const SNAPSHOT_INDEX: &str = "godwit_raft_snapshot_index";

/// Of the coordinator that has most.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Footprint {
    pub(crate) memory_bytes: u64,
    pub(crate) peak_memory_bytes: u64,
    /// Its log and snapshot.
    pub(crate) disk_bytes: u64,
}

impl Footprint {
    pub(super) fn of(cluster: &Scratch) -> Result<Self> {
        let mut most = Self::default();
        for (name, pid) in cluster.coordinators() {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let bytes = |key: &str| {
                let value = status.lines().find_map(|line| line.strip_prefix(key));
                let kib = value.and_then(|it| it.trim_end_matches("kB").trim().parse::<u64>().ok());
                kib.map(|kib| kib << 10).with_context(|| format!("{name} has ended"))
            };
            most.memory_bytes = most.memory_bytes.max(bytes("VmRSS:")?);
            most.peak_memory_bytes = most.peak_memory_bytes.max(bytes("VmHWM:")?);
            most.disk_bytes = most.disk_bytes.max(bytes_under(&cluster.data_of(&name)));
        }
        Ok(most)
    }
}

/// What is deleted meanwhile counts as nothing.
pub(super) fn bytes_under(folder: &Path) -> u64 {
    let bytes = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes_under(&entry.path()),
        found => found.map_or(0, |file| file.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(bytes).sum()
}

/// One answer to `/metrics`.
pub(super) struct Scrape(String);

impl Scrape {
    pub(super) async fn of(cluster: &Scratch, coordinator: &CoordinatorName) -> Result<Self> {
        let mut link = TcpStream::connect(cluster.metrics_address(coordinator.as_str())?).await?;
        link.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        let mut answer = String::new();
        link.read_to_string(&mut answer).await?;
        Ok(Self(answer))
    }

    /// `series` is a name with its labels, as they are written there.
    pub(super) fn value(&self, series: &str) -> Option<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '))?;
        value.parse::<f64>().ok().map(|value| value as u64)
    }
}
