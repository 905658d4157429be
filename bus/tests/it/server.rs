//! A server that a test can stop and start, and ways to talk through it.

use std::time::Duration;

use bytes::Bytes;
use godwit_bus::{Bus, BusError, Incoming, Listener};

use crate::nats::Nats;

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn eventually<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it should have happened by now")
}

pub(crate) struct Server {
    nats: Option<Nats>,
    config: String,
    pub(crate) port: u16,
}

impl Server {
    pub(crate) async fn start(config: &str) -> Self {
        let nats = Nats::start(config).await;
        let port = nats.url.rsplit(':').next().unwrap().parse().unwrap();
        Self { nats: Some(nats), config: format!("port: {port}\n{config}"), port }
    }

    pub(crate) fn stop(&mut self) {
        drop(self.nats.take());
    }

    /// Starts a stopped server on the port that it had.
    pub(crate) async fn restart(&mut self) {
        self.nats = Some(Nats::start(&self.config).await);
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
