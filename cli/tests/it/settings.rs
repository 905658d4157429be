//! A daemon's settings: flags, variables and its file.

use godwit_events::api::NodeState;
use rustix::process::Signal;

use crate::cluster::{Cluster, Outcome};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let mut cluster = Cluster::start("--nodes 0");
    let file = format!(
        "\u{feff}name = 'mixed'\r\nnats = ['{}']\r\nData-Dir = '{}'\r\naddress = '127.0.0.1'\r\n\
         simulate_gpus = 2\r\nspot = true\r\n\
         region = 'file'\r\nzone = 'file'\r\nrack = 'file'\r\npool = 'file'\r\n",
        cluster.url_of("node", "mixed"),
        cluster.dir().join("nodes/mixed").display(),
    );
    let mut agent = cluster.command(&["agent", "--region", "flag", "--jobs-as-agent"]);
    agent.env("GODWIT_AGENT_CONFIG", cluster.write("agent.toml", file));
    agent.envs([("GODWIT_REGION", "variable"), ("GODWIT_ZONE", "variable"), ("GODWIT_POOL", "")]);
    agent.env("GODWIT_SPOT", "no");
    cluster.spawn("mixed", agent);

    let node = cluster.node_becomes("mixed", NodeState::Ready);
    assert_eq!((node.region.as_str(), node.zone.as_deref()), ("flag", Some("variable")));
    assert_eq!((node.rack.as_deref(), node.pool.as_str()), (Some("file"), "file"));
    assert_eq!((node.spot, node.gpus.len()), (false, 2));

    assert!(cluster.stop("mixed", Signal::INT).success());
    let log = cluster.log("mixed");
    assert!(log.contains("stopping on INT") && !log.contains('\x1b'), "{log}");
}

#[test]
fn a_bad_setting_is_named_with_where_it_was_written() {
    let cluster = Cluster::unstarted();
    let cases: [(&str, &str, &[&str]); 13] = [
        ("coordinator", "node_timout = '5s'", &["d.toml", "node_timout", "mean node_timeout?"]),
        ("coordinator", "node_timeout = 5", &["d.toml: node_timeout:", "add s, m, h or d"]),
        ("coordinator", "[network]\nkind = 'lan'", &["network", "not a table"]),
        ("coordinator", "members = ['a', 'b.c']", &["d.toml: members:", "b.c"]),
        (
            "coordinator",
            "name = 'x'\nmembers = 'a,b,c'\nstore = 's'",
            &["members", "coordinator, x"],
        ),
        ("coordinator", "", &["store is required", "--store", "GODWIT_STORE"]),
        ("agent", "\nregion = east", &["d.toml: line 2"]),
        ("agent", "ca = 'absent.pem'", &["d.toml: ca:", "No such file"]),
        ("agent", "name = 'b'\nnats = 'node.a:secret@127.0.0.1:1'", &["node.a", "needs node.b"]),
        ("agent", "spot = 'perhaps'", &["d.toml: spot:"]),
        ("agent", "log_level = 'loud'", &["log_level", "debug"]),
        ("agent", "gpu_model = 'h100-80gb'", &["simulate_gpus"]),
        ("agent", "simulate-gpus = 1\nsimulate_gpus = 2", &["simulate_gpus", "twice"]),
    ];
    for (daemon, file, words) in cases {
        cluster.write("d.toml", file);
        cluster.run(&[daemon, "--data-dir", "data", "--config", "d.toml"]).assert_error(2, words);
    }

    cluster.run(&["agent", "--config", "absent.toml"]).assert_error(2, &["absent.toml"]);
    cluster.run(&["agent", "--name", "a.b"]).assert_error(2, &["--name:", "letters"]);
    let mut agent = cluster.command(&["agent", "--data-dir", "data"]);
    let refusal = Outcome::of(agent.env("GODWIT_NATS", "nats://me:secret@127.0.0.1:port"));
    refusal.assert_error(2, &["GODWIT_NATS:"]);
    assert!(!refusal.stderr.contains("secret"));
}

#[test]
fn the_manual_lists_every_setting() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operations.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    for daemon in ["coordinator", "agent"] {
        let help = Cluster::unstarted().ok(&[daemon, "--help"]);
        let variables = help.split(|c: char| c != '_' && !c.is_ascii_uppercase());
        let keys: Vec<_> = variables.filter_map(|word| word.strip_prefix("GODWIT_")).collect();
        assert!(keys.len() > 10, "{help}");
        for key in keys.into_iter().filter(|key| !key.ends_with("_CONFIG")) {
            assert!(manual.contains(&format!("| `{}` |", key.to_lowercase())), "{key}");
        }
    }
}
