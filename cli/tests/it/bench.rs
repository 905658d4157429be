//! `godwit bench`, at small sizes. Only what it counts is checked, and never a time.

use godwit_events::api::{JobState, JobView};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome};

/// From the crate's folder, so that it finds the repository's `.tools/bin`.
fn bench(cluster: &Cluster, words: &str) -> Outcome {
    let words: Vec<_> = ["bench"].into_iter().chain(words.split(' ')).collect();
    Outcome::of(cluster.command(&words).current_dir(env!("CARGO_MANIFEST_DIR")))
}

#[track_caller]
fn findings(cluster: &Cluster, words: &str) -> Value {
    let outcome = bench(cluster, &format!("{words} --json"));
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn a_cluster_of_its_own_is_filled_held_reclaimed_failed_over_and_restarted() {
    let cluster = Cluster::unstarted();
    let found = findings(&cluster, "scale --nodes 20 --jobs 200 --hold 1s --turnover 20");
    assert_eq!((&found["fill"]["jobs"], &found["nodes_lost"]), (&json!(200), &json!(0)));
    assert!(found["hold"]["submissions"]["jobs"].as_u64() >= Some(20), "{found:#}");
    assert!(found["hold"]["jobs_waiting"].as_u64() > Some(100), "{found:#}");
    assert!(found["hold"]["footprint"]["disk_bytes"].as_u64() > Some(0), "{found:#}");
    assert!((1..=16).contains(&found["reclaimed_jobs"].as_u64().unwrap()), "{found:#}");
    assert!(found["failover_s"].is_f64() && found["restart_s"].is_f64(), "{found:#}");
}

#[test]
fn an_operators_cluster_is_loaded_only_while_it_is_empty() {
    let cluster = Cluster::start("--nodes 0");
    let dir = cluster.dir().display().to_string();
    cluster.ok(&["access", "add", "bridge", "bench", "--dir", &dir]);
    let words = format!("scale --nodes 10 --jobs 50 --hold 1s --bridge {dir}/bridges/bench.toml");
    let found = findings(&cluster, &words);
    assert_eq!((cluster.nodes().len(), &found["failover_s"]), (10, &Value::Null));
    bench(&cluster, &words).assert_error(2, &["--bridge", "10 nodes", "thrown away"]);
}

#[test]
fn turnover_finishes_every_job() {
    let samples = findings(&Cluster::unstarted(), "turnover --nodes 4 --jobs 300");
    let finished = samples.as_array().unwrap().iter().map(|sample| sample["finished"].as_u64());
    assert!(finished.eq((30..=300).step_by(30).map(Some)), "{samples:#}");
}

#[test]
fn submitted_jobs_never_run_and_are_cancelled_unless_kept() {
    let cluster = Cluster::start("--nodes 1");
    assert_eq!(findings(&cluster, "submit --jobs 30 --in-flight 7")["jobs"], 30);
    findings(&cluster, "submit --jobs 5 --keep");
    let jobs: Vec<JobView> = cluster.json(&["ls", "--all"]);
    let count =
        |state| jobs.iter().filter(|it| it.state == state && it.attempts.is_empty()).count();
    assert_eq!((count(JobState::Cancelled), count(JobState::Pending)), (30, 5));

    let some = cluster.run(&["ls", "--limit", "4"]);
    assert_eq!(some.stdout.lines().count(), 1 + 4);
    assert!(some.stderr.contains("first 4; raise --limit"), "{}", some.stderr);
    assert_eq!(cluster.run(&["ls", "--limit", "5"]).stderr, "");
}

#[test]
fn placement_needs_no_cluster_and_bad_sizes_are_refused() {
    let cluster = Cluster::unstarted();
    let found = findings(&cluster, "placement --jobs 100");
    assert!(found["jobs_waiting"].as_u64() >= Some(100), "{found:#}");
    assert!(found["placement_us"]["32"]["p50"].is_f64(), "{found:#}");
    bench(&cluster, "placement --nodes 3").assert_error(2, &["--nodes", "100 or more"]);
    bench(&cluster, "scale --nodes 3 --reclaim 4").assert_error(2, &["--reclaim", "only 3"]);
    bench(&cluster, "scale --tenant a").assert_error(2, &["--bridge"]);
}
