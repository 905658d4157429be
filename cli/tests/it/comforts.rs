//! `setup`, `stall_timeout`, and the first error of a gang.

use godwit_events::api::{AttemptState, JobState};
use serde_json::json;

use crate::cluster::{Cluster, await_death, watch};

/// Leaves room for a busy machine between the signs of work that these jobs give.
const STALL_TIMEOUT: &str = "3s";

#[test]
fn setup_runs_on_every_node_and_the_command_gets_what_it_exports() {
    let cluster = Cluster::start("");
    let setup = r#"echo "preparing $GODWIT_NODE_RANK"; echo $GODWIT_NODE_RANK >>"$SCRATCH/set-up"
        mkdir bin; printf '#!/bin/sh\necho "$GREETING"\n' >bin/greet; chmod +x bin/greet
        export PATH=$PWD/bin:$PATH GREETING="it's
two lines"; cd bin; exit 0"#;
    let run = "greet; ls; false; gate end";
    let job = cluster.submit(json!({"gpus": 16, "run_on": "first", "setup": setup, "run": run}));
    cluster.running(&job, 1);
    let mut ranks = cluster.notes("set-up", 2);
    ranks.sort();
    assert_eq!(ranks, ["0", "1"]);
    cluster.open_gate("end");
    cluster.succeeds(&job);
    assert_eq!(cluster.ok(&["logs", &job, "--rank", "0"]), "preparing 0\nit's\ntwo lines\nbin\n");

    let program = ["run", "--setup", "trap : EXIT; export A=1", "--", "printenv", "A"];
    assert_eq!(cluster.ok(&program), "1\n");

    let greedy = "export CUDA_VISIBLE_DEVICES=0,1; unset GODWIT_ATTEMPT";
    let names = ["CUDA_VISIBLE_DEVICES", "GODWIT_ATTEMPT"];
    let ran = cluster.run(&[&["run", "--setup", greedy, "--", "printenv"], &names[..]].concat());
    assert!(ran.stdout.starts_with("GPU-") && ran.stdout.ends_with("\n1\n"), "{ran:#?}");
    ran.assert_error(0, &["may not change CUDA_VISIBLE_DEVICES", "may not change GODWIT_ATTEMPT"]);
}

#[test]
fn a_failed_setup_is_the_jobs_failure_and_a_slow_one_can_be_cancelled() {
    let mut cluster = Cluster::start("");
    let setup = "true\n[ $GODWIT_NODE_RANK = 0 ] || pip-instal torch\necho carried on";
    let job =
        cluster.submit(json!({"gpus": 16, "run_on": "first", "setup": setup, "run": "gate never"}));
    let reason = cluster.ends(&job, JobState::Failed).reason.unwrap();
    assert!(
        reason.contains("rank 1") && reason.contains("setup exited with status 127"),
        "{reason}"
    );
    let status = cluster.ok(&["status", &job]);
    for words in ["pip-instal: command not found", "setup failed at line 2: pip-instal torch"] {
        assert!(status.contains(words), "{status}");
    }
    assert!(!cluster.ok(&["logs", &job, "--rank", "1"]).contains("carried on"));

    let setup = r#". "$SCRATCH/job.sh"; note pids $$; gate never"#;
    let job = cluster.submit(json!({"setup": setup, "run": "note ran", "checkpoint": true}));
    let pid = cluster.job_pids(1)[0];
    for command in ["status", "why"] {
        assert!(cluster.ok(&[command, &job]).contains("running its setup"));
    }
    cluster.spawn("exec", cluster.command(&["exec", &job, "--", "true"]));
    watch("exec explains", || cluster.log("exec"), |log| log.contains("running its setup"));
    cluster.ok(&["cancel", &job]);
    cluster.ends(&job, JobState::Cancelled);
    await_death(pid);
    assert!(!cluster.scratch().join("ran").exists());
}

