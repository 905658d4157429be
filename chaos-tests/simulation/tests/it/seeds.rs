//! No seed breaks a promise.

use crate::simulate;

const RARE_BRANCHES: &[&str] = &[
    "archivings of finished jobs",
    "attempts recovered",
    "checkpoints abandoned",
    "files that lost unsynced writes",
    "files that were torn",
    "leases waited out",
    "members resumed from a checkpoint",
    "messages held back",
    "messages lost",
    "messages repeated",
    "orphan batches dropped",
    "snapshots from a leader",
    "snapshots read again",
    "syncs that failed",
];

#[test]
fn two_hundred_seeds_break_no_promise_and_reach_the_rare_branches() {
    let ran = simulate("--seeds 200 --json");
    assert!(ran.passed, "{}", ran.stderr);
    let summary = ran.json();
    let total = |what: &str| summary["counts"][what]["total"].as_u64().unwrap_or(0);
    assert_eq!((summary["runs"].as_u64(), total("jobs submitted")), (Some(200), 800));
    assert!(total("elections won") > 250, "{summary:#}");
    for branch in RARE_BRANCHES {
        assert!(total(branch) > 0, "no run had {branch}: {summary:#}");
    }
}
