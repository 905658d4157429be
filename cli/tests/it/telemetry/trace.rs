//! One job's trace, and what becomes of traces when the collector hangs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;

use godwit_events::api::JobState;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::collector::Collector;
use super::{PUBLISHER, reading};
use crate::cluster::{Cluster, Outcome, watch};

fn publisher(field: usize) -> &'static str {
    PUBLISHER.split('-').nth(field).unwrap()
}

/// For a job that was moved three times, the last of them by a new leader.
pub(super) fn is_whole(cluster: &Cluster, collector: &Collector, job: &str) {
    let tree = [
        ("job", "publisher", 1),
        ("commit", "job", 1),
        ("placement", "job", 4),
        ("attempt", "job", 4),
        ("migration", "job", 3),
        ("set_up", "attempt", 4),
        ("start", "attempt", 4),
        ("stop", "attempt", 3),
        ("upload", "attempt", 3),
        ("checkpoint", "attempt", 3),
    ];
    let spans = tree.map(|(name, _, count)| collector.awaits(job, name, count));
    let spans = spans.last().unwrap();
    let by_id: BTreeMap<_, _> = spans.iter().map(|span| (span.id.as_str(), span)).collect();
    assert_eq!(by_id.len(), tree.iter().map(|(.., count)| count).sum::<usize>());
    for span in spans {
        assert_eq!(span.trace, publisher(1));
        assert_eq!(span.attributes["x-api-key"], "open sesame");
        assert_eq!(span.attributes["deployment.environment.name"], "trial");
        let (_, expected, _) = tree.iter().find(|(name, ..)| *name == span.name).unwrap();
        let Some(parent) = by_id.get(span.parent.as_str()) else {
            assert_eq!((*expected, span.parent.as_str()), ("publisher", publisher(2)), "{span:#?}");
            continue;
        };
        assert_eq!(parent.name, *expected);
        let ((from, to), (first, last)) = (span.nanoseconds, parent.nanoseconds);
        assert!(first <= from && from <= to && from <= last, "{span:#?} is outside {parent:#?}");
    }
    let senders =
        spans.iter().filter(|span| span.attributes["service.name"] == "godwit-coordinator");
    assert!(BTreeSet::from_iter(senders.map(|it| &it.attributes["service.instance.id"])).len() > 1);

    // Each attempt was told its own span, and none of the agent's settings.
    for (number, told) in (1..).zip(cluster.notes("parents", 4)) {
        let attempt = by_id[told.split('-').nth(2).unwrap()];
        assert_eq!(told, format!("00-{}-{}-01", attempt.trace, attempt.id));
        assert_eq!(
            (attempt.name.as_str(), &attempt.attributes["godwit.attempt"]),
            ("attempt", &format!("{number}"))
        );
    }
}

pub(super) fn is_in_the_logs(cluster: &Cluster, job: &str, first_leader: &str) {
    let node = cluster.status(job).attempts[0].members[0].node.to_string();
    for daemon in [first_leader, &node] {
        let log = cluster.log(daemon);
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
        let lines: Vec<_> = lines.collect();
        let line = lines
            .iter()
            .find(|line| line["job"] == job.parse::<u64>().unwrap() && line["attempt"] == 1);
        let line = line.expect(&log);
        assert_eq!(
            [&line["node"], &line["trace_id"], &line["level"]],
            [node.as_str(), publisher(1), "info"]
        );
    }
}

#[test]
fn a_collector_that_hangs_holds_up_neither_jobs_nor_an_exit_and_what_waits_is_bounded() {
    // It never accepts, so connections open and are never answered.
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cluster = Cluster::unstarted();
    cluster
        .env
        .insert("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", hanging.local_addr().unwrap()));
    // Anything that waited for an export would outlast the test's patience.
    cluster.env.insert("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000".into());
    cluster.env.insert("OTEL_BSP_EXPORT_TIMEOUT", "3600000".into());
    cluster.env.insert("OTEL_BSP_MAX_QUEUE_SIZE", "16".into());
    cluster.env.insert("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4".into());
    cluster.start_dev("--coordinators 1 --nodes 1");
    for daemon in ["coordinator-1", "node-1"] {
        cluster.kill(daemon);
        cluster.restart(daemon);
    }

    let array = cluster.submit(json!({"run": "true", "gpus": 64, "array": "1-500"}));
    cluster.ok(&["cancel", &array]);
    cluster.ends(&array, JobState::Cancelled);
    // All but one batch in flight and a full queue.
    let dropped = || reading(&cluster, "coordinator-1", r#"godwit_spans_total{result="dropped"}"#);
    watch("the rest is dropped", dropped, |dropped| *dropped >= Some(500.0 - 4.0 - 16.0));

    let mut run = cluster.command(&["run", "--", "printenv", "TRACEPARENT"]);
    let outcome = Outcome::of(run.env("TRACEPARENT", "nonsense"));
    outcome.assert_error(0, &["traceparent", "was ignored"]);
    assert!(outcome.stdout.trim().parse::<godwit_events::TraceParent>().unwrap().sampled);
    for daemon in ["node-1", "coordinator-1"] {
        assert!(cluster.stop(daemon, Signal::TERM).success());
    }
}

#[test]
fn a_variable_that_cannot_work_is_named_at_the_start() {
    let cluster = Cluster::unstarted();
    let mut agent =
        cluster.command(&["agent", "--data-dir", "data", "--nats", "nats://127.0.0.1:1"]);
    let outcome = Outcome::of(agent.env("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4317"));
    outcome.assert_error(2, &["OTEL_EXPORTER_OTLP_ENDPOINT", "http://"]);
}
