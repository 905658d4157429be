//! A real nats-server on a free loopback port, which ends with its test.
//!
//! The coordinator's and the agent's tests include this file by its path.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Nats {
    process: Child,
    pub(crate) url: String,
    _folder: TempDir,
}

impl Nats {
    /// `config` is in the server's own format, and may name another port.
    pub(crate) async fn start(config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let config = format!("host: 127.0.0.1\nport: -1\n{config}");
        fs::write(folder.path().join("nats.conf"), config).unwrap();
        let process = spawn(folder.path());
        let ports = folder.path().join(format!("nats-server_{}.ports", process.id()));
        let mut nats = Self { process, url: String::new(), _folder: folder };
        let give_up = Instant::now() + PATIENCE;
        loop {
            if let Some(url) = announced_url(&ports) {
                nats.url = url;
                return nats;
            }
            assert_eq!(nats.process.try_wait().unwrap(), None, "nats-server exited");
            assert!(Instant::now() < give_up, "nats-server announced no port");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn spawn(folder: &Path) -> Child {
    let pinned = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/bin/nats-server");
    let start = |program| {
        Command::new(program)
            .args(["--config", "nats.conf", "--ports_file_dir", "."])
            .current_dir(folder)
            .stderr(Stdio::null())
            .spawn()
    };
    let started = start("nats-server").or_else(|_| start(pinned));
    started.expect("nats-server should be on PATH or in .tools/bin; `./x test` installs it")
}

fn announced_url(file: &Path) -> Option<String> {
    let ports: Value = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    ports["nats"][0].as_str().map(str::to_owned)
}
