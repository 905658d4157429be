//! Mistakes get a quick, clear refusal, and stop nothing else.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use godwit_bus::Bus;
use godwit_events::api::{ErrorCode, JobView, Reply};
use godwit_events::limits::{MAX_JOB_FILE_BYTES, MAX_REQUEST_BYTES, MAX_WORKDIR_BYTES};
use godwit_events::{TenantName, subjects};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::cluster::{Cluster, GODWIT, Outcome, PATIENCE, isolated};

/// A command with no cluster configured. Whatever exits 2 here was refused before connecting.
fn offline(folder: &Cluster, args: &[&str]) -> Command {
    let mut command = isolated(GODWIT, &folder.scratch());
    command.args(args);
    command
}

/// A port that is ours for as long as the socket lives, and refuses connections.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let url = format!("nats://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[test]
fn a_bad_job_file_is_refused_with_its_field_and_line() {
    let folder = Cluster::unstarted();
    let nested = format!("run: x\nenv: {}", "[".repeat(100_000));
    let oversized = format!("run: {}", "x".repeat(MAX_JOB_FILE_BYTES));
    let cases: [(&[u8], &[&str]); 12] = [
        (b"run: x\ngpsu: 2", &["line 2", "gpsu", "did you mean gpus?"]),
        (b"run: x\ngpus: NaN", &["line 2", "gpus"]),
        (b"run: x\ngpus: -1", &["gpus"]),
        (b"run: x\nnodes: 4294967295\ngpus_per_node: 4294967295", &["limit"]),
        (b"run: x\n\nmemory: 8000m", &["line 3", "memory", "ambiguous"]),
        (b"run: x\nmemory: 1E", &["memory", "limit"]),
        (b"run: x\nworkdir: nowhere", &["workdir", "nowhere"]),
        (b"name: x", &["run", "required"]),
        (b"run: [x", &["line"]),
        (b"run: \xc3\x28", &["UTF-8"]),
        (nested.as_bytes(), &["nest"]),
        (oversized.as_bytes(), &["limit"]),
    ];
    for (contents, words) in cases {
        folder.write("job.yaml", contents);
        for command in ["submit", "validate"] {
            let refused = Outcome::of(&mut offline(&folder, &[command, "job.yaml"]));
            refused.assert_error(2, &[&["error: job.yaml: "], words].concat());
        }
    }
}

#[test]
fn input_that_is_missing_or_endless_is_refused() {
    let folder = Cluster::unstarted();
    for (file, word) in
        [("absent.yaml", "No such file"), (".", "directory"), ("/dev/zero", "limit")]
    {
        Outcome::of(&mut offline(&folder, &["submit", file])).assert_error(2, &[file, word]);
    }
    let endless = File::open("/dev/zero").unwrap();
    Outcome::of(offline(&folder, &["submit", "-"]).stdin(endless))
        .assert_error(2, &["standard input", "limit"]);
}

#[test]
fn validate_judges_every_file() {
    let folder = Cluster::unstarted();
    folder.write("bad.yaml", "run: x\nretries: many");
    folder.write("good.yaml", "\u{feff}Run: x\r\nMemory: 8GB\r\nworkdir: .\r\n");
    let judged =
        Outcome::of(&mut offline(&folder, &["validate", "--json", "bad.yaml", "good.yaml"]));
    let verdicts: Value = judged.stdout.parse().unwrap();
    assert_eq!(judged.code, Some(2));
    assert_eq!(
        (&verdicts[0]["error"]["field"], &verdicts[0]["error"]["line"]),
        (&json!("retries"), &json!(2))
    );
    assert_eq!(
        verdicts[1],
        json!({"file": "good.yaml", "valid": true, "error": null, "warnings": []})
    );
}

#[test]
fn a_bad_flag_is_named() {
    let folder = Cluster::unstarted();
    folder.write("job.yaml", "run: x");
    for (args, words) in [
        ("submit job.yaml --gpus -1", "error: --gpus: "),
        ("submit job.yaml --time-limit 90", "error: --time-limit: "),
        ("submit job.yaml --env 1X=y", "error: --env 1X: "),
        ("submit job.yaml --label team", "KEY=VALUE"),
        ("run --nodes 2 x", "error: --nodes: "),
        ("run --workdir nowhere x", "nowhere is not a folder"),
        ("run", "COMMAND"),
        ("ls --state done", "the states are pending"),
        ("ls -l =", "not a selector"),
        ("cancel", "JOB"),
        ("status 99999999999999999999", "too large"),
        ("wait 1 --timeout soon", "--timeout"),
        ("node drain a.b", "not a valid node name"),
        ("nodes --tenant *", "not a valid tenant name"),
        ("replay --at teatime", "10m ago"),
    ] {
        let args: Vec<_> = args.split(' ').collect();
        Outcome::of(&mut offline(&folder, &args)).assert_error(2, &[words]);
    }
}