#[test]
fn a_gang_that_hangs_is_stopped_and_spends_a_retry() {
    let cluster = Cluster::start("");
    // The first attempt chatters at one step, and the second says nothing at all.
    let run = r#"[ $GODWIT_ATTEMPT = 1 ] || gate never
        echo '{"step": 5}' >"$GODWIT_CONTROL_DIR/progress"
        while echo waiting for a peer; do sleep 0.2; done"#;
    let job = cluster.submit(json!({"gpus": 16, "stall_timeout": "1s", "retries": 1, "run": run}));
    let failed = cluster.ends(&job, JobState::Failed);
    assert_eq!((failed.failures, failed.interruptions), (2, 0));
    assert!(failed.reason.as_ref().unwrap().contains("neither printed nor saved"), "{failed:#?}");
    assert!(failed.attempts[0].reason.as_ref().unwrap().contains("took no step"), "{failed:#?}");
    let events = cluster.ok(&["events", &job]);
    for words in ["has stopped taking steps", "has neither printed nor saved"] {
        assert!(events.contains(words), "{events}");
    }
}

#[test]
fn a_gpu_fault_under_hanging_ranks_moves_the_gang_and_spends_no_retry() {
    let cluster = Cluster::start("--nodes 3 --gpus 1");
    let run = r#"[ $GODWIT_ATTEMPT = 1 ] || exit 0
        [ $GODWIT_NODE_RANK = 0 ] || { gate fault; echo '{"xid": 79}' >"$GODWIT_CONTROL_DIR/simulated_gpu"; }
        gate never"#;
    let job = cluster.submit(json!({"gpus": 2, "stall_timeout": "10m", "run": run}));
    let broken = cluster.running(&job, 1).remove(1);
    cluster.open_gate("fault");
    let done = cluster.succeeds(&job);
    assert_eq!((done.failures, done.attempts[0].state), (0, AttemptState::Interrupted));
    assert!(done.attempts[0].reason.as_ref().unwrap().contains("quarantined"), "{done:#?}");
    assert!(done.attempts[1].members.iter().all(|member| member.node.as_str() != broken));
}

#[test]
fn a_slow_setup_a_long_save_and_an_agents_restart_are_no_stall() {
    let mut cluster = Cluster::start("");
    // Each wait is longer than the timeout, which is the point. Rank 0 waits out rank 1's setup,
    // and rank 1 waits out rank 0's save.
    let setup = "[ $GODWIT_NODE_RANK = 0 ] || sleep 4";
    let run = r#"echo '{"step": 1}' >"$GODWIT_CONTROL_DIR/progress"
        if [ $GODWIT_NODE_RANK = 1 ]; then note joined; gate saved; exit; fi
        gate joined; mkdir "$GODWIT_CHECKPOINT_DIR/step-1"
        write() { echo more >>"$GODWIT_CHECKPOINT_DIR/step-1/weights"; sleep 0.1; }
        for _ in $(seq 40); do write; done; note saving
        until [ -e "$SCRATCH/restarted" ]; do write; done
        for _ in $(seq 10); do write; done; note saved"#;
    let job = json!({"gpus": 16, "stall_timeout": STALL_TIMEOUT, "setup": setup, "run": run});
    let job = cluster.submit(job);
    let first = cluster.running(&job, 1).remove(0);
    cluster.notes("saving", 1);
    cluster.kill(&first);
    cluster.restart(&first);
    cluster.open_gate("restarted");
    assert_eq!(cluster.succeeds(&job).attempts.len(), 1);
}

#[test]
fn status_and_run_name_the_first_error_and_not_its_echo() {
    let cluster = Cluster::start("");
    // The member with the real error is the last to exit.
    let script = r#". "$SCRATCH/job.sh"
        if [ $GODWIT_NODE_RANK = 0 ]; then
            gate raised; echo '[rank0]: RuntimeError: Connection closed by peer' >&2; exit 1
        fi
        printf '[rank9]: Traceback (most recent call last):\n[rank9]: ValueError: loss is \033NaN\n' >&2
        note raised; gate never"#;
    let scratch = format!("SCRATCH={}", cluster.scratch().display());
    let outcome = cluster.run(&["run", "--gpus", "16", "-e", &scratch, "--", "sh", "-c", script]);
    let failure = cluster.ends("1", JobState::Failed).attempts.remove(0).failure.unwrap();
    assert_eq!((failure.rank, failure.worker), (1, Some(9)));
    let told = format!("irst error, from worker rank 9 on {}: ValueError: loss is", failure.node);
    assert!(outcome.stderr.contains(&told), "{outcome:#?}");
    let status = cluster.ok(&["status", "1"]);
    assert!(status.contains(&told) && !status.contains('\x1b'), "{status}");
}
