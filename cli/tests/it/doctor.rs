//! `godwit doctor`. The container engine and the cloud are stand-ins.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;

use serde_json::Value;

use crate::cluster::{Cluster, Outcome};
use crate::notices::cloud::{Cloud, Mood, http};

struct Checks(BTreeMap<String, Value>);

impl Checks {
    /// Runs it with no program on `PATH` but the stand-ins.
    #[track_caller]
    fn of(cluster: &Cluster, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut doctor = cluster.command(&[&["doctor", "--json"], flags].concat());
        doctor.env("PATH", cluster.scratch().join("bin")).env_remove("GODWIT_CONTAINER_ENGINE");
        if !flags.contains(&"--timeout") {
            doctor.args(["--timeout", "1m"]);
        }
        let ran = Outcome::of(doctor.envs(variables.iter().copied()));
        let all: Vec<Value> =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
        for check in &all {
            let is_amiss = check["verdict"] == "fault" || check["verdict"] == "warning";
            assert_eq!(check["remedy"].is_string(), is_amiss, "{check}");
        }
        let has_fault = all.iter().any(|check| check["verdict"] == "fault");
        assert_eq!(ran.code, Some(has_fault.into()), "{ran:#?}");
        Self(all.into_iter().map(|check| (check["name"].as_str().unwrap().into(), check)).collect())
    }

    #[track_caller]
    fn says(&self, name: &str, verdict: &str, words: &str) -> &Self {
        let check = &self.0[name];
        assert!(check["verdict"] == verdict && check.to_string().contains(words), "{check:#}");
        self
    }

    fn faults(&self) -> Vec<&str> {
        let faults = self.0.iter().filter(|(_, check)| check["verdict"] == "fault");
        faults.map(|(name, _)| name.as_str()).collect()
    }
}

#[test]
fn a_user_sees_the_cluster_and_is_not_faulted_for_being_no_node() {
    let mut cluster = Cluster::start("--nodes 1");
    cluster.stand_in("docker", r#"[ "$1" = --version ] || { echo daemon is down >&2; exit 1; }"#);
    let checks = Checks::of(&cluster, &[], &[]);
    checks.says("bus", "ok", "1 of 1 node").says("clock", "ok", "").says(
        "store",
        "ok",
        "dev/store",
    );
    assert_eq!(checks.says("containers", "warning", "daemon is down").faults(), [""; 0]);
    let unconfigured = Checks::of(&cluster, &[], &[("GODWIT_CONFIG", "")]);
    assert_eq!(unconfigured.says("bus", "warning", "godwit dev").faults(), [""; 0]);
    let astray = [("GODWIT_CONFIG", "absent.toml"), ("GODWIT_CONTAINER_ENGINE", "none")];
    let checks = Checks::of(&cluster, &[], &astray);
    checks.says("bus", "fault", "correct that path").says("containers", "skipped", "none");

    let store = cluster.dir().join("store");
    fs::rename(&store, cluster.dir().join("unmounted")).unwrap();
    fs::write(&store, "").unwrap();
    assert_eq!(Checks::of(&cluster, &["--patience", "2s"], &[]).faults(), ["store"]);

    let wrong = cluster.nats_url().replacen('@', "x@", 1);
    Checks::of(&cluster, &[], &[("GODWIT_NATS", &wrong)]).says("bus", "fault", "password is wrong");
    cluster.kill(&cluster.leader());
    Checks::of(&cluster, &["--patience", "1s"], &[]).says("bus", "fault", "no leader");
}

#[test]
fn a_node_is_checked_with_its_agents_settings_and_its_agent_is_not_disturbed() {
    let (cluster, cloud) = (Cluster::start("--nodes 1"), Cloud::start());
    let job = cluster.submit(serde_json::json!({"run": "gate finish"}));
    cluster.running(&job, 1);
    cluster.stand_in("podman", "echo podman 5.0");
    let file = cluster.dir().join("node-1.toml");
    let check = |variables: &[(&str, &str)]| {
        let cloud = [("GODWIT_SPOT_PROVIDER", "aws"), ("GODWIT_METADATA_ADDRESS", &cloud.address)];
        Checks::of(&cluster, &["--agent", file.to_str().unwrap()], &[&cloud, variables].concat())
    };
    let sound = check(&[]);
    sound.says("bus", "ok", "hears node-1").says("clock", "ok", "").says("store", "ok", "shared");
    sound.says("containers", "ok", "5.0").says("notices", "ok", "no notice");
    assert_eq!(sound.says("driver", "skipped", "simulated").faults(), [""; 0]);

    cloud.set_mood(Mood::Says(http(403, "", "")));
    let sick = check(&[
        ("GODWIT_STORE", "absent"),
        ("GODWIT_CONTAINER_ENGINE", "docker"),
        ("GODWIT_CGROUPS", "false"),
    ]);
    sick.says("store", "fault", "no such folder").says("cgroups", "warning", "is off");
    sick.says("containers", "fault", "PATH").says("notices", "fault", "403");
    assert!(!cluster.scratch().join("absent").exists());
    check(&[("GODWIT_STORE", "bin")]).says("store", "fault", "not the store");

    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(&job).attempts.len(), 1);
}

#[test]
fn what_hangs_is_a_fault_and_holds_up_no_other_check() {
    let (cluster, cloud) = (Cluster::unstarted(), Cloud::start());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    cloud.set_mood(Mood::Hanging);
    let scratch = cluster.scratch();
    cluster.stand_in("docker", &format!("while [ -d {scratch:?} ]; do /bin/sleep 0.1; done"));
    let settings = format!(
        "nats = '{}'\ndata_dir = 'data'\ncontainer_engine = 'docker'\nnvml_library = './no.so'\n\
         spot_provider = 'gcp'\nmetadata_address = '{}'",
        silent.local_addr().unwrap(),
        cloud.address
    );
    cluster.write("agent.toml", settings);
    let checks = Checks::of(&cluster, &["--agent", "agent.toml", "--timeout", "2s"], &[]);
    assert_eq!(checks.faults(), ["bus", "containers", "driver", "notices"]);
    checks.says("containers", "fault", "did not answer in 2s").says("store", "skipped", "leader");
    assert!(!scratch.join("data").exists());
}
