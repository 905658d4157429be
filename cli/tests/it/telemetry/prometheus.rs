//! A real Prometheus, on the settings that `godwit dev` wrote and the rules in `deploy/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::get;
use crate::cluster::{Cluster, isolated, until, watch};
use crate::examples::repository;

pub(super) struct Prometheus {
    address: String,
    started: u64,
}

pub(super) fn tool(name: &str, folder: &Path) -> Command {
    let tools = std::env::var_os("GODWIT_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
    let program = tools.join("bin").join(name);
    assert!(program.exists(), "run scripts/install-tool.sh {name}, or ./x test");
    isolated(program, folder)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn number(sample: &Value) -> f64 {
    sample[1].as_str().unwrap().parse().unwrap()
}

impl Prometheus {
    pub(super) fn start(cluster: &mut Cluster) -> Self {
        let file = cluster.dir().join("prometheus.yml");
        let quick = "scrape_interval: 1s\n  evaluation_interval: 2s";
        let settings = fs::read_to_string(&file).unwrap().replace("scrape_interval: 5s", quick);
        let rules = repository().join("deploy/prometheus/alerts.yml");
        fs::write(&file, format!("{settings}rule_files: [{rules:?}]\n")).unwrap();

        let mut command = tool("prometheus", &cluster.dir());
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]);
        command.arg("--web.listen-address=127.0.0.1:0");
        cluster.spawn("prometheus", command);
        let address = until("Prometheus listens", || {
            let log = cluster.log("prometheus");
            let line = log.lines().find(|line| line.contains("Listening on"));
            let address = line.and_then(|line| line.split("address=").nth(1)?.split(' ').next());
            address.map(String::from).ok_or(log.clone())
        });
        until("Prometheus is ready", || {
            get(&address, "/-/ready").ok().filter(|it| it.0 == 200).ok_or(())
        });
        Self { address, started: now() }
    }

    #[track_caller]
    pub(super) fn api(&self, path: &str) -> Value {
        let (status, body) = get(&self.address, &format!("/api/v1/{path}")).unwrap();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    fn series(&self, path: &str, query: &str) -> Vec<Value> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.api(&format!("{path}query={escaped}"))["result"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub(super) fn sees(&self, query: &str, value: f64) {
        let look =
            || Vec::from_iter(self.series("query?", query).iter().map(|it| number(&it["value"])));
        watch(&format!("{query} is {value}"), look, |values| *values == [value]);
    }

    /// As `increase` has it over all coordinators, but with no extrapolation.
    #[track_caller]
    pub(super) fn rose_by(&self, counter: &str, amount: f64) {
        let rise = |series: &Value| {
            let values: Vec<_> = series["values"].as_array().unwrap().iter().map(number).collect();
            values
                .windows(2)
                .map(|it| if it[1] < it[0] { it[1] } else { it[1] - it[0] })
                .sum::<f64>()
        };
        let look =
            || self.series("query?", &format!("{counter}[1h]")).iter().map(rise).sum::<f64>();
        watch(&format!("{counter} has risen by {amount}"), look, |risen| *risen == amount);
    }

    /// Whether a graph of this, since Prometheus started, would show anything.
    pub(super) fn can_graph(&self, query: &str) -> bool {
        let series = self
            .series(&format!("query_range?start={}&end={}&step=1&", self.started, now()), query);
        series
            .iter()
            .flat_map(|it| it["values"].as_array().unwrap())
            .any(|it| number(it).is_finite())
    }

    /// The daemons' metrics that have ever been scraped, with a histogram under its one name.
    pub(super) fn metrics(&self) -> BTreeSet<String> {
        let names: Vec<String> = serde_json::from_value(self.api("label/__name__/values")).unwrap();
        let ours =
            names.iter().filter(|it| it.starts_with("godwit_") || it.starts_with("process_"));
        ours.map(|name| family(name).into()).collect()
    }
}

pub(super) fn family(name: &str) -> &str {
    ["_bucket", "_sum", "_count"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}
