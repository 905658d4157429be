//! The bus and the coordinators fail, and nothing that was acknowledged is lost.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;

use futures_util::{StreamExt, stream};
use godwit_bus::{Bus, Client};
use godwit_events::api::{EventView, JobState, JobView, Replayed, Submit};
use godwit_events::{JobId, TenantName};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use serde_json::json;

use crate::cluster::{Cluster, PATIENCE, is_alive, watch};

#[test]
fn jobs_keep_their_processes_through_25_outages_of_the_bus() {
    let mut cluster = Cluster::start("--coordinators 3");
    let job = cluster.submit(json!({"gpus": 16, "run": "note pids $$; gate finish"}));
    let pids = cluster.job_pids(2);

    for _ in 0..25 {
        cluster.kill("nats");
        cluster.run(&["ls", "--patience", "50ms"]).assert_error(5, &["NATS"]);
        cluster.restart("nats");
        // The outage is over only when a job can go all the way to a node and back.
        let answer = || cluster.run(&["run", "--gpus", "0", "--", "true"]);
        assert_eq!(watch("NATS is back", answer, |run| run.code != Some(5)).code, Some(0));
    }

    assert!(pids.iter().copied().all(is_alive));
    cluster.open_gate("finish");
    let done = cluster.succeeds(&job);
    assert_eq!((done.attempts.len(), done.interruptions), (1, 0));
    assert_eq!(cluster.job_pids(2), pids);
}

#[tokio::test]
async fn each_of_1000_submissions_runs_once_although_the_leader_is_killed_among_them() {
    const JOBS: usize = 1000;
    let mut cluster = Cluster::start("--coordinators 3 --node-timeout 60s");
    let bus =
        Bus::connect(&cluster.url_of("tenant", "default").parse().unwrap(), "test").await.unwrap();
    let client = Client::new(bus, TenantName::default(), PATIENCE);
    let ran = cluster.scratch().join("ran");
    let submit = async |number: usize| {
        let spec = json!({
            "name": format!("job-{number}"),
            "env": {"RAN": ran},
            "run": r#"echo $GODWIT_JOB_ID >>"$RAN""#,
        });
        (client.call(&Submit::new(spec)).await.unwrap().id, format!("job-{number}"))
    };

    let mut acknowledged = BTreeSet::new();
    let mut answers = stream::iter(0..JOBS).map(submit).buffer_unordered(32);
    while let Some(answer) = answers.next().await {
        acknowledged.insert(answer);
        if acknowledged.len() == JOBS / 2 {
            cluster.kill(&cluster.leader());
        }
    }

    // Each wait has its own patience, so a slow machine fails only if it stops making progress.
    for count in (100..=JOBS).step_by(100) {
        cluster.notes("ran", count);
    }
    watch("all are finished", || cluster.json::<Vec<JobView>>(&["ls"]).len(), |left| *left == 0);
    let jobs: Vec<JobView> = cluster.json(&["ls", "--all"]);
    assert!(jobs.iter().all(|job| job.state == JobState::Succeeded));
    assert_eq!(
        jobs.into_iter().map(|job| (job.id, job.name)).collect::<BTreeSet<_>>(),
        acknowledged
    );
    let mut ran: Vec<_> =
        cluster.notes("ran", JOBS).iter().map(|id| JobId(id.parse().unwrap())).collect();
    ran.sort();
    assert_eq!(ran, acknowledged.iter().map(|(id, _)| *id).collect::<Vec<_>>());
}

fn history(cluster: &Cluster) -> Vec<EventView> {
    let lines = cluster.ok(&["events", "--raw"]);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn jobs_events_and_replay_survive_snapshots_and_a_restart_of_everything() {
    let mut cluster = Cluster::start("--coordinators 3 --snapshot-bytes 8Ki");
    let first = cluster.submit(json!({"run": "gate first"}));
    cluster.running(&first, 1);
    let while_running = cluster.status(&first).version.to_string();
    cluster.open_gate("first");
    for number in 0..50 {
        cluster.submit(json!({"run": "true", "env": {"PADDING": format!("{number:2000}")}}));
    }
    watch("all are finished", || cluster.json::<Vec<JobView>>(&["ls"]), Vec::is_empty);
    for name in ["coordinator-1", "coordinator-2", "coordinator-3"] {
        watch("it has a snapshot", || cluster.log(name), |log| log.contains("a snapshot of"));
    }

    let jobs: Vec<JobView> = cluster.json(&["ls", "--all"]);
    let events = history(&cluster);
    let past: Replayed = cluster.json(&["replay", "--at", &while_running]);
    assert_eq!((jobs.len(), past.jobs.len(), past.jobs[0].state), (51, 1, JobState::Running));
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64));

    cluster.stop("dev", Signal::KILL);
    cluster.start_dev("");
    assert_eq!(cluster.json::<Vec<JobView>>(&["ls", "--all"]), jobs);
    assert_eq!(history(&cluster)[..events.len()], events);
    assert_eq!(cluster.json::<Replayed>(&["replay", "--at", &while_running]), past);
}

#[test]
fn a_coordinator_that_cannot_write_acknowledges_nothing_and_loses_nothing() {
    const ROOM: u64 = 1024 * 1024;
    const JOB_BYTES: usize = 48 * 1024;
    let mut cluster = Cluster::start("--nodes 0");
    cluster.kill("coordinator-1");
    // Past the limit a write is cut short and the next one fails, as on a full disk.
    let fill_disk = || {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        Ok(setrlimit(Resource::Fsize, Rlimit { current: Some(ROOM), maximum: Some(ROOM) })?)
    };
    let mut cramped = cluster.command_of("coordinator-1");
    // SAFETY: `fill_disk` makes two system calls and allocates nothing.
    unsafe { cramped.pre_exec(fill_disk) };
    cluster.spawn("coordinator-1", cramped);
    cluster.leader();

    let mut acknowledged = Vec::new();
    let refusal = loop {
        let filler = format!("{:JOB_BYTES$}", acknowledged.len());
        cluster.write("job.json", json!({"run": ["echo", filler]}).to_string());
        let outcome = cluster.run(&["submit", "-q", "--patience", "3s", "job.json"]);
        if outcome.code != Some(0) {
            break outcome;
        }
        acknowledged.push(outcome.stdout.trim().to_owned());
        assert!(acknowledged.len() * JOB_BYTES <= ROOM as usize, "more than the disk can hold");
    };
    assert_eq!((refusal.code, refusal.stdout.as_str()), (Some(5), ""), "{refusal:#?}");
    assert!(!acknowledged.is_empty());
    let log = || cluster.log("coordinator-1");
    watch("the log gives the cause", log, |log| log.contains("File too large"));

    cluster.kill("coordinator-1");
    cluster.restart("coordinator-1");
    let kept: Vec<JobView> = cluster.json(&["ls"]);
    assert_eq!(kept.iter().map(|job| job.id.to_string()).collect::<Vec<_>>(), acknowledged);
    cluster.submit(json!({"run": "true"}));
}
