//! What the coordinators show a tenant, and let it do.

use godwit_events::Digest;
use godwit_events::api::{EventView, JobState, JobView, Replayed};
use serde_json::{Value, json};

use super::site::Site;
use crate::cluster::watch;

/// In every part of red's job that is red's own.
const PRIVATE: &str = "hush";

/// Starts a job of red's that prints, commits a checkpoint and waits.
fn start_red_job(site: &Site) -> String {
    let job = json!({
        "name": PRIVATE,
        "labels": {"topic": PRIVATE},
        "env": {"SCRATCH": site.cluster.scratch()},
        "checkpoint": true,
        "run": format!(". \"$SCRATCH/job.sh\"; echo {PRIVATE}; save 7; gate finish"),
    });
    site.cluster.write("job.json", job.to_string());
    let job = site.ok_as("red", &["submit", "-q", "--key", PRIVATE, "job.json"]).trim().to_owned();
    let status = || site.ok_as("red", &["status", &job]);
    watch("it commits", status, |status| status.contains("step-7"));
    job
}

fn events(lines: &str) -> Vec<EventView> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_tenant_can_neither_see_nor_touch_anothers_job() {
    let mut site = Site::start();
    site.start_agent("n1");
    let job = start_red_job(&site);

    for command in
        ["status", "why", "logs", "events", "wait", "cancel", "suspend", "resume", "migrate"]
    {
        for name in [&job, PRIVATE] {
            site.run_as("blue", &[command, name]).assert_error(2, &["there is no job"]);
        }
    }
    site.run_as("blue", &["run", "--no-workdir", "--after-ok", &job, "true"])
        .assert_error(2, &["no job"]);
    site.run_as("blue", &["cancel", "-l", &format!("topic={PRIVATE}")]);
    site.ok_as("blue", &["cancel", "--key", "another"]);
    for command in ["ls", "cancel"] {
        site.run_as("blue", &[command, &job, "--tenant", "red"])
            .assert_error(2, &["tenant blue's", "admin"]);
    }
    let listings: [&[&str]; 5] =
        [&["ls", "--all"], &["events"], &["replay"], &["top"], &["usage", "--by", "job"]];
    for listing in listings.map(|listing| [listing, &["--json"]].concat()) {
        assert!(site.ok_as("red", &listing).contains(PRIVATE), "{listing:?}");
        assert!(!site.ok_as("blue", &listing).contains(PRIVATE), "{listing:?}");
    }
    for listing in [["events", "--json"], ["events", "--raw"], ["replay", "--json"]] {
        assert!(site.ok_as("red", &listing).contains("step-7"));
        assert!(!site.ok_as("blue", &listing).contains("step-7"));
    }
    assert!(!site.ok_as("red", &["events", "--json"]).contains("another"));

    // The same key and name mean blue's own job.
    site.ok_as("blue", &["cancel", "--key", PRIVATE]);
    let own = site.ok_as("blue", &["submit", "-q", "--key", PRIVATE, "job.json"]);
    assert_ne!(own.trim(), job);

    assert_eq!(site.ok_as("red", &["logs", &job]), format!("{PRIVATE}\n"));
    let untouched: JobView = site.cluster.json(&["status", &job, "--tenant", "red"]);
    assert_eq!((untouched.state, untouched.attempts.len()), (JobState::Running, 1));
    site.ok_as("red", &["cancel", &job]);
    assert_eq!(site.run_as("red", &["wait", &job]).code, Some(3));
}

#[tokio::test]
async fn a_job_stays_its_tenants_own_in_the_archive() {
    let mut site = Site::written(1, &[]);
    site.start_nats("nats");
    let mut coordinator = site.cluster.command(&["coordinator", "--finished-retention=1ms"]);
    coordinator.arg("--config").arg(site.file("coordinators/a.toml"));
    site.cluster.spawn("a", coordinator);
    site.start_agent("n1");
    let job = start_red_job(&site);
    let while_running = site.cluster.json::<Replayed>(&["replay"]).seq.to_string();
    site.cluster.open_gate("finish");
    let history = |tenant| site.ok_as(tenant, &["events", "--raw"]);
    watch("it is archived", || history("red"), |all| all.contains("jobs_forgotten"));

    for command in ["status", "logs", "events"] {
        assert!(site.ok_as("red", &[command, &job]).contains(PRIVATE));
        site.run_as("blue", &[command, &job]).assert_error(2, &["there is no job"]);
    }
    let kinds: Vec<_> = events(&history("blue")).into_iter().map(|event| event.kind).collect();
    assert_eq!(kinds, ["cluster_formed", "node_joined"]);
    for past in [["replay", "--at", &while_running, "--json"], ["usage", "--by", "job", "--json"]] {
        assert!(site.ok_as("red", &past).contains(PRIVATE), "{past:?}");
        assert!(!site.ok_as("blue", &past).contains(PRIVATE), "{past:?}");
    }

    // The command line asks for the job first, but another client need not.
    let read = json!({"attempt": {"job": job.parse::<u64>().unwrap(), "number": 1}, "rank": 0, "offset": 0, "wait": "0s"});
    assert_eq!(ask(&site, "blue", "log", read.clone()).await["error"]["code"], "not_found");
    assert_eq!(ask(&site, "red", "log", read).await["ok"]["end"], "complete");
}

