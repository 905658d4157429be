//! `usage` and `top`: what jobs have held, and what they do with it.

use godwit_events::Timestamp;
use godwit_events::api::{JobLoad, JobView, UsageRow};
use godwit_events::units::{ByteSize, GpuAmount, Span};
use serde_json::json;

use super::Background;
use crate::cluster::{Cluster, Outcome, watch};
use crate::tenants::{submit_as, view_as};

/// The GPU-hours between two times.
fn hours(gpus: f64, from: Timestamp, until: Timestamp) -> f64 {
    gpus * until.since(from).as_duration().as_secs_f64() / 3600.0
}

fn held(job: &JobView) -> f64 {
    let each = job.attempts.iter();
    each.map(|a| hours(a.gpu_amount.as_f64(), a.placed_at, a.ended_at.unwrap())).sum()
}

#[track_caller]
fn assert_close(reported: f64, expected: f64) {
    assert!(expected > 0.0 && (reported - expected).abs() < 1e-9, "{reported} is not {expected}");
}

fn usage(cluster: &Cluster, flags: &[&str]) -> Vec<UsageRow> {
    cluster.json(&[&["usage"], flags].concat())
}

#[test]
fn usage_is_the_allocations_within_the_window_and_each_tenant_sees_its_own() {
    let cluster = Cluster::start("--nodes 1");
    let finished = |tenant, job| {
        let job = submit_as(&cluster, tenant, job);
        watch("it ends", || view_as(&cluster, tenant, &job), |job| job.state.is_finished())
    };
    let whole = finished("a", json!({"run": "false", "gpus": 2, "name": "=1+1,\"x\""}));
    let part = finished("b", json!({"run": "true", "gpus": 0.25}));
    finished("c", json!({"run": "true", "gpus": 0}));

    let rows = usage(&cluster, &[]);
    let of = |name: &str| rows.iter().find(|r| r.key.tenant == name.parse().ok()).unwrap().usage;
    assert_eq!((rows.len(), of("a").jobs, of("a").discarded_gpu_hours), (2, 1, 0.0));
    assert_close(of("a").gpu_hours, held(&whole));
    assert_close(of("b").gpu_hours, held(&part));
    let by_model = usage(&cluster, &["--by", "Models"]).remove(0);
    assert_eq!((by_model.key.model.as_deref(), by_model.usage.jobs), (Some("h100-80gb"), 2));
    assert_close(by_model.usage.gpu_hours, held(&whole) + held(&part));

    let [since, until] = [1, 3].map(|millis| whole.attempts[0].placed_at + Span(millis));
    let clipped = usage(&cluster, &["--since", &since.to_string(), "--until", &until.to_string()]);
    assert_eq!(clipped.len(), 1);
    assert_close(clipped[0].usage.gpu_hours, hours(2.0, since, until));
    assert!(usage(&cluster, &["--until", "1d"]).is_empty());

    let csv = cluster.ok(&["usage", "--tenant", "a", "--by", "job", "--csv"]);
    let row = format!("{},\"'=1+1,\"\"x\"\"\",a,1,{:.6},0.000000\n", whole.id, held(&whole));
    assert_eq!(csv, format!("job,name,tenant,jobs,gpu_hours,discarded_gpu_hours\n{row}"));
    let mut as_b = cluster.command(&["usage"]);
    let table = Outcome::of(as_b.env("GODWIT_NATS", cluster.url_of("tenant", "b"))).stdout;
    let labels: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(labels, ["TENANT", "b"]);

    for (flags, advice) in [
        (&["--since", "last week"][..], "such as 7d"),
        (&["--since", "1h", "--until", "2h"], "after --until"),
        (&["--since", "2999-01-01"], "in the future"),
        (&["--by", "node"], "tenant, job or model"),
    ] {
        cluster.run(&[&["usage"], flags].concat()).assert_error(2, &[advice]);
    }
}

