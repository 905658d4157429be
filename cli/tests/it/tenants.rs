//! Tenants on a real cluster: declaring them, lending between them, and holding them to their terms.

use std::fs::File;

use godwit_events::api::{
    AttemptState, JobState, JobView, TenantChanges, TenantList, TenantView, WaitReason,
};
use godwit_events::units::GpuAmount;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Outcome, watch};
use crate::examples::example;

/// As [`Cluster::submit`], for a tenant, and it may be refused.
fn try_as(cluster: &Cluster, tenant: &str, mut job: Value) -> Outcome {
    job["run"] = format!(". \"$SCRATCH/job.sh\"\n{}", job["run"].as_str().unwrap()).into();
    job["env"]["SCRATCH"] = cluster.scratch().to_str().into();
    cluster.write("job.json", job.to_string());
    cluster.run(&["submit", "-q", "job.json", "--tenant", tenant])
}

#[track_caller]
pub(crate) fn submit_as(cluster: &Cluster, tenant: &str, job: Value) -> String {
    let outcome = try_as(cluster, tenant, job);
    outcome.assert_error(0, &[]);
    outcome.stdout.trim().to_owned()
}

#[track_caller]
pub(crate) fn view_as(cluster: &Cluster, tenant: &str, job: &str) -> JobView {
    cluster.json(&["status", job, "--tenant", tenant])
}

#[track_caller]
fn runs(cluster: &Cluster, tenant: &str, job: &str, attempt: usize) -> JobView {
    let is_running = |job: &JobView| {
        job.attempts.get(attempt - 1).is_some_and(|a| a.state == AttemptState::Running)
    };
    watch(
        &format!("job {job} runs attempt {attempt}"),
        || view_as(cluster, tenant, job),
        is_running,
    )
}

fn apply(cluster: &Cluster, file: &str, flags: &[&str]) -> Outcome {
    cluster.write("tenants.yaml", file);
    cluster.run(&[&["tenant", "apply", "tenants.yaml"], flags].concat())
}

fn tenants(cluster: &Cluster) -> Vec<TenantView> {
    cluster.json::<TenantList>(&["tenant", "ls"]).tenants
}

fn tenant(cluster: &Cluster, name: &str) -> TenantView {
    tenants(cluster).into_iter().find(|tenant| tenant.name.as_str() == name).unwrap()
}

#[test]
fn a_bad_file_is_refused_by_its_line_with_no_cluster() {
    let cluster = Cluster::unstarted();
    let expected = ["tenants.yaml: line 3: tenants.a.limt: unknown key; did you mean limit?"];
    apply(&cluster, "tenants:\r\n  a:\r\n    limt: 2\r\n", &[]).assert_error(2, &expected);
    cluster.run(&["validate", "tenants.yaml"]).assert_error(2, &expected);
    cluster.run(&["submit", "tenants.yaml"]).assert_error(2, &["godwit tenant apply"]);
    cluster.run(&["tenant", "apply", &example("hello.yaml")]).assert_error(2, &["a job file"]);
    cluster.run(&["tenant", "apply", "-"]).assert_error(2, &["standard input", "is empty"]);
    cluster.run(&["tenant", "apply", "/dev/zero"]).assert_error(2, &["over the limit"]);
    let copies: String = (0..9_000).map(|n| format!(" {n:040}: *a\n")).collect();
    let swollen = format!(
        "tenants:\n a: &a {{limit: 200, weight: 2, max_queued: 100, regions: e}}\n{copies}"
    );
    apply(&cluster, &swollen, &[]).assert_error(2, &["aliases written out", "over the limit"]);
    cluster.run(&["tenant", "apply", "absent.yaml"]).assert_error(2, &["cannot be read"]);
}

