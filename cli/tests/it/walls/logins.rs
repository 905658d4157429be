//! Getting in, and being put out, while the server runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use async_nats::ConnectErrorKind;
use godwit_events::api::NodeState;
use serde_json::{Value, json};

use super::site::{FOLDER, Site};
use crate::cluster::{Cluster, Outcome, await_death, url_in, watch};

fn password_in(file: &Path) -> String {
    url_in(file).split(['@', ':']).nth(2).unwrap().to_owned()
}

/// Every file below `dir` that another user could open.
pub(super) fn open_to_others(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let open = entries.filter(|path| fs::metadata(path).unwrap().permissions().mode() & 0o077 != 0);
    open.flat_map(|path| if path.is_dir() { open_to_others(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn a_wrong_password_or_authority_is_refused_at_once_and_by_name() {
    let site = Site::start();
    let (file, password) =
        (site.file("tenants/red.toml"), password_in(&site.file("tenants/red.toml")));
    let settings = fs::read_to_string(&file).unwrap();
    let ls = |settings: String| {
        site.cluster.write("tried.toml", settings);
        let outcome = site.cluster.run(&["ls", "--patience", "1h", "--config", "tried.toml"]);
        assert!(!outcome.stderr.contains(&password), "{outcome:#?}");
        outcome
    };
    ls(settings.clone()).assert_error(0, &[]);
    ls(settings.replace(&password, "guess"))
        .assert_error(2, &["tenant.red", "password", "tried.toml"]);
    ls(settings.replace("tenant.red", "admin.ops")).assert_error(2, &["admin.ops", "password"]);
    ls(settings.replace(&format!("tenant.red:{password}@"), "")).assert_error(2, &["needs a user"]);
    let refusal = site.try_connect(None).await.err().unwrap();
    assert_eq!(refusal.kind(), ConnectErrorKind::AuthorizationViolation);

    let with_ca = |ca: PathBuf| format!("nats = {}\nca = {}", json!(url_in(&file)), json!(ca));
    ls(with_ca(site.file("nats/ca.pem"))).assert_error(0, &[]);
    let stranger = Site::written(1, &[]);
    ls(with_ca(stranger.file("nats/ca.pem"))).assert_error(5, &["certificate", "set ca"]);
    ls(with_ca(site.file("nats/nats.conf"))).assert_error(2, &["ca:", "no certificate"]);
}

#[tokio::test]
async fn a_tenant_is_added_and_revoked_on_the_running_server() {
    let mut site = Site::start();
    let mut bystander = site.connect("tenants/red.toml").await;
    site.access(&["add", "tenant", "green"]).assert_error(0, &["in force at"]);
    let job = site.ok_as("green", &["run", "-d", "--no-workdir", "true"]);
    let (kept, password) =
        (site.copy_of("tenants/green.toml"), password_in(&site.file("tenants/green.toml")));
    site.access(&["add", "tenant", "green"]).assert_error(0, &["already has"]);
    let listed: Value = site.access(&["ls", "tenant", "--json"]).stdout.parse().unwrap();
    assert_eq!((listed.as_array().unwrap().len(), &listed[1]["name"]), (3, &json!("green")));

    let follow = ["events", "-f", "--patience", "1h", "--config", kept.to_str().unwrap()];
    site.cluster.spawn("follower", site.cluster.command(&follow));
    watch("it follows", || site.cluster.log("follower"), |log| log.contains("submitted"));
    let mut connected = site.connect("tenants/green.toml").await;
    site.access(&["revoke", "tenant", "green"]).assert_error(0, &["in force at"]);

    connected.next_event("disconnected").await;
    await_death(site.cluster.pid("follower"));
    assert!(site.cluster.log("follower").contains("revoked"));
    site.cluster.run(&["ls", "--config", kept.to_str().unwrap()]).assert_error(2, &["revoked"]);
    assert!(!site.file("tenants/green.toml").exists());
    assert!(bystander.may_publish("godwit.v1.api.red.nodes").await);
    assert_eq!(bystander.nats.statistics().connects.load(std::sync::atomic::Ordering::Relaxed), 1);

    site.access(&["add", "tenant", "green"]).assert_error(0, &[]);
    assert_ne!(password_in(&site.file("tenants/green.toml")), password);
    site.ok_as("green", &["status", job.trim()]);
}

#[test]
fn nodes_are_added_at_once_and_one_is_revoked_on_the_running_server() {
    let mut site = Site::start();
    let add = |number| {
        let args = ["access", "add", "node", &format!("spot-{number}"), "--dir", FOLDER];
        site.cluster.command(&args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut adding in (1..=6).map(add).collect::<Vec<_>>() {
        assert!(adding.wait().unwrap().success());
    }
    assert_eq!(site.access(&["ls", "node"]).stdout.matches("agents/spot-").count(), 6);
    site.start_agent("spot-1");
    site.start_agent("spot-6");

    site.access(&["revoke", "node", "spot-1", "spot-7"]).assert_error(2, &["node.spot-7"]);
    let secrets =
        ["agents/spot-1.toml", "coordinators/a.toml"].map(|it| password_in(&site.file(it)));
    site.access(&["revoke", "node", "spot-1"]).assert_error(0, &["in force at"]);
    watch("it says why", || site.cluster.log("spot-1"), |log| log.contains("revoked"));
    site.cluster.node_becomes("spot-1", NodeState::Lost);
    assert_eq!(site.ok_as("red", &["run", "--no-workdir", "printenv", "GODWIT_NODE"]), "spot-6\n");

    let logs = ["nats", "a", "spot-1"].map(|name| site.cluster.log(name)).concat();
    assert!(!secrets.iter().any(|secret| logs.contains(secret)));
}

#[test]
fn dev_is_closed_to_other_users_too() {
    let cluster = Cluster::start("--nodes 1");
    let job = cluster.submit(json!({"run": "echo hello"}));
    cluster.succeeds(&job);
    assert_eq!(open_to_others(&cluster.dir()), [] as [PathBuf; 0]);

    let ls =
        |url: &str| Outcome::of(cluster.command(&["ls", "--all", "-q"]).env("GODWIT_NATS", url));
    let (url, password) = (cluster.nats_url(), password_in(&cluster.dir().join("client.toml")));
    assert_eq!(ls(&url).stdout.trim(), job);
    ls(url.rsplit('@').next().unwrap()).assert_error(2, &["needs a user and password"]);
    let guest = ls(&cluster.url_of("tenant", "guest"));
    assert_eq!((guest.code, guest.stdout.as_str()), (Some(0), ""));
    cluster.run(&["ls", "--nats", &url]).assert_error(0, &["warning", "other users"]);

    let command_line = |pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    let shown: String = cluster.dev_pids().into_iter().map(command_line).collect();
    assert!(!shown.contains('@') && !cluster.log("dev").contains(&password), "{shown}");
}
