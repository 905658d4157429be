//! A real nats-server that ends with its test.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use godwit_bus::{Bus, BusError, Incoming, Listener, Retry};
use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn eventually<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it should have happened by now")
}

pub(crate) struct Server {
    process: Child,
    folder: TempDir,
    pub(crate) port: u16,
}

impl Server {
    /// `config` is in the server's own format.
    pub(crate) async fn start(config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("nats.conf"), format!("host: 127.0.0.1\n{config}")).unwrap();
        let mut server = Self { process: spawn(folder.path(), "-1"), folder, port: 0 };
        server.port = eventually(server.announced_port()).await;
        server
    }

    pub(crate) fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Starts a stopped server on the port that it had.
    pub(crate) async fn restart(&mut self) {
        self.process = spawn(self.folder.path(), &self.port.to_string());
        eventually(self.announced_port()).await;
    }

    /// `credentials` is empty, or ends in `@`.
    pub(crate) fn url(&self, credentials: &str) -> String {
        format!("nats://{credentials}127.0.0.1:{}", self.port)
    }

    pub(crate) async fn connect_as(&self, credentials: &str) -> Result<Bus, BusError> {
        Bus::connect(&self.url(credentials).parse().unwrap(), "test").await
    }

    pub(crate) async fn connect(&self) -> Bus {
        eventually(Bus::connect_patiently(&self.url("").parse().unwrap(), "test")).await
    }

    async fn announced_port(&mut self) -> u16 {
        let file = self.folder.path().join(format!("nats-server_{}.ports", self.process.id()));
        let read = || {
            let ports: Value = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
            ports["nats"][0].as_str()?.rsplit(':').next()?.parse().ok()
        };
        let mut retry = Retry::new(Duration::from_millis(2), Duration::from_millis(20));
        loop {
            if let Some(port) = read() {
                return port;
            }
            assert_eq!(self.process.try_wait().unwrap(), None, "nats-server exited");
            retry.pause().await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn spawn(folder: &Path, port: &str) -> Child {
    let pinned = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/bin/nats-server");
    let start = |program| {
        Command::new(program)
            .args(["--config", "nats.conf", "--port", port, "--ports_file_dir", "."])
            .current_dir(folder)
            .stderr(Stdio::null())
            .spawn()
    };
    let started = start("nats-server").or_else(|_| start(pinned));
    started.expect("nats-server should be on PATH or in .tools/bin; `./x test` installs it")
}

/// Returns once the server has acted on all that this connection sent before.
pub(crate) async fn round_trip(bus: &Bus) {
    let answer = bus.request("nobody".into(), Bytes::new(), PATIENCE).await;
    assert_eq!(answer, Err(BusError::NoResponders));
}

/// A listener that other connections can already reach.
pub(crate) async fn listen(bus: &Bus, subject: &str, max_bytes: usize) -> Listener {
    let listener = bus.listen(subject.into(), max_bytes).await.unwrap();
    round_trip(bus).await;
    listener
}

pub(crate) async fn receive(listener: &mut Listener) -> Incoming {
    eventually(listener.next()).await.unwrap()
}