#[test]
fn the_tree_is_replaced_whole_and_survives_a_restart() {
    let mut cluster = Cluster::start("--nodes 1");
    let first = "tenants: {lab: {tenants: {a: {guarantee: 2}, b: {guarantee: 0.5}}}, ops: }";
    assert_eq!(apply(&cluster, first, &["--dry-run"]).stdout, "would add a, b, lab, ops\n");
    assert!(tenants(&cluster).is_empty());
    let mut piped = cluster.command(&["tenant", "apply", "-"]);
    let piped =
        Outcome::of(piped.stdin(File::open(cluster.scratch().join("tenants.yaml")).unwrap()));
    assert_eq!(piped.stdout, "added a, b, lab, ops\n");
    assert_eq!(apply(&cluster, first, &[]).stdout, "the tenants are already as in the file\n");

    let table = cluster.ok(&["tenant", "ls"]);
    let starts: Vec<_> = table.lines().skip(1).map(|line| line[..12].trim_end()).collect();
    assert_eq!(starts, ["lab     2.5", "  a     2", "  b     0.5", "ops     -"], "{table}");
    let mut as_a = cluster.command(&["tenant", "ls", "--json"]);
    let seen = Outcome::of(as_a.env("GODWIT_NATS", cluster.url_of("tenant", "a"))).stdout;
    let seen = serde_json::from_str::<TenantList>(&seen).unwrap().tenants;
    assert_eq!(Vec::from_iter(seen.iter().map(|tenant| tenant.name.as_str())), ["lab", "a"]);

    let job = submit_as(&cluster, "ops", json!({"run": "true", "gpus": 64}));
    let second = "half_life: 1h\ntenants: {a: {guarantee: {h100: 100}}}";
    apply(&cluster, second, &[]).assert_error(2, &["ops has unfinished jobs"]);
    cluster.ok(&["cancel", &job, "--tenant", "ops"]);
    let outcome = apply(&cluster, second, &["--json"]);
    outcome.assert_error(0, &["warning", "100"]);
    let changes: TenantChanges = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(json!([changes.changed, changes.removed]), json!([["a"], ["b", "lab", "ops"]]));

    let before: TenantList = cluster.json(&["tenant", "ls"]);
    assert_eq!(before.half_life.to_string(), "1h");
    cluster.stop("dev", Signal::TERM);
    cluster.start_dev("");
    assert_eq!(cluster.json::<TenantList>(&["tenant", "ls"]), before);
    assert_eq!(apply(&cluster, "tenants: {}", &[]).stdout.lines().next(), Some("removed a"));
    submit_as(&cluster, "anyone", json!({"run": "true"}));
}

#[test]
fn an_idle_guarantee_is_lent_and_taken_back_through_a_checkpoint() {
    let cluster = Cluster::start("--nodes 1 --gpus 4");
    cluster.ok(&["policy", "set", "restart_cost=1s", "min_run_factor=1", "interval=200ms"]);
    apply(&cluster, "tenants: {owner: {guarantee: {h100: 4}}, guest: }", &[]).assert_error(0, &[]);
    let trainer = "note resumed $(resumed); await_stop; save 7";
    let trainer = json!({"run": trainer, "gpus": 4, "priority": 100, "checkpoint": true});
    let borrower = submit_as(&cluster, "guest", trainer);
    runs(&cluster, "guest", &borrower, 1);
    assert_eq!(tenant(&cluster, "guest").borrowed, GpuAmount::whole(4));

    let own = submit_as(&cluster, "owner", json!({"run": "gate done", "gpus": 3}));
    runs(&cluster, "owner", &own, 1);
    let evicted = view_as(&cluster, "guest", &borrower);
    assert_eq!((evicted.state, evicted.failures), (JobState::Pending, 0));
    assert_eq!(evicted.checkpoints[0].entry, "step-7");
    let owner = tenant(&cluster, "owner");
    assert_eq!((owner.used["h100-80gb"], owner.borrowed), (GpuAmount::whole(3), GpuAmount(0)));
    let everyone = cluster.ok(&["ls", "--all-tenants"]);
    assert!(["TENANT", "guest", "owner"].iter().all(|word| everyone.contains(word)), "{everyone}");

    // The borrower's higher priority does not win the GPUs back.
    cluster.open_gate("done");
    assert_eq!(runs(&cluster, "guest", &borrower, 2).attempts.len(), 2);
    assert_eq!(cluster.notes("resumed", 2), ["0", "7"]);
    let own = view_as(&cluster, "owner", &own);
    assert_eq!((own.state, own.attempts.len()), (JobState::Succeeded, 1));
}

