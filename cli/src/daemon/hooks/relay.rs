//! A TCP relay on loopback between a daemon and each of its NATS servers.
//!
//! It holds bytes back and never drops or reads them, as a network does under TCP. So TLS passes
//! through, and what follows from a cut is real: pings go unanswered, the client gives the
//! connection up, and its new ones hang.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

const CHUNK_BYTES: usize = 16 * 1024;
/// Beyond these the sender is made to wait, as by a full TCP window.
const CHUNKS_IN_FLIGHT: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Passage {
    #[default]
    Open,
    Late(Duration),
    Held,
}

pub(super) struct Relay {
    /// Each with the port that it got, and the server behind it.
    listeners: Vec<(std::net::TcpListener, u16, (String, u16))>,
    inward: Arc<Lane>,
    outward: Arc<Lane>,
}

/// One direction of every connection.
#[derive(Default)]
struct Lane {
    passage: watch::Sender<Passage>,
    impeded_bytes: AtomicU64,
}

impl Relay {
    pub(super) fn bind(servers: Vec<(String, u16)>) -> io::Result<Self> {
        let bind = |server| {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            Ok((listener, port, server))
        };
        let listeners = servers.into_iter().map(bind).collect::<io::Result<_>>()?;
        Ok(Self { listeners, inward: Arc::default(), outward: Arc::default() })
    }

    pub(super) fn ports(&self) -> Vec<u16> {
        self.listeners.iter().map(|(_, port, _)| *port).collect()
    }

    /// It takes connections until the answer is dropped.
    pub(super) fn start(&self) -> io::Result<JoinSet<()>> {
        let mut tasks = JoinSet::new();
        for (listener, _, server) in &self.listeners {
            let listener = TcpListener::from_std(listener.try_clone()?)?;
            let (server, lanes) = (server.clone(), [&self.inward, &self.outward].map(Arc::clone));
            tasks.spawn(async move {
                loop {
                    match listener.accept().await {
                        Ok((daemon, _)) => {
                            drop(tokio::spawn(join(daemon, server.clone(), lanes.clone())))
                        }
                        Err(_) => sleep(Duration::from_millis(100)).await,
                    }
                }
            });
        }
        Ok(tasks)
    }

    /// Returns at `end`, with the number of bytes that were held or late.
    pub(super) async fn impede(&self, inward: Passage, outward: Passage, end: Instant) -> u64 {
        self.inward.passage.send_replace(inward);
        self.outward.passage.send_replace(outward);
        sleep_until(end).await;
        let open = |lane: &Lane| {
            lane.passage.send_replace(Passage::Open);
            lane.impeded_bytes.swap(0, Ordering::Relaxed)
        };
        open(&self.inward) + open(&self.outward)
    }
}

async fn join(daemon: TcpStream, server: (String, u16), lanes: [Arc<Lane>; 2]) -> io::Result<()> {
    let server = TcpStream::connect(server).await?;
    [&daemon, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let ((from_daemon, to_daemon), (from_server, to_server)) =
        (daemon.into_split(), server.into_split());
    tokio::join!(lanes[0].carry(from_server, to_daemon), lanes[1].carry(from_daemon, to_server));
    Ok(())
}

impl Lane {
    async fn carry(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
        let (queue, mut queued) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let read = async move {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let passage = *self.passage.borrow();
                if passage != Passage::Open {
                    self.impeded_bytes.fetch_add(length as u64, Ordering::Relaxed);
                }
                let due =
                    if let Passage::Late(by) = passage { Some(Instant::now() + by) } else { None };
                if queue.send((due, buffer[..length].to_vec())).await.is_err() {
                    break;
                }
            }
        };
        let write = async move {
            let mut passage = self.passage.subscribe();
            loop {
                let next = queued.recv().await;
                // The end of the stream is held too, or a cut would tell the other side of itself.
                let _ = passage.wait_for(|passage| *passage != Passage::Held).await;
                let Some((due, bytes)) = next else { break };
                if let Some(due) = due {
                    sleep_until(due).await;
                }
                if to.write_all(&bytes).await.is_err() {
                    break;
                }
            }
        };
        tokio::join!(read, write);
    }
}
