//! Metrics, health, traces and logs, as a real Prometheus and an OTLP receiver see them.

mod collector;
mod health;
mod prometheus;
mod published;
mod trace;

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use godwit_bus::Bus;
use godwit_events::api::NodeState;
use godwit_events::feed::channels::INBOX;
use serde_json::{Value, json};

use self::collector::Collector;
use self::prometheus::Prometheus;
use crate::cluster::{Cluster, Outcome, PATIENCE, until};

const PUBLISHER: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const TRAINER: &str = r#"
name: trainer
gpus: 3
checkpoint: {every: never}
run: |
  . "$SCRATCH/job.sh"
  note parents "$TRACEPARENT" $(env | grep ^OTEL_)
  [ "$GODWIT_ATTEMPT" -lt 4 ] || exit 0
  await_stop
  save "$GODWIT_ATTEMPT"
"#;

/// The status and body of an answer.
fn get(address: &str, path: &str) -> io::Result<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    // This version has no chunks.
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.into()))
}

/// Asks a daemon, at the address in its target file.
fn ask(cluster: &Cluster, daemon: &str, path: &str) -> io::Result<(u16, String)> {
    let targets = fs::read(cluster.dir().join(format!("targets/{daemon}.json")))?;
    get(serde_json::from_slice::<Value>(&targets)?[0]["targets"][0].as_str().unwrap(), path)
}

/// The value of a series, which is written as the daemon writes it.
fn reading(cluster: &Cluster, daemon: &str, series: &str) -> Option<f64> {
    let (_, metrics) = until("it answers", || ask(cluster, daemon, "/metrics"));
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn submit_trainer(cluster: &Cluster, traceparent: &str) -> String {
    let env = json!({"SCRATCH": cluster.scratch()});
    cluster.write("trainer.yaml", format!("{TRAINER}env: {env}\n"));
    let mut submit = cluster.command(&["submit", "-q", "trainer.yaml", "--key", "once"]);
    let outcome = Outcome::of(submit.env("TRACEPARENT", traceparent));
    outcome.assert_error(0, &[]);
    outcome.stdout.trim().into()
}

/// Gives notice to the node that runs this attempt, and takes it back once the job has left.
fn chase(cluster: &Cluster, job: &str, attempt: usize) {
    let node = cluster.running(job, attempt).remove(0);
    cluster.notes("parents", attempt);
    cluster.ok(&["node", "preempt", &node, "--in", "10m"]);
    cluster.job_until(job, "moves", |job| {
        job.attempts.get(attempt).is_some_and(|it| it.started_at.is_some())
    });
    cluster.ok(&["node", "uncordon", &node]);
    cluster.node_becomes(&node, NodeState::Ready);
}

fn a_malformed_event_is_counted(cluster: &Cluster, prometheus: &Prometheus) {
    let servers = cluster.url_of("tenant", "default").parse().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let bus = until("the login works", || runtime.block_on(Bus::connect(&servers, "test")));
    runtime.block_on(bus.publish(format!("{INBOX}.default"), "no JSON".into())).unwrap();
    prometheus.sees(r#"sum(godwit_inbox_messages_total{result="malformed"})"#, 1.0);
}

#[test]
fn a_job_is_counted_traced_and_logged_through_migrations_and_a_failover() {
    let collector = Collector::start();
    let mut cluster = Cluster::unstarted();
    cluster.env.insert("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    cluster.env.insert("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=open%20sesame".into());
    cluster.env.insert("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=trial".into());
    cluster.env.insert("GODWIT_LOG_FORMAT", "json".into());
    cluster.start_dev("--coordinators 3 --nodes 2 --gpus 4");
    let prometheus = Prometheus::start(&mut cluster);
    cluster.write("tenants.yaml", "tenants: {default: {guarantee: 2, limit: 20}}");
    cluster.ok(&["tenant", "apply", "tenants.yaml"]);
    prometheus.sees("sum(godwit_ready)", 5.0);

    let job = submit_trainer(&cluster, PUBLISHER);
    let retried = submit_trainer(&cluster, &PUBLISHER.replace("0af7", "1111"));
    assert_eq!(retried, job, "another parent is no conflict");
    // Twice, since a rate needs a scrape on each side of an observation.
    for round in 1..=2 {
        chase(&cluster, &job, round);
        cluster.succeeds(&cluster.submit(json!({"run": "true", "gpus": 0})));
        prometheus.sees("sum(godwit_migration_duration_seconds_count)", round as f64);
        prometheus.sees("sum(godwit_job_duration_seconds_count)", round as f64);
    }
    // The limit leaves room for four of these.
    cluster.submit(json!({"run": "true", "gpus": "B200:4", "array": "1-6"}));
    prometheus.sees(r#"sum(godwit_unmet_gpus{gpu_model="b200"})"#, 16.0);
    prometheus.sees(r#"sum(godwit_attempts_ended_total{outcome="notice"})"#, 2.0);
    prometheus.sees("sum(godwit_jobs_submitted_total)", 9.0);
    collector.awaits(&job, "migration", 2);
    a_malformed_event_is_counted(&cluster, &prometheus);

    let first = cluster.leader();
    cluster.kill(&first);
    assert_ne!(cluster.leader(), first);
    cluster.restart(&first);
    prometheus.sees("sum(godwit_ready)", 5.0);
    for (query, value) in [
        ("sum(godwit_leader)", 1.0),
        ("sum(godwit_raft_member_reachable)", 3.0),
        (r#"sum(godwit_jobs{state="running"})"#, 1.0),
        ("sum(godwit_jobs_queued)", 6.0),
        ("sum(godwit_over_limit_gpus)", 8.0),
        (r#"sum(godwit_gpus{state="free"})"#, 5.0),
        ("sum(godwit_gpus_fragmented)", 1.0),
        ("sum(godwit_share_borrowed_gpus)", 1.0),
        ("sum(godwit_agent_gpu_allocated_ratio)", 3.0),
    ] {
        prometheus.sees(query, value);
    }
    chase(&cluster, &job, 3);
    cluster.succeeds(&job);
    // The restarted coordinator has replayed its log, and has counted none of it again.
    prometheus.rose_by(r#"godwit_jobs_finished_total{outcome="succeeded"}"#, 3.0);
    prometheus.rose_by("godwit_jobs_submitted_total", 9.0);
    prometheus.rose_by(r#"godwit_checkpoints_total{result="committed"}"#, 3.0);
    prometheus.rose_by("godwit_members_moved_total", 3.0);

    trace::is_whole(&cluster, &collector, &job);
    trace::is_in_the_logs(&cluster, &job, &first);
    published::every_daemon_passes_promtool(&cluster);
    published::the_manual_lists_every_metric(&prometheus);
    published::every_panel_has_data(&prometheus);
    published::every_alert_reads_real_metrics(&prometheus);
}
