//! Spans that are named and not drawn at random.
//!
//! A job outlives any leader, so no process can hold its spans open. A span's id is instead a hash
//! of what it stands for, and it is written whole when it ends. Whoever leads then arrives at the
//! same ids, with nothing handed over.

mod export;
mod settings;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use godwit_events::{Timestamp, TraceParent};
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use tokio::task::JoinSet;

use self::export::Queue;
use self::settings::Sampling;
pub use self::settings::TraceSettings;
use crate::Metrics;

/// The default one exports nothing.
#[derive(Clone, Default)]
pub struct Tracer(Option<(Sampling, Queue)>);

impl Tracer {
    pub(crate) fn start(
        settings: &TraceSettings,
        role: &str,
        name: &str,
        metrics: &Metrics,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let (queue, export) = export::open(settings, role, name, metrics)?;
        tasks.spawn(export);
        Ok(Self(Some((settings.sampling, queue))))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// The span that `key` names, under `parent` or else in a trace of its own. Equal keys give
    /// equal ids in every process.
    pub fn span(&self, parent: Option<TraceParent>, key: &str) -> Span {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&parent.map_or([0; 8], |parent| parent.span)).update(key.as_bytes());
        let (mut output, mut trace, mut span) = (hasher.finalize_xof(), [0; 16], [0; 8]);
        output.fill(&mut trace);
        output.fill(&mut span);
        let trace = parent.map_or(trace, |parent| parent.trace);
        let sampled = self.0.as_ref().is_some_and(|(sampling, _)| sampling.keeps(parent, trace));
        let own = TraceParent { trace, span, sampled };
        Span { tracer: self.clone(), parent, own, attributes: Vec::new(), status: Status::Unset }
    }

    /// Gives the spans that wait a moment to leave, unless the collector is known to be failing.
    pub async fn flush(&self) {
        if let Some((_, queue)) = &self.0 {
            queue.flush().await;
        }
    }
}

#[must_use = "a span is exported only by `end`"]
pub struct Span {
    tracer: Tracer,
    parent: Option<TraceParent>,
    own: TraceParent,
    attributes: Vec<KeyValue>,
    status: Status,
}

impl Span {
    /// What puts other work under this span.
    pub fn traceparent(&self) -> TraceParent {
        self.own
    }

    pub fn child(&self, key: &str) -> Self {
        self.tracer.span(Some(self.own), key)
    }

    pub fn text(self, key: &'static str, value: impl ToString) -> Self {
        self.with(key, || value.to_string().into())
    }

    pub fn number(self, key: &'static str, value: impl Into<u64>) -> Self {
        self.with(key, || i64::try_from(value.into()).unwrap_or(i64::MAX).into())
    }

    pub fn amount(self, key: &'static str, value: f64) -> Self {
        self.with(key, || value.into())
    }

    fn with(mut self, key: &'static str, value: impl FnOnce() -> Value) -> Self {
        if self.own.sampled {
            self.attributes.push(KeyValue::new(key, value()));
        }
        self
    }

    /// Marks it as an error, if there is one.
    pub fn failed(self, why: Option<impl ToString>) -> Self {
        Self { status: why.map_or(Status::Unset, |why| Status::error(why.to_string())), ..self }
    }

    /// Never waits. If the collector has fallen too far behind, the span is dropped and counted.
    pub fn end(self, name: &'static str, from: Timestamp, to: Timestamp) {
        let Some((_, queue)) = self.tracer.0.filter(|_| self.own.sampled) else { return };
        let (trace, span) =
            (TraceId::from_bytes(self.own.trace), SpanId::from_bytes(self.own.span));
        queue.push(SpanData {
            span_context: SpanContext::new(
                trace,
                span,
                TraceFlags::SAMPLED,
                false,
                Default::default(),
            ),
            parent_span_id: self.parent.map_or(SpanId::INVALID, |it| SpanId::from_bytes(it.span)),
            parent_span_is_remote: self.parent.is_some(),
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: system_time(from),
            end_time: system_time(to.max(from)),
            attributes: self.attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: self.status,
            instrumentation_scope: InstrumentationScope::builder("godwit").build(),
        });
    }
}

fn system_time(at: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(at.0)
}
