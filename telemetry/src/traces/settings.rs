//! OpenTelemetry's standard variables. The exporter reads the headers' itself.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use godwit_events::TraceParent;
use opentelemetry::trace::{SpanKind, TraceId};
use opentelemetry_sdk::trace::{Sampler, SamplingDecision, ShouldSample};
use reqwest::Url;

const LOCAL_COLLECTOR: &str = "http://localhost:4318";
const MAX_QUEUE: usize = 1 << 24;

/// Where and how to export.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceSettings {
    pub(super) endpoint: Url,
    pub(super) service: Option<String>,
    pub(super) sampling: Sampling,
    /// For one export, with its retries.
    pub(super) timeout: Duration,
    /// How long a span waits for others to share its export.
    pub(super) delay: Duration,
    pub(super) queue: usize,
    pub(super) batch: usize,
    pub(super) authority: Option<PathBuf>,
    /// A certificate and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sampling {
    follows_parent: bool,
    ratio: f64,
}

impl Sampling {
    /// The same for every span of a trace, in every process.
    pub(super) fn keeps(self, parent: Option<TraceParent>, trace: [u8; 16]) -> bool {
        if let Some(parent) = parent.filter(|_| self.follows_parent) {
            return parent.sampled;
        }
        let (sampler, trace) = (Sampler::TraceIdRatioBased(self.ratio), TraceId::from_bytes(trace));
        let verdict = sampler.should_sample(None, trace, "", &SpanKind::Internal, &[], &[]);
        verdict.decision == SamplingDecision::RecordAndSample
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    /// An empty one counts as unset.
    fn text(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn word(&self, name: &str) -> Option<String> {
        self.text(name).map(|text| text.to_ascii_lowercase())
    }

    /// The name of the exporter's variable for traces if that is set, and else of the general one.
    fn otlp(&self, setting: &str) -> String {
        let own = format!("OTEL_EXPORTER_OTLP_TRACES_{setting}");
        if self.text(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
    }

    fn number<N>(&self, name: &str, default: N, least: N, most: N) -> Result<N>
    where
        N: FromStr + PartialOrd + Display + Copy,
    {
        let Some(text) = self.text(name) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| anyhow!("{name}: use a number from {least} to {most}, not {text:?}"))
    }

    fn millis(&self, name: &str, default: u32) -> Result<Duration> {
        Ok(Duration::from_millis(self.number(name, default, 0, i32::MAX as u32)?.into()))
    }

    fn endpoint(&self) -> Result<Url> {
        let name = self.otlp("ENDPOINT");
        let mut text = self.text(&name).unwrap_or_else(|| LOCAL_COLLECTOR.into());
        if !name.contains("TRACES") {
            text = format!("{}/v1/traces", text.trim_end_matches('/'));
        }
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.with_context(|| format!("{name}: write a URL such as http://collector:4318"))
    }

    fn sampling(&self) -> Result<Sampling> {
        let name = self.word("OTEL_TRACES_SAMPLER").unwrap_or("parentbased_always_on".into());
        let rule = name.strip_prefix("parentbased_");
        let ratio = match rule.unwrap_or(&name) {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => self.number("OTEL_TRACES_SAMPLER_ARG", 1.0, 0.0, 1.0)?,
            _ => bail!(
                "OTEL_TRACES_SAMPLER: use always_on, always_off or traceidratio, each with or \
                 without parentbased_ before it, not {name:?}"
            ),
        };
        Ok(Sampling { follows_parent: rule.is_some(), ratio })
    }

    /// Refuses any other value of an exporter's setting that has only one here.
    fn only(&self, setting: &str, supported: &str, advice: &str) -> Result<()> {
        let name = self.otlp(setting);
        match self.word(&name).filter(|word| word != supported) {
            Some(other) => bail!("{name}: {other:?} is not supported; use {supported}{advice}"),
            None => Ok(()),
        }
    }
}

impl TraceSettings {
    /// `None` unless the variables name an endpoint, or the exporter `otlp`.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let set = Variables(&variable);
        if set.word("OTEL_SDK_DISABLED").is_some_and(|word| word == "true") {
            return Ok(None);
        }
        match set.word("OTEL_TRACES_EXPORTER").as_deref() {
            None if set.text(&set.otlp("ENDPOINT")).is_none() => return Ok(None),
            Some("none") => return Ok(None),
            None | Some("otlp") => {}
            Some(other) => bail!("OTEL_TRACES_EXPORTER: use otlp or none, not {other:?}"),
        }
        set.only("PROTOCOL", "http/protobuf", ", which collectors take on port 4318")?;
        set.only("COMPRESSION", "none", "")?;

        let path = |setting| set.text(&set.otlp(setting)).map(PathBuf::from);
        let (certificate, key) = (path("CLIENT_CERTIFICATE"), path("CLIENT_KEY"));
        ensure!(
            certificate.is_some() == key.is_some(),
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY: set both or neither"
        );
        // To the standard, a timeout of 0 is none.
        let limit =
            |time: Duration| if time.is_zero() { Duration::from_secs(86_400) } else { time };
        Ok(Some(Self {
            endpoint: set.endpoint()?,
            service: set.text("OTEL_SERVICE_NAME"),
            sampling: set.sampling()?,
            timeout: limit(set.millis(&set.otlp("TIMEOUT"), 10_000)?)
                .min(limit(set.millis("OTEL_BSP_EXPORT_TIMEOUT", 30_000)?)),
            // Far below the standard 5 s, since a leader that crashes loses the spans that wait.
            delay: set.millis("OTEL_BSP_SCHEDULE_DELAY", 100)?,
            queue: set.number("OTEL_BSP_MAX_QUEUE_SIZE", 2_048, 1, MAX_QUEUE)?,
            batch: set.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512, 1, MAX_QUEUE)?,
            authority: path("CERTIFICATE"),
            identity: certificate.zip(key),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `NAME=value` words, each without its `OTEL_`.
    fn read(words: &str) -> Result<Option<TraceSettings>> {
        TraceSettings::from_variables(|name| {
            let prefix = format!("{}=", name.strip_prefix("OTEL_")?);
            words.split(' ').find_map(|word| word.strip_prefix(&prefix)).map(String::from)
        })
    }

    #[test]
    fn it_is_off_unless_it_is_asked_for() {
        let endpoint = |words| read(words).unwrap().map(|it| it.endpoint.to_string());
        for off in [
            "",
            "EXPORTER_OTLP_ENDPOINT= SERVICE_NAME=a EXPORTER_OTLP_PROTOCOL=grpc",
            "EXPORTER_OTLP_ENDPOINT=http://c SDK_DISABLED=TRUE",
            "EXPORTER_OTLP_ENDPOINT=http://c TRACES_EXPORTER=none",
        ] {
            assert_eq!(endpoint(off), None, "{off}");
        }
        for (words, url) in [
            ("TRACES_EXPORTER=OTLP", "http://localhost:4318/v1/traces"),
            ("EXPORTER_OTLP_ENDPOINT=https://c/otlp/", "https://c/otlp/v1/traces"),
            (
                "EXPORTER_OTLP_ENDPOINT=http://c EXPORTER_OTLP_TRACES_ENDPOINT=http://d/in",
                "http://d/in",
            ),
        ] {
            assert_eq!(endpoint(words).as_deref(), Some(url));
        }
    }

    #[test]
    fn a_value_that_cannot_work_is_named() {
        for word in [
            "EXPORTER_OTLP_ENDPOINT=collector:4318",
            "EXPORTER_OTLP_TRACES_PROTOCOL=grpc",
            "EXPORTER_OTLP_COMPRESSION=gzip",
            "EXPORTER_OTLP_TIMEOUT=10s",
            "EXPORTER_OTLP_CLIENT_KEY=key.pem",
            "TRACES_EXPORTER=zipkin",
            "TRACES_SAMPLER=xray",
            "TRACES_SAMPLER_ARG=NaN",
            "BSP_MAX_QUEUE_SIZE=0",
        ] {
            let error = read(&format!("{word} TRACES_EXPORTER=otlp TRACES_SAMPLER=traceidratio"));
            let name = word.split('=').next().unwrap();
            assert!(error.unwrap_err().to_string().contains(name), "{word}");
        }
    }

    #[test]
    fn a_sampler_keeps_its_part_of_the_traces_and_heeds_the_parent_if_it_says_so() {
        let kept = |sampler: &str, parent: Option<bool>| {
            let words =
                format!("TRACES_EXPORTER=otlp TRACES_SAMPLER={sampler} TRACES_SAMPLER_ARG=0.25");
            let sampling = read(&words).unwrap().unwrap().sampling;
            let parent =
                parent.map(|sampled| TraceParent { trace: [1; 16], span: [1; 8], sampled });
            (0..=255).filter(|byte| sampling.keeps(parent, [*byte; 16])).count()
        };
        assert_eq!(
            [kept("", None), kept("", Some(false)), kept("always_on", Some(false))],
            [256, 0, 256]
        );
        assert_eq!([kept("traceidratio", Some(true)), kept("always_off", Some(true))], [64, 0]);
        assert_eq!(kept("parentbased_traceidratio", Some(true)), 256);
    }
}
