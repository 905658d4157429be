//! What Prometheus needs to scrape a development cluster.
//!
//! Each daemon takes a free port and writes its own target file, so no port is raced for, and one
//! that is started again by hand is found again.

use std::fs;
use std::path::Path;

use anyhow::Result;
use toml::Table;

use super::folder::Folder;
use crate::access::private;

const TARGETS: &str = "targets";
const SETTINGS: &str = "\
global:
  scrape_interval: 5s
scrape_configs:
  - job_name: godwit
    file_sd_configs:
      - files: [targets/*.json]
";

pub(super) fn prepare(folder: &Folder) -> Result<()> {
    // The last run may have had more nodes.
    let targets = Path::new(folder.root()).join(TARGETS);
    let _ = fs::remove_dir_all(&targets);
    private::folder(&targets)?;
    folder.write("prometheus.yml", SETTINGS).map(drop)
}

pub(super) fn settings_of(daemon: &str, folder: &Folder) -> Table {
    let file = format!("{}/{TARGETS}/{daemon}.json", folder.root());
    toml::toml! { metrics_listen = "127.0.0.1:0"  metrics_target_file = file }
}

pub(super) fn address_of(daemon: &str, folder: &Folder) -> Result<Option<String>> {
    let Some(file) = folder.read(&format!("{TARGETS}/{daemon}.json"))? else { return Ok(None) };
    let groups: serde_json::Value = serde_json::from_str(&file)?;
    Ok(groups[0]["targets"][0].as_str().map(String::from))
}