#[test]
fn a_running_job_counts_until_now_and_work_lost_to_a_drain_is_set_apart() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"run": "gate never", "gpus": 4}));
    cluster.ok(&["node", "drain", &cluster.running(&job, 1)[0], "--in", "1s"]);
    cluster.running(&job, 2);

    let view = cluster.status(&job);
    let (lost, live) = (&view.attempts[0], &view.attempts[1]);
    let until = live.started_at.unwrap();
    let row = usage(&cluster, &["--until", &until.to_string()]).remove(0).usage;
    let end = lost.ended_at.unwrap();
    assert_close(
        row.gpu_hours,
        hours(4.0, lost.placed_at, end) + hours(4.0, live.placed_at, until),
    );
    assert_close(row.discarded_gpu_hours, hours(4.0, lost.discarded_from.unwrap(), end));
    assert!(row.jobs == 1 && usage(&cluster, &[])[0].usage.gpu_hours > row.gpu_hours);
}

#[test]
fn usage_counts_each_job_once_across_pages_and_the_archive() {
    let mut cluster = Cluster::start("--nodes 1 --node-timeout 5m");
    cluster.kill("coordinator-1");
    let mut forgetful = cluster.command_of("coordinator-1");
    forgetful.args(["--finished-retention", "1s"]);
    cluster.spawn("coordinator-1", forgetful);
    let mut expected = 0.0;
    // The arrays never run. They spread the ids over many pages, and many groups of the archive.
    for _ in 0..6 {
        expected += held(&cluster.succeeds(&cluster.submit(json!({"run": "true"}))));
        submit_as(&cluster, "filler", json!({"run": "true", "gpus": 64, "array": "1-1100"}));
    }
    watch("all have left", || cluster.ok(&["ls", "--all", "-q"]), String::is_empty);
    let live = cluster.submit(json!({"run": "gate never"}));
    cluster.running(&live, 1);
    let live = cluster.status(&live).attempts.remove(0);
    let until = live.started_at.unwrap();
    expected += hours(1.0, live.placed_at, until);

    for scope in [&[][..], &["--tenant", "default"]] {
        let rows = usage(&cluster, &[scope, &["--until", &until.to_string()]].concat());
        assert_eq!((rows.len(), rows[0].usage.jobs), (1, 7), "{scope:?}");
        assert_close(rows[0].usage.gpu_hours, expected);
    }
    assert!(usage(&cluster, &["--tenant", "filler"]).is_empty());
    assert_eq!(usage(&cluster, &["--since", &live.placed_at.to_string()])[0].usage.jobs, 1);
}

#[test]
fn top_shows_what_was_measured_and_no_more() {
    let cluster = Cluster::start("--gpus 2");
    let working = r#"
        echo "{\"memory\": \"$((10 + GODWIT_NODE_RANK))Gi\", \"busy_percent\": $((40 * GODWIT_NODE_RANK))}" \
            >"$GODWIT_CONTROL_DIR/simulated_gpu"
        gate never"#;
    submit_as(&cluster, "a", json!({"run": working, "nodes": 2, "gpus_per_node": 1}));
    submit_as(&cluster, "b", json!({"run": "gate never", "gpus": 0.25, "name": "quiet"}));
    submit_as(&cluster, "b", json!({"run": "gate never", "gpus": 0}));

    let top = |flags: &[&str]| cluster.json::<Vec<JobLoad>>(&[&["top"], flags].concat());
    let is_known = |all: &Vec<JobLoad>| {
        all.len() == 2 && all[0].busy_percent.is_some() && all[1].isolation.is_some()
    };
    let [gang, quiet] = watch("both report", || top(&[]), is_known).try_into().unwrap();
    assert_eq!((gang.busy_percent, gang.memory_used), (Some(20), Some(ByteSize(11 << 30))));
    assert_eq!((gang.gpus, gang.simulated, gang.finding), (GpuAmount(2000), true, None));
    assert_eq!((quiet.gpus, quiet.busy_percent, quiet.memory_used), (GpuAmount(250), None, None));

    assert_eq!(top(&["--tenant", "a"]).len(), 1);
    let mut as_b = cluster.command(&["top"]);
    let table = Outcome::of(as_b.env("GODWIT_NATS", cluster.url_of("tenant", "b"))).stdout;
    assert!(table.starts_with("1 job on 0.25 GPUs") && table.contains("simulated"), "{table}");
    let row: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row[1..], ["quiet", "0.25", "advisory", "?", "?", "?/19.9Gi", "?"]);

    let watching = Background::start(&cluster, &["top", "--watch", "--tenant", "b"]);
    watching.says("stdout", "quiet");
    cluster.ok(&["cancel", "quiet", "--tenant", "b"]);
    watching.says("stdout", "No job holds a GPU.");
}