#[test]
fn a_parents_limit_holds_its_children_though_gpus_are_free() {
    let cluster = Cluster::start("--nodes 1");
    let tree = |limit| format!("tenants: {{lab: {{limit: {limit}, tenants: {{a: , b: }}}}}}");
    apply(&cluster, &tree(3), &[]).assert_error(0, &[]);
    let first = submit_as(&cluster, "a", json!({"run": "gate never", "gpus": 2}));
    runs(&cluster, "a", &first, 1);
    let second = submit_as(&cluster, "b", json!({"run": "gate never", "gpus": 2}));
    assert_eq!(view_as(&cluster, "b", &second).waiting, Some(WaitReason::TenantLimit));
    assert!(cluster.ok(&["why", &second, "--tenant", "b"]).contains("lab"));

    apply(&cluster, &tree(4), &[]).assert_error(0, &[]);
    runs(&cluster, "b", &second, 1);
    apply(&cluster, &tree(1), &[]).assert_error(0, &[]);
    cluster.succeeds(&cluster.submit(json!({"run": "true"})));
    let lab = tenant(&cluster, "lab");
    assert_eq!((lab.jobs.running, lab.used["h100-80gb"]), (2, GpuAmount::whole(4)));
    assert_eq!(view_as(&cluster, "a", &first).attempts[0].state, AttemptState::Running);
}

#[test]
fn a_submission_outside_the_terms_is_refused_with_the_term() {
    let cluster = Cluster::start("--regions east,west");
    let file = "
tenants:
  lab:
    limit: 4
    max_priority: 5
    regions: west
    tenants:
      a: {max_running: 1, max_queued: 1}";
    apply(&cluster, file, &[]).assert_error(0, &[]);
    try_as(&cluster, "stranger", json!({"run": "true"})).assert_error(2, &["stranger"]);
    for (job, words) in [
        (json!({"run": "true", "priority": 6}), ["priority", "5"]),
        (json!({"run": "true", "gpus": 5}), ["lab may have", "4"]),
        (json!({"run": "true", "placement": {"regions": "east"}}), ["region", "west"]),
    ] {
        try_as(&cluster, "a", job).assert_error(2, &words);
    }

    let first = submit_as(&cluster, "a", json!({"run": "gate never", "priority": 5}));
    let node = runs(&cluster, "a", &first, 1).attempts[0].members[0].node.clone();
    assert_eq!(cluster.nodes().iter().find(|n| n.name == node).unwrap().region, "west");
    let second = submit_as(&cluster, "a", json!({"run": "true"}));
    assert_eq!(view_as(&cluster, "a", &second).waiting, Some(WaitReason::TenantLimit));
    try_as(&cluster, "a", json!({"run": "true"})).assert_error(2, &["1 waiting and may have 1"]);
}

#[test]
fn the_examples_apply_and_run() {
    let cluster = Cluster::start("");
    let applied = cluster.run(&["tenant", "apply", &example("tenants.yaml")]);
    assert_eq!((applied.code, &*applied.stderr), (Some(0), ""));
    let job = cluster.ok(&["submit", "-q", &example("fraction.yaml"), "--tenant", "vision"]);
    cluster.ok(&["wait", job.trim(), "--tenant", "vision", "--timeout", "90s"]);
    assert!(cluster.ok(&["logs", job.trim(), "--tenant", "vision"]).starts_with("0.25 of GPU-"));
}
