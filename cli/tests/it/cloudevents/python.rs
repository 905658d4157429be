//! nats-py, the CloudEvents SDK and `examples/events`.

use std::env;
use std::path::PathBuf;

use godwit_events::api::JobState;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Peer;
use crate::cluster::{Cluster, Outcome, isolated, watch};
use crate::examples::{example, repository};

fn python() -> Option<PathBuf> {
    let tools = env::var_os("GODWIT_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
    let prefix = tools.join("envs/clients");
    if !prefix.join(".installed").exists() {
        assert!(env::var_os("CI").is_none(), "this test needs nats-py; run ./x test");
        eprintln!("skipped: there is no nats-py; ./x test installs it");
        return None;
    }
    Some(prefix.join("bin/python"))
}

#[test]
fn the_official_sdk_drives_jobs_to_their_final_events_in_both_modes() {
    let Some(python) = python() else { return };
    let cluster = Cluster::start("--nodes 1");
    cluster.write("tenants.yaml", "tenants: {red: {}}");
    cluster.ok(&["tenant", "apply", "tenants.yaml"]);
    Peer::tenant(&cluster, "red").stream_when("GODWIT_FEED_red", |_| true);
    Peer::admin(&cluster).stream_when("GODWIT_FEED", |_| true);

    let mut sdk = isolated(python, &cluster.scratch());
    sdk.arg("-I").arg(cluster.write("sdk.py", include_str!("sdk.py")));
    sdk.arg(cluster.url_of("tenant", "red")).arg(repository().join("docs/asyncapi.json"));
    let ran = Outcome::of(&mut sdk);
    ran.assert_error(0, &[]);
    let said: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(said[3], "to_binary_event by request é failed");
    assert!(said[4].starts_with("event: it is not JSON"), "{ran:#?}");
}

#[test]
fn the_example_attaches_on_a_retry_and_cancels_its_job_when_killed() {
    let Some(python) = python() else { return };
    let mut cluster = Cluster::start("--nodes 1");
    let url = cluster.url_of("tenant", "default");
    let run = ". \"$SCRATCH/job.sh\"; gate go";
    cluster
        .write("job.json", json!({"run": run, "env": {"SCRATCH": cluster.scratch()}}).to_string());
    let task = |cluster: &Cluster| {
        let mut task = isolated(&python, &cluster.scratch());
        task.arg("-I").arg(example("events/run_job.py"));
        task.args(["--nats", &url, "--key", "task", "job.json"]);
        task
    };
    for (name, words, end) in
        [("first", "submitted job 1", Signal::KILL), ("second", "attached to job 1", Signal::TERM)]
    {
        cluster.spawn(name, task(&cluster));
        let has_begun = |log: &String| log.contains(words) && log.contains("member.started");
        watch(words, || cluster.log(name), has_begun);
        cluster.stop(name, end);
    }
    cluster.ends("1", JobState::Cancelled);

    cluster.open_gate("go");
    for words in ["submitted job 2", "attached to job 2"] {
        let ran = Outcome::of(&mut task(&cluster));
        assert!(ran.code == Some(0) && ran.stdout.starts_with(words), "{ran:#?}");
    }
    assert_eq!(cluster.json::<Vec<Value>>(&["ls", "--all"]).len(), 2);
}
