//! Instruments, on OpenTelemetry's SDK.
//!
//! The SDK keeps 2,000 series of each metric, and sums any more into one that is labelled
//! `otel_metric_overflow`. So no input can make a scrape grow without bound.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{self as otel, Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;

use crate::exposition::Reader;

const MAX_LABEL_CHARS: usize = 253;

/// Upper bounds for a histogram.
pub mod buckets {
    /// Seconds, for work that a caller waits for.
    pub const PROMPT: &[f64] =
        &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10.];
    /// Seconds, for what takes from a moment to a week.
    pub const LENGTHY: &[f64] = &[
        0.01, 0.1, 0.3, 1., 3., 10., 30., 60., 180., 600., 1_800., 3_600., 10_800., 28_800.,
        86_400., 259_200., 604_800.,
    ];
    /// Numbers of things.
    pub const COUNTS: &[f64] = &[1., 10., 100., 1e3, 1e4, 1e5, 1e6];
}

pub type Labels<'a> = &'a [(&'static str, &'a str)];

fn attributes(labels: Labels) -> Vec<KeyValue> {
    let value = |text: &str| text.chars().take(MAX_LABEL_CHARS).collect::<String>();
    labels.iter().map(|(name, text)| KeyValue::new(*name, value(text))).collect()
}

#[derive(Clone)]
struct Registry {
    meter: Meter,
    reader: Reader,
    _provider: SdkMeterProvider,
}

impl Registry {
    fn new() -> Self {
        let reader = Reader::default();
        let provider = SdkMeterProvider::builder().with_resource(Resource::builder_empty().build());
        let provider = provider.with_reader(reader.clone()).build();
        Self { meter: provider.meter("godwit"), reader, _provider: provider }
    }
}

/// What a daemon counts over its life. Where nothing serves them, its instruments do nothing.
#[derive(Clone)]
pub struct Metrics(Option<Registry>);

impl Metrics {
    pub(crate) fn new(is_on: bool) -> Self {
        Self(is_on.then(Registry::new))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn counter(&self, name: &'static str, help: &'static str) -> Counter {
        let make = |all: &Registry| all.meter.f64_counter(name).with_description(help).build();
        Counter(self.0.as_ref().map(make))
    }

    pub fn histogram(&self, name: &'static str, help: &'static str, bounds: &[f64]) -> Histogram {
        Histogram(self.0.as_ref().map(|all| {
            let histogram = all.meter.f64_histogram(name).with_description(help);
            histogram.with_boundaries(bounds.to_vec()).build()
        }))
    }

    /// Both these and `gauges`, in Prometheus's text format.
    pub(crate) fn render(&self, gauges: &Gauges) -> anyhow::Result<String> {
        let mut text = String::new();
        self.0.iter().chain([&gauges.0]).try_for_each(|all| all.reader.write(&mut text))?;
        Ok(text)
    }
}

#[derive(Clone)]
pub struct Counter(Option<otel::Counter<f64>>);

impl Counter {
    /// Adding 0 shows a series before its first rise, which `rate` would otherwise miss.
    pub fn add(&self, amount: impl Into<f64>, labels: Labels) {
        if let Some(counter) = &self.0 {
            counter.add(amount.into(), &attributes(labels));
        }
    }
}

#[derive(Clone)]
pub struct Histogram(Option<otel::Histogram<f64>>);

impl Histogram {
    pub fn record(&self, value: impl Into<f64>, labels: Labels) {
        if let Some(histogram) = &self.0 {
            histogram.record(value.into(), &attributes(labels));
        }
    }

    pub fn time(&self, took: Duration, labels: Labels) {
        self.record(took.as_secs_f64(), labels);
    }
}

/// The gauges of one scrape. Each scrape starts with none, so a series ends with its subject.
#[derive(Clone)]
pub struct Gauges(Registry);

impl Gauges {
    pub(crate) fn new() -> Self {
        Self(Registry::new())
    }

    pub fn gauge(&self, name: &'static str, help: &'static str) -> Gauge {
        Gauge(self.0.meter.f64_up_down_counter(name).with_description(help).build())
    }

    /// For one that has no labels.
    pub fn set(&self, name: &'static str, help: &'static str, value: impl Into<f64>) {
        self.gauge(name, help).add(value, &[]);
    }
}

pub struct Gauge(otel::UpDownCounter<f64>);

impl Gauge {
    /// Amounts with the same labels are summed.
    pub fn add(&self, amount: impl Into<f64>, labels: Labels) {
        self.0.add(amount.into(), &attributes(labels));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(gauges: &Gauges) -> String {
        Metrics::new(false).render(gauges).unwrap()
    }

    #[test]
    fn a_label_stays_text() {
        let gauges = Gauges::new();
        gauges.gauge("g", "").add(1, &[("model", "a\"} 9\n\\é")]);
        assert!(rendered(&gauges).contains(r#"g{model="a\"} 9\n\\é"} 1"#), "{}", rendered(&gauges));
    }

    #[test]
    fn series_past_the_limit_are_folded_and_the_sum_stays_right() {
        let gauges = Gauges::new();
        let gauge = gauges.gauge("g", "");
        (0..5_000).for_each(|n| gauge.add(2, &[("tenant", &n.to_string())]));
        let text = rendered(&gauges);
        let samples = text.lines().filter(|line| line.starts_with("g{"));
        let values: Vec<u32> =
            samples.map(|l| l.split(' ').nth(1).unwrap().parse().unwrap()).collect();
        assert_eq!((values.len(), values.iter().sum()), (2_001, 10_000));
    }
}
