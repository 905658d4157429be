//! Sessions under agents that are root, and so run each job as its tenant's user.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use godwit_events::api::NodeState;
use serde_json::json;

use super::SHELL;
use super::terminal::Terminal;
use crate::cluster::Cluster;

const UID: &str = "1800000002";
const NODES: [&str; 2] = ["a", "b"];

/// The nodes' disks are in the scratch folder, which jobs can pass through.
struct Site(Cluster);

impl Drop for Site {
    fn drop(&mut self) {
        for node in NODES {
            let disk = self.0.scratch().join(node);
            if disk.exists() {
                self.0.kill(node);
                godwit_worker_agent::stop_jobs(&disk, std::time::Duration::ZERO).unwrap();
            }
        }
    }
}

fn set_mode(path: PathBuf, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn commands_and_workers_have_the_jobs_user_and_their_own_nodes_secrets() {
    if !rustix::process::geteuid().is_root() {
        assert!(std::env::var_os("CI").is_none(), "CI must run as root");
        return eprintln!("skipping: only an agent that is root has walls");
    }
    let mut site = Site(Cluster::start("--nodes 0"));
    let cluster = &mut site.0;
    set_mode(cluster.scratch(), 0o1777);
    cluster.write("tenants.yaml", format!("tenants: {{default: {{user: '{UID}'}}}}"));
    cluster.ok(&["tenant", "apply", "tenants.yaml"]);
    for node in NODES {
        let settings = format!(
            "name = '{node}'\nnats = '{}'\ndata_dir = '{node}'\naddress = '127.0.0.1'\n\
             secrets_dir = 'secrets-{node}'\nsimulate_gpus = 1",
            cluster.url_of("node", node),
        );
        set_mode(cluster.write("agent.toml", settings), 0o600);
        cluster.write(&format!("secrets-{node}/default/hub"), format!("of {node}"));
        set_mode(cluster.scratch().join(format!("secrets-{node}")), 0o700);
        cluster.spawn(node, cluster.command(&["agent", "--config", "agent.toml"]));
        cluster.node_becomes(node, NodeState::Ready);
    }
    let job = &cluster.submit(json!({
        "run_on": "first", "nodes": 2, "gpus_per_node": 1, "secrets": {"TOKEN": "hub"}, "run": r#"
            note worker $("$GODWIT_SSH" 127.77.0.2 "TOKEN='$TOKEN' sh -c 'echo \$(id -u) \$TOKEN'")
            gate finish"#,
    }));
    let second = &cluster.running(job, 1)[1];
    assert_eq!(cluster.notes("worker", 1), [format!("{UID} of {second}")]);
    let script = "echo $(id -u) $(id -G) $TOKEN >/dev/stdout";
    let seen = cluster.ok(&["exec", job, "--rank", "1", "--", "sh", "-c", script]);
    assert_eq!(seen, format!("{UID} {UID} of {second}\n"));
    let owner = r#"stat -c '%u %a' "${GODWIT_HOSTFILE%/*}/socket""#;
    assert_eq!(cluster.ok(&["exec", job, "--", "sh", "-c", owner]), format!("{UID} 600\n"));
    cluster.open_gate("finish");
    cluster.succeeds(job);

    let mut shell =
        Terminal::start(cluster.command(&[&["run", "-it", "--no-workdir"], &SHELL[..]].concat()));
    shell.shows("ready>");
    shell.types("echo is $(id -u) >$(tty); exit\r");
    shell.shows(&format!("is {UID}"));
    assert_eq!(shell.ends(), Some(0));
}
