//! The SDK's readings in Prometheus's text format.
//!
//! The exporter crates escape labels in Rust's way or bring a second registry, and the format is small.

use std::fmt::{self, Display, Write};
use std::sync::{Arc, Weak};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{InstrumentKind, ManualReader, Pipeline, Temporality};

/// The provider takes its reader for itself, so this is one that can be shared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reader(Arc<ManualReader>);

impl MetricReader for Reader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, readings: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(readings)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}

impl Reader {
    pub(crate) fn write(&self, text: &mut String) -> anyhow::Result<()> {
        let mut readings = ResourceMetrics::default();
        self.collect(&mut readings)?;
        let mut metrics = readings.scope_metrics().flat_map(|scope| scope.metrics());
        Ok(metrics.try_for_each(|metric| write_metric(text, metric))?)
    }
}

fn write_metric(text: &mut String, metric: &Metric) -> fmt::Result {
    let name = metric.name();
    let mut head =
        |kind| writeln!(text, "# HELP {name} {}\n# TYPE {name} {kind}", metric.description());
    match metric.data() {
        AggregatedMetrics::F64(MetricData::Sum(sum)) => {
            head(if sum.is_monotonic() { "counter" } else { "gauge" })?;
            for point in sum.data_points() {
                write_sample(text, name, &pairs(point.attributes()), point.value())?;
            }
        }
        AggregatedMetrics::F64(MetricData::Histogram(histogram)) => {
            head("histogram")?;
            for point in histogram.data_points() {
                let (labels, mut so_far) = (pairs(point.attributes()), 0);
                let bounds = point.bounds().map(|bound| bound.to_string()).chain(["+Inf".into()]);
                for (bound, count) in bounds.zip(point.bucket_counts()) {
                    so_far += count;
                    let labels = [labels.as_slice(), &[format!("le=\"{bound}\"")]].concat();
                    write_sample(text, format_args!("{name}_bucket"), &labels, so_far)?;
                }
                write_sample(text, format_args!("{name}_sum"), &labels, point.sum())?;
                write_sample(text, format_args!("{name}_count"), &labels, point.count())?;
            }
        }
        // This crate makes no other kind.
        _ => {}
    }
    Ok(())
}

fn pairs<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> Vec<String> {
    let pair = |KeyValue { key, value, .. }: &KeyValue| {
        let value = value.as_str().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("{}=\"{value}\"", key.as_str().replace('.', "_"))
    };
    let mut pairs: Vec<_> = attributes.map(pair).collect();
    pairs.sort();
    pairs
}

fn write_sample(
    text: &mut String,
    name: impl Display,
    labels: &[String],
    value: impl Display,
) -> fmt::Result {
    match labels {
        [] => writeln!(text, "{name} {value}"),
        _ => writeln!(text, "{name}{{{}}} {value}", labels.join(",")),
    }
}
