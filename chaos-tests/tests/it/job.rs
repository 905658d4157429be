//! The workload's job keeps its side of the checkpoint contract.

use std::process::Command;

fn says_finished(nodes: &str) -> bool {
    let control = tempfile::tempdir().unwrap();
    let mut job = Command::new("bash");
    job.args(["-c", include_str!("../../src/run/job.sh"), "chaos", "key", "0", "0", "1000"]);
    job.env("GODWIT_NUM_NODES", nodes).env("GODWIT_CONTROL_DIR", control.path());
    let output = job.output().unwrap();
    assert!(output.status.success() && output.stdout.ends_with(b" finished\n"), "{output:?}");
    control.path().join("finished").exists()
}

/// Its peer may have been stopped short, and the job would then succeed with work undone.
#[test]
fn a_rank_of_a_gang_does_not_say_that_the_whole_job_is_finished() {
    assert!(says_finished("1") && !says_finished("2"));
}