async fn ask(site: &Site, tenant: &str, operation: &str, request: Value) -> Value {
    let client = site.connect(&format!("tenants/{tenant}.toml")).await;
    let subject = format!("godwit.v1.api.{tenant}.{operation}");
    client.ask(&subject, &format!("_INBOX.tenant.{tenant}"), request).await
}

#[tokio::test]
async fn a_workdir_is_its_tenants_own() {
    let site = Site::start();
    let stored = ask(&site, "red", "blob-put", json!({"data": "aHVzaA=="})).await;
    let digest: Digest = serde_json::from_value(stored["ok"].clone()).unwrap();
    let (missing, submit) =
        (json!({"digests": [digest]}), json!({"spec": {"run": "true"}, "workdir": digest}));

    assert_eq!(ask(&site, "blue", "blobs-missing", missing.clone()).await["ok"], json!([digest]));
    assert_eq!(ask(&site, "blue", "submit", submit.clone()).await["error"]["field"], "workdir");
    assert_eq!(ask(&site, "red", "blobs-missing", missing).await["ok"], json!([]));
    assert_eq!(ask(&site, "red", "submit", submit).await["ok"]["id"], 1);
}

#[tokio::test]
async fn only_an_admin_manages_the_cluster_and_events_say_who_did_what() {
    let mut site = Site::start();
    site.start_agent("n1");
    site.cluster.write("tenants.yaml", "tenants:\n  red: {weight: 2}\n  blue: {weight: 3}\n");
    let job = site.ok_as("red", &["run", "-d", "--no-workdir", "sleep", "600"]);
    site.cluster.ok(&["cancel", job.trim(), "--tenant", "red"]);
    for command in [
        "tenant apply tenants.yaml",
        "policy set interval=7s",
        "gpu quarantine n1 0",
        "gpu release n1 0",
        "node drain n1",
        "node preempt n1 --in 1h",
        "node uncordon n1",
        "ls --all-tenants",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        site.run_as("red", &args).assert_error(2, &["only an admin may", "--config"]);
        site.cluster.ok(&args);
    }
    site.run_as("red", &["node", "remove", "n1"]).assert_error(2, &["only an admin may"]);

    // A struct can also be written as a list, in which no field has a name.
    let as_list = |all_tenants| json!([[], null, null, null, null, all_tenants]);
    assert!(ask(&site, "blue", "list", as_list(false)).await["ok"].is_object());
    assert_eq!(ask(&site, "blue", "list", as_list(true)).await["error"]["code"], "forbidden");

    let all = events(&site.cluster.ok(&["events", "--raw"]));
    assert!(all.iter().map(|event| event.seq).eq(1..=all.len() as u64));
    for (kind, by) in [
        ("cluster_formed", None),
        ("node_joined", Some("node:n1")),
        ("job_submitted", Some("tenant:red")),
        ("attempt_placed", None),
        ("job_cancelling", Some("admin:ops")),
        ("tenants_set", Some("admin:ops")),
        ("node_drained", Some("admin:ops")),
    ] {
        let event = all.iter().find(|event| event.kind == kind).expect(kind);
        assert_eq!(event.by.as_deref(), by, "{kind}");
    }
    let declared = |events: Vec<EventView>| {
        let set = events.into_iter().find(|event| event.kind == "tenants_set").unwrap();
        set.data["tenants"]["tenants"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(declared(all), ["blue", "red"]);
    assert_eq!(declared(events(&site.ok_as("blue", &["events", "--raw"]))), ["blue"]);
}
