//! The distance between regions: a relay in front of each NATS server, which delays what the
//! other servers exchange with it.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

const CHUNK_BYTES: usize = 64 * 1024;
/// Like a TCP window: once this many chunks are on their way, the sender has to wait.
const CHUNKS_IN_FLIGHT: usize = 1024;

/// Its port is known before the server that it leads to is started.
pub(super) struct Relay(TcpListener);

impl Relay {
    pub(super) async fn bind() -> io::Result<Self> {
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map(Self)
    }

    pub(super) fn port(&self) -> io::Result<u16> {
        Ok(self.0.local_addr()?.port())
    }

    /// Passes every connection on to this port, for as long as the runtime lives.
    pub(super) fn lead_to(self, port: u16, round_trip: Duration) {
        tokio::spawn(async move {
            loop {
                match self.0.accept().await {
                    Ok((caller, _)) => drop(tokio::spawn(join(caller, port, round_trip / 2))),
                    Err(_) => sleep(Duration::from_millis(100)).await,
                }
            }
        });
    }
}

async fn join(caller: TcpStream, port: u16, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    caller.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_caller, to_caller), (from_server, to_server)) =
        (caller.into_split(), server.into_split());
    tokio::select! {
        ended = carry(from_caller, to_server, delay) => ended,
        ended = carry(from_server, to_caller, delay) => ended,
    }
}

/// Reading goes on while earlier bytes wait, so the delay does not limit the throughput.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(count @ 1..) = from.read(&mut chunk).await {
            if sender.send((Instant::now() + delay, chunk[..count].to_vec())).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let write = async move {
        while let Some((due, chunk)) = in_flight.recv().await {
            if !delay.is_zero() {
                sleep_until(due).await;
            }
            to.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_echo_takes_at_least_the_round_trip() {
        let (server, relay) = (Relay::bind().await.unwrap(), Relay::bind().await.unwrap());
        let (port, round_trip) = (relay.port().unwrap(), Duration::from_millis(80));
        relay.lead_to(server.port().unwrap(), round_trip);
        tokio::spawn(async move {
            let (mut input, mut output) = server.0.accept().await.unwrap().0.into_split();
            tokio::io::copy(&mut input, &mut output).await
        });
        let mut caller = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        let sent = Instant::now();
        caller.write_u32(7).await.unwrap();
        assert_eq!(caller.read_u32().await.unwrap(), 7);
        assert!(sent.elapsed() >= round_trip);
    }
}
