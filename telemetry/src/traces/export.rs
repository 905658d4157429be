//! A bounded queue of spans, and the task that sends them to the collector.
//!
//! The SDK's own batching needs a thread and a blocking client, waits for a dead collector at
//! shutdown, and does not tell what it dropped.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use reqwest::{Certificate, Client, Identity, Url};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::TraceSettings;
use crate::{Counter, Metrics, VERSION};

/// The most that a daemon's exit waits for the collector.
const LAST_EXPORT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Queue {
    spans: mpsc::Sender<SpanData>,
    shared: Arc<Shared>,
}

struct Shared {
    counted: Counter,
    /// The daemon is stopping.
    closing: watch::Sender<bool>,
    /// Nothing is gained by waiting: all is sent, or the collector is failing.
    settled: watch::Sender<bool>,
}

impl Queue {
    pub(super) fn push(&self, span: SpanData) {
        if self.spans.try_send(span).is_err() {
            self.shared.counted.add(1, &[("result", "dropped")]);
        }
    }

    pub(super) async fn flush(&self) {
        self.shared.closing.send_replace(true);
        let mut settled = self.shared.settled.subscribe();
        let _ = timeout(LAST_EXPORT, settled.wait_for(|settled| *settled)).await;
    }
}

pub(super) fn open(
    settings: &TraceSettings,
    role: &str,
    name: &str,
    metrics: &Metrics,
) -> Result<(Queue, impl Future<Output = ()> + use<>)> {
    let exporter = SpanExporter::builder().with_http().with_http_client(client(settings)?);
    let exporter = exporter.with_protocol(Protocol::HttpBinary).with_timeout(settings.timeout);
    let mut exporter = exporter.with_endpoint(settings.endpoint.as_str()).build()?;
    exporter.set_resource(&resource(settings, role, name));

    let counted =
        metrics.counter("godwit_spans_total", "Spans, by whether the collector got them.");
    for result in ["exported", "dropped"] {
        counted.add(0, &[("result", result)]);
    }
    let shared =
        Arc::new(Shared { counted, closing: Default::default(), settled: Default::default() });
    let (spans, waiting) = mpsc::channel(settings.queue);
    let export = export(exporter, settings.clone(), waiting, Arc::clone(&shared));
    Ok((Queue { spans, shared }, export))
}

async fn export(
    exporter: SpanExporter,
    settings: TraceSettings,
    mut waiting: mpsc::Receiver<SpanData>,
    shared: Arc<Shared>,
) {
    let collector = settings.endpoint.origin().ascii_serialization();
    let mut closing = shared.closing.subscribe();
    let mut is_failing = false;
    loop {
        let mut batch = Vec::new();
        let gather = async {
            waiting.recv_many(&mut batch, settings.batch).await;
            let due = Instant::now() + settings.delay;
            while let room @ 1.. = settings.batch - batch.len()
                && let Ok(1..) = timeout_at(due, waiting.recv_many(&mut batch, room)).await
            {
            }
        };
        tokio::select! {
            biased;
            () = gather => {}
            _ = closing.wait_for(|closing| *closing) => {}
        }
        if batch.is_empty() {
            shared.settled.send_replace(true);
            return;
        }
        let count = batch.len() as f64;
        let trouble = match timeout(settings.timeout, exporter.export(batch)).await {
            Ok(sent) => sent.err().map(|error| error.to_string()),
            Err(_) => Some("it did not answer in time".into()),
        };
        match (&trouble, is_failing) {
            (Some(why), false) => {
                tracing::warn!("dropping spans until {collector} takes them: {why}")
            }
            (None, true) => tracing::info!("{collector} takes spans again"),
            _ => {}
        }
        is_failing = trouble.is_some();
        shared.settled.send_replace(is_failing);
        shared.counted.add(count, &[("result", if is_failing { "dropped" } else { "exported" })]);
    }
}

fn resource(settings: &TraceSettings, role: &str, name: &str) -> Resource {
    let ours = [
        KeyValue::new("service.name", format!("godwit-{role}")),
        KeyValue::new("service.instance.id", name.to_owned()),
        KeyValue::new("service.version", VERSION),
    ];
    // What comes later wins.
    Resource::builder_empty()
        .with_attributes(ours)
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(settings.service.clone().map(|name| KeyValue::new("service.name", name)))
        .build()
}

fn client(settings: &TraceSettings) -> Result<Client> {
    // This fails only if it has been done already.
    #[allow(deprecated, reason = "ring is the one provider, for the bus as well")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let read = |setting: &str, path: &Path| {
        let unreadable = || format!("OTEL_EXPORTER_OTLP_{setting}: cannot read {}", path.display());
        std::fs::read(path).with_context(unreadable)
    };
    // A redirect would take the headers, and the credentials in them, to another host.
    let mut client = Client::builder().redirect(reqwest::redirect::Policy::none());
    if is_local(&settings.endpoint) {
        client = client.no_proxy();
    }
    if let Some(path) = &settings.authority {
        let found = Certificate::from_pem_bundle(&read("CERTIFICATE", path)?).ok();
        let found = found.filter(|found| !found.is_empty());
        client = client
            .tls_certs_only(found.context("OTEL_EXPORTER_OTLP_CERTIFICATE: give a PEM file")?);
    } else if settings.endpoint.scheme() == "http" {
        // A small image has no authorities, and none is needed.
        client = client.tls_certs_only([]);
    }
    if let Some((certificate, key)) = &settings.identity {
        let pem = [read("CLIENT_CERTIFICATE", certificate)?, read("CLIENT_KEY", key)?].join(&b'\n');
        let advice = "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: give it and its key as PEM files";
        client = client.identity(Identity::from_pem(&pem).context(advice)?);
    }
    client.build().context("cannot set up the export of traces")
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