#[test]
fn a_bad_setting_says_where_it_is_and_repeats_no_password() {
    let folder = Cluster::unstarted();
    let ls = |variable: &str, value: &str| {
        let refused = Outcome::of(offline(&folder, &["ls"]).env(variable, value));
        assert!(!refused.stderr.contains("hunter2"), "{refused:#?}");
        refused
    };
    ls("GODWIT_NATS", "nats://u:hunter2@[").assert_error(2, &["GODWIT_NATS", "nats://host:4222"]);
    folder.write("client.toml", "# ours\nnats = nats://u:hunter2@127.0.0.1");
    ls("GODWIT_CONFIG", "client.toml").assert_error(2, &["client.toml", "line 2"]);
    ls("GODWIT_CONFIG", "/dev/zero").assert_error(2, &["/dev/zero"]);

    let (_port, url) = closed_port();
    folder.write("godwit/client.toml", format!("\u{feff}nats = \"{url}\"\r\n"));
    ls("GODWIT_PATIENCE", "5").assert_error(2, &["GODWIT_PATIENCE", "unit"]);
    ls("GODWIT_NATS", &url.replace("//", "//u:hunter2@")).assert_error(5, &[&url]);
}

#[test]
fn an_unreachable_cluster_is_reported_with_what_was_tried() {
    let folder = Cluster::unstarted();
    let nothing = ["GODWIT_NATS", "godwit/client.toml", "godwit/dev/client.toml", "`godwit dev`"];
    Outcome::of(offline(&folder, &["ls"]).env("GODWIT_NATS", "")).assert_error(5, &nothing);
    folder.run(&["ls"]).assert_error(5, &["GODWIT_CONFIG", "does not exist"]);

    // Each setting in turn takes over from the ones before.
    let mut ls = offline(&folder, &["ls", "--patience", "0"]);
    let ports: Vec<_> = (0..6).map(|_| closed_port()).collect();
    let sources = [
        "godwit/dev/client.toml",
        "godwit/client.toml",
        "GODWIT_CONFIG",
        "GODWIT_NATS",
        "--config",
        "--nats",
    ];
    for (source, (_, url)) in sources.into_iter().zip(&ports) {
        let file = folder.write(source, format!("nats = \"{url}\""));
        match source {
            "GODWIT_CONFIG" => ls.env(source, file),
            "GODWIT_NATS" => ls.env(source, url),
            "--config" => ls.arg(source).arg(file),
            "--nats" => ls.args([source, url]),
            _ => &mut ls,
        };
        Outcome::of(&mut ls).assert_error(5, &[source, url, "refused", "`godwit dev`"]);
    }
}

#[test]
fn a_server_that_says_nothing_or_a_cluster_with_no_leader_is_unreachable() {
    let mut cluster = Cluster::start("");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("nats://{}", silent.local_addr().unwrap());
    cluster.run(&["ls", "--nats", &url]).assert_error(5, &[&url]);

    cluster.kill(&cluster.leader());
    cluster.run(&["ls", "--patience", "1s"]).assert_error(5, &["no coordinator leads"]);
    let wait = ["wait", "1", "--timeout", "1s", "--patience", "1h"];
    cluster.run(&wait).assert_error(5, &["--timeout"]);
}

#[test]
fn what_the_cluster_does_not_know_is_bad_input() {
    let cluster = Cluster::start("");
    for command in ["status", "why", "logs", "wait", "cancel", "suspend", "resume", "events", "ls"]
    {
        cluster.run(&[command, "999"]).assert_error(2, &["error: ", "999"]);
        let refused = cluster.run(&[command, "no\x1b[2Jsuch *.>"]);
        refused.assert_error(2, &["such"]);
        assert!(!refused.stderr.contains('\x1b'), "{refused:?}");
    }
    for action in ["drain", "uncordon", "preempt", "remove"] {
        cluster.run(&["node", action, "node-9"]).assert_error(2, &["node-9"]);
    }
    cluster.run(&["run", "--after-ok", "999", "true"]).assert_error(2, &["999"]);

    let checkpoint = File::create(cluster.scratch().join("weights.bin")).unwrap();
    checkpoint.set_len(MAX_WORKDIR_BYTES + 1).unwrap();
    cluster.run(&["run", "true"]).assert_error(2, &["weights.bin", ".gitignore"]);
    assert_eq!(cluster.json::<Vec<JobView>>(&["ls", "--all"]), []);
}

#[tokio::test]
async fn a_malformed_message_is_refused_and_disturbs_no_job() {
    let cluster = Cluster::start("");
    let job = cluster.submit(json!({"run": "gate go"}));
    let bus =
        Bus::connect(&cluster.url_of("tenant", "default").parse().unwrap(), "test").await.unwrap();
    for (operation, message, words) in [
        ("submit", "not JSON".into(), "expected"),
        ("submit", String::new(), "`spec`"),
        ("submit", "[".repeat(100_000), "nests"),
        ("submit", " ".repeat(MAX_REQUEST_BYTES + 1), "limit"),
        ("submit", json!({"spec": {"run": "x", "gpus": -1}}).to_string(), "gpus"),
        ("submit", json!({"spec": {"run": "x"}, "tenant": "b"}).to_string(), "tenant"),
        ("status", json!({"job": []}).to_string(), "job"),
        ("blob-put", json!({"data": "?"}).to_string(), "data"),
    ] {
        let subject = subjects::api(&TenantName::default(), operation);
        let answer = bus.request(subject, message.into(), PATIENCE).await.unwrap();
        let Reply::<Value>::Error(error) = serde_json::from_slice(&answer).unwrap() else {
            panic!("a message was accepted that should have been refused for {words:?}");
        };
        assert_eq!(error.code, ErrorCode::Invalid, "{error}");
        assert!(error.to_string().contains(words), "no {words:?} in {error}");
    }
    cluster.open_gate("go");
    assert_eq!(cluster.succeeds(&job).attempts.len(), 1);
}
