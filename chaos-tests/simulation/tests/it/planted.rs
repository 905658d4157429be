//! Each planted bug is caught, by the check that is meant to catch it.

use std::fs;
use std::path::Path;

use crate::simulate;

/// The faults are those that give the bug its chance, so a few seeds are enough.
fn is_caught(bug: &str, faults: &str, rule: &str) {
    is_caught_from(1, bug, faults, rule);
}

fn is_caught_from(seed: u32, bug: &str, faults: &str, rule: &str) {
    let search =
        format!("--from {seed} --seeds 400 --jobs 1 --json --faults {faults} --plant {bug}");
    let found = crate::simulate_with(search.split(' ').chain(["--until", rule])).json();
    let breaks_rule = |violations: &serde_json::Value| violations.to_string().contains(rule);
    let failed = found["failed"].as_object().unwrap();
    let seed = failed.iter().find(|(_, violations)| breaks_rule(violations)).map(|(seed, _)| seed);
    let seed = seed.unwrap_or_else(|| panic!("{bug} never broke {rule:?}: {failed:?}"));

    let without_it = simulate(&format!("--seed {seed} --faults {faults}"));
    assert!(without_it.passed, "{}", without_it.stdout);
}

#[test]
fn acknowledging_before_the_sync_loses_a_commit() {
    is_caught("acknowledge-before-sync", "blackout", "a committed entry never changes");
}

#[test]
fn replying_before_the_commit_is_seen() {
    is_caught("reply-before-commit", "slow-disk", "nothing is acknowledged before it commits");
}

#[test]
fn applying_an_orphan_breaks_the_chain() {
    is_caught("apply-orphans", "refuse-write", "each batch follows the one");
}

#[test]
fn a_snapshot_that_leaves_something_out_makes_replicas_differ() {
    is_caught("forget-keys-in-snapshots", "kill-coordinator", "all replicas have equal state");
}

#[test]
fn without_the_attempt_fence_a_job_gets_the_wrong_outcome() {
    is_caught("no-attempt-fence", "isolate-node", "each job has one outcome");
}

#[test]
fn without_idempotency_a_job_is_duplicated() {
    is_caught("no-idempotency", "storm", "no job is duplicated");
}

#[test]
fn committing_with_a_part_missing_resumes_a_job_from_half_a_checkpoint() {
    is_caught("commit-partial-checkpoints", "drain", "no job resumes from a partial checkpoint");
}

#[test]
fn accepting_a_stale_set_starts_an_attempt_twice() {
    is_caught("accept-stale-sets", "storm", "was started twice");
}

#[test]
fn starting_before_the_last_holder_is_gone_gives_a_device_two_owners() {
    is_caught("start-on-busy-gpus", "pause-agent", "no device has two owners");
}

#[test]
fn not_waiting_out_a_lease_lets_attempts_overlap() {
    // About one seed in eighty shows it, so the search begins at one that has.
    is_caught_from(107, "ignore-leases", "isolate-node", "never overlap");
}

#[test]
fn no_other_crate_turns_on_the_feature_that_plants_bugs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let manifest = |folder: &str| fs::read_to_string(root.join(folder).join("Cargo.toml")).unwrap();
    let workspace = manifest(".");
    let members = workspace.split(['[', ']']).nth(3).unwrap().split('"').skip(1).step_by(2);
    let names_it = |folder: &&str| manifest(folder).contains("planted-bugs");
    let found: Vec<_> = members.chain(["."]).filter(names_it).collect();
    assert_eq!(found, ["chaos-tests/simulation", "events"]);
    assert!(!manifest("events").contains("default ="));
    assert!(!workspace.contains("godwit-chaos-simulation"), "another crate could depend on it");
}
