//! Accepting connections, with a bound on how many there are and on how long one may dawdle.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{self, AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::HttpConfig;
use super::problem::{Code, Problem};

/// In a coordinator's data folder: the URL at which it last served.
pub const URL_FILE: &str = "http.url";
/// For the handshake, and for each request's headers. It also ends a connection that is idle.
const GREETING: Duration = Duration::from_secs(10);
/// How long a client may take in nothing of an answer, as one that has vanished does.
const STALL: Duration = Duration::from_secs(120);
/// A socket that is closed with input unread is reset, and its client would never see the refusal.
const LINGER: Duration = Duration::from_secs(3);
const MAX_HEAD_BYTES: usize = 128 * 1024;
/// Connections past the limit that are told so. Any more are just closed.
const MAX_REFUSING: usize = 64;

pub(super) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
}

impl Listener {
    pub(super) async fn open(config: &HttpConfig, data_dir: &Path) -> anyhow::Result<Self> {
        let (wanted, record) = (config.listen, data_dir.join(URL_FILE));
        let last_url = fs::read_to_string(&record).ok().filter(|_| wanted.port() == 0);
        let last_port = last_url.and_then(|url| url.trim().rsplit(':').next()?.parse().ok());
        let last = last_port.map(|port| SocketAddr::new(wanted.ip(), port));
        let choices: Vec<_> = last.into_iter().chain([wanted]).collect();
        let socket = TcpListener::bind(choices.as_slice()).await;
        let socket = socket.with_context(|| format!("http_listen: cannot listen on {wanted}"))?;

        let scheme = if config.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", socket.local_addr()?);
        fs::write(&record, format!("{url}\n"))
            .with_context(|| format!("cannot write {}", record.display()))?;
        tracing::info!("serving HTTP at {url}");
        let tls = config.tls.clone().map(|tls| tls.0.into());
        Ok(Self { socket, tls, max_connections: config.max_connections.get() as usize })
    }

    pub(super) async fn serve(self, router: Router) {
        let full = async || Problem::new(Code::Unavailable, "it has all the connections it may");
        let refusal = Router::new().fallback(full);
        let (mut served, mut refusing) = (JoinSet::new(), JoinSet::new());
        loop {
            let socket = match self.socket.accept().await {
                Ok((socket, _)) => socket,
                Err(error) => {
                    tracing::warn!("cannot accept an HTTP connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            while served.try_join_next().or_else(|| refusing.try_join_next()).is_some() {}
            if served.len() < self.max_connections {
                served.spawn(greet(socket, self.tls.clone(), router.clone(), true));
            } else if refusing.len() < MAX_REFUSING {
                refusing.spawn(greet(socket, self.tls.clone(), refusal.clone(), false));
            }
        }
    }
}

async fn greet(socket: TcpStream, tls: Option<TlsAcceptor>, router: Router, keep_alive: bool) {
    let _ = socket.set_nodelay(true);
    let _ = SockRef::from(&socket).set_tcp_user_timeout(Some(STALL));
    let Some(tls) = tls else { return converse(socket, router, keep_alive).await };
    match timeout(GREETING, tls.accept(socket)).await {
        Ok(Ok(socket)) => converse(socket, router, keep_alive).await,
        Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => tracing::debug!("a TLS handshake took too long"),
    }
}

async fn converse(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    keep_alive: bool,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING)
        .max_buf_size(MAX_HEAD_BYTES)
        .keep_alive(keep_alive)
        .serve_connection(TokioIo::new(&mut socket), TowerToHyperService::new(router));
    match connection.await {
        Ok(()) => drop(timeout(LINGER, io::copy(&mut socket, &mut io::sink())).await),
        Err(error) => tracing::debug!("an HTTP connection ended: {error}"),
    }
}
