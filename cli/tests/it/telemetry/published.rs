//! What the manual and `deploy/` say, held against what a cluster really shows.

use std::collections::BTreeSet;
use std::fs::{self, File};

use serde_json::Value;

use super::ask;
use super::prometheus::{Prometheus, family, tool};
use crate::cluster::{Cluster, Outcome, watch};
use crate::examples::repository;

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn metrics_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_metric = |word: &&str| word.starts_with("godwit_") || word.starts_with("process_");
    words.filter(is_metric).map(|name| family(name).into()).collect()
}

pub(super) fn every_daemon_passes_promtool(cluster: &Cluster) {
    for daemon in ["coordinator-1", "coordinator-2", "coordinator-3", "node-1"] {
        let scraped = cluster.write("scraped", ask(cluster, daemon, "/metrics").unwrap().1);
        let mut check = tool("promtool", &cluster.scratch());
        let outcome =
            Outcome::of(check.args(["check", "metrics"]).stdin(File::open(scraped).unwrap()));
        outcome.assert_error(0, &[]);
    }
}

pub(super) fn the_manual_lists_every_metric(prometheus: &Prometheus) {
    let (listed, seen) = (metrics_in(&read("docs/metrics.md")), prometheus.metrics());
    let odd: Vec<_> = listed.symmetric_difference(&seen).collect();
    assert!(odd.is_empty(), "either not listed or never seen: {odd:#?}");
}

pub(super) fn every_panel_has_data(prometheus: &Prometheus) {
    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/godwit.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|it| it["type"] != "row");
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets.map(|target| target["expr"].as_str().unwrap().replace("$job", "godwit"));
    let queries: Vec<_> = queries.map(|query| query.replace("$__rate_interval", "10m")).collect();
    assert!(queries.len() > 30);
    let empty = || Vec::from_iter(queries.iter().filter(|query| !prometheus.can_graph(query)));
    watch("no query is empty", empty, Vec::is_empty);
}

/// The rules' own tests make their series up, and so cannot find a name that is wrong in both.
pub(super) fn every_alert_reads_real_metrics(prometheus: &Prometheus) {
    let (read, seen) = (metrics_in(&read("deploy/prometheus/alerts.yml")), prometheus.metrics());
    assert_eq!(Vec::from_iter(read.difference(&seen)), [] as [&String; 0]);
    let health = || {
        let groups = prometheus.api("rules")["groups"].as_array().unwrap().clone();
        let rules = groups.iter().flat_map(|group| group["rules"].as_array().unwrap());
        BTreeSet::from_iter(rules.map(|rule| rule["health"].as_str().unwrap().to_owned()))
    };
    watch("every rule has been evaluated", health, |health| health.iter().eq(["ok"]));
}

#[test]
fn every_alert_has_a_test_and_passes_it() {
    let (rules, tests) =
        (read("deploy/prometheus/alerts.yml"), read("deploy/prometheus/alerts.test.yml"));
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname: {alert}\n")), "{alert} has no test");
    }
    let mut promtool = tool("promtool", &repository().join("deploy/prometheus"));
    Outcome::of(promtool.args(["test", "rules", "alerts.test.yml"])).assert_error(0, &[]);
}
