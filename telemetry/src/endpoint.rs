//! The listener for `/metrics`, `/healthz` and `/readyz`.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use crate::process::{self, Link};
use crate::{Gauges, Metrics};

/// Past this the oldest is closed, so idle callers can neither use up the daemon's files nor shut
/// out a probe.
const MAX_CONNECTIONS: usize = 64;
const TRY_AGAIN: Duration = Duration::from_secs(1);
const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub type Answer<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The daemon, as its endpoint sees it.
pub trait Subject: Send + Sync {
    /// An error says why it is not ready.
    fn readiness(self: Arc<Self>) -> Answer<Result<(), String>>;

    /// Fills in the gauges of one scrape.
    fn measure(self: Arc<Self>, gauges: Gauges) -> Answer<()>;
}

pub(crate) struct Endpoint {
    metrics: Metrics,
    role: &'static str,
    subject: OnceLock<Weak<dyn Subject>>,
    links: watch::Sender<Vec<Link>>,
    /// However many ask, scrapes take one thread.
    scraping: Arc<Mutex<()>>,
}

impl Endpoint {
    pub(crate) fn new(metrics: Metrics, role: &'static str) -> Self {
        let (subject, links, scraping) = Default::default();
        Self { metrics, role, subject, links, scraping }
    }

    pub(crate) fn show(&self, subject: Weak<dyn Subject>) {
        self.subject.get_or_init(|| subject);
    }

    pub(crate) fn watch_bus(&self, connection: &'static str, link: watch::Receiver<bool>) {
        self.links.send_modify(|links| links.push((connection, link)));
    }

    /// An address that can never work is an error. A port that is taken is waited for, since the
    /// daemon's own work matters more. `target` is a file to write, and the name to put in it.
    pub(crate) fn listen(
        self: Arc<Self>,
        address: SocketAddr,
        target: Option<(PathBuf, String)>,
    ) -> anyhow::Result<impl Future<Output = ()>> {
        let open = move || -> anyhow::Result<Option<TcpListener>> {
            let listener = match bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(None),
                bound => bound.with_context(|| format!("metrics_listen: cannot use {address}"))?,
            };
            let bound = listener.local_addr()?;
            if let Some((file, name)) = &target {
                let unwritten = || format!("metrics_target_file: cannot write {}", file.display());
                write_target(file, name, bound).with_context(unwritten)?;
            }
            tracing::info!("serving metrics at http://{bound}/metrics");
            Ok(Some(listener))
        };
        let mut opened = open()?;
        if opened.is_none() {
            tracing::warn!(
                "metrics_listen: {address} is taken; no metrics are served until it is free"
            );
        }
        Ok(async move {
            loop {
                if let Some(listener) = opened {
                    return self.serve(listener).await;
                }
                sleep(TRY_AGAIN).await;
                match open() {
                    Ok(listener) => opened = listener,
                    Err(error) => return tracing::error!("{error:#}"),
                }
            }
        })
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let routes = Router::new()
            .route("/metrics", get(scrape))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(tell_readiness))
            .fallback(async || (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"))
            .with_state(self);
        let (mut tasks, mut open) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(TRY_AGAIN).await;
                continue;
            };
            while tasks.try_join_next().is_some() {}
            open.retain(|connection| !connection.is_finished());
            if open.len() >= MAX_CONNECTIONS {
                open.pop_front().inspect(AbortHandle::abort);
            }
            let service = TowerToHyperService::new(routes.clone());
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            open.push_back(tasks.spawn(connection));
        }
    }

    fn subject(&self) -> Option<Arc<dyn Subject>> {
        self.subject.get()?.upgrade()
    }

    async fn readiness(&self) -> Result<(), String> {
        self.subject().ok_or("it is starting, or waiting for NATS")?.readiness().await
    }

    async fn render(self: Arc<Self>) -> anyhow::Result<String> {
        let gauges = Gauges::new();
        let measure = async {
            if let Some(subject) = self.subject() {
                subject.measure(gauges.clone()).await;
            }
        };
        let (readiness, ()) = tokio::join!(self.readiness(), measure);
        let render = move || {
            process::measure(&gauges, self.role, readiness.is_ok(), &self.links.borrow());
            self.metrics.render(&gauges)
        };
        tokio::task::spawn_blocking(render).await?
    }
}

async fn tell_readiness(State(endpoint): State<Arc<Endpoint>>) -> Response {
    match endpoint.readiness().await {
        Ok(()) => "ready\n".into_response(),
        Err(why) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")).into_response()
        }
    }
}

async fn scrape(State(endpoint): State<Arc<Endpoint>>) -> Response {
    let turn = Arc::clone(&endpoint.scraping).lock_owned().await;
    // A task of its own keeps the turn until the work is over, even if the caller hangs up.
    let rendering = tokio::spawn(async move {
        let _turn = turn;
        endpoint.render().await
    });
    match rendering.await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(text) => ([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Replaces the file in one step, because Prometheus reads it the moment it changes.
fn write_target(file: &Path, name: &str, address: SocketAddr) -> io::Result<()> {
    let targets = serde_json::json!([{"targets": [address], "labels": {"instance": name}}]);
    let draft = file.with_added_extension("new");
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(&draft, format!("{targets}\n"))?;
    std::fs::rename(draft, file)
}
