//! `godwit exec` and interactive jobs.

mod terminal;
mod walled;

use std::fs::File;
use std::io::Read;
use std::process::{Child, Stdio};

use godwit_events::api::JobState;
use rustix::process::Signal;
use serde_json::json;

use self::terminal::Terminal;
use crate::cluster::{Cluster, Outcome, await_death, is_alive, signal, until, watch};

const SHELL: [&str; 4] = ["--", "env", "PS1=ready>", "sh"];

fn idling(cluster: &Cluster) -> String {
    let job = cluster.submit(json!({"run": "gate finish"}));
    cluster.running(&job, 1);
    job
}

/// Starts a script that may call what `job.sh` defines.
fn exec(cluster: &Cluster, job: &str, patience: &str, script: &str) -> Child {
    let script = format!(". \"$SCRATCH/job.sh\"; {script}");
    let mut exec = cluster.command(&["exec", "-i", job, "--", "sh", "-c", &script]);
    exec.env("GODWIT_PATIENCE", patience).stdin(Stdio::piped());
    exec.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn ends(mut child: Child) -> Outcome {
    until("the client ends", || child.try_wait().unwrap().ok_or("it runs"));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[test]
fn a_command_has_its_members_surroundings_and_gives_back_its_streams_and_status() {
    let cluster = Cluster::start("--gpus 2");
    let describe =
        "echo $GODWIT_NODE $CUDA_VISIBLE_DEVICES $PWD $LR $SET_UP $(cat /proc/self/cgroup)";
    let job = &cluster.submit(json!({
        "run": format!("{describe}; note described; gate finish"), "setup": "export SET_UP=yes",
        "nodes": 2, "gpus_per_node": 2, "env": {"LR": "0.1"},
    }));
    cluster.notes("described", 2);
    for rank in ["0", "1"] {
        let own =
            watch("it prints", || cluster.ok(&["logs", job, "--rank", rank]), |it| !it.is_empty());
        assert_eq!(cluster.ok(&["exec", job, "--rank", rank, "--", "sh", "-c", describe]), own);
    }

    let script = r#"printf '[%s]' "$@"; cat; echo trouble >/dev/stderr; sleep 600 & exit 42"#;
    let ran = cluster.run(&["exec", job, "--", "sh", "-c", script, "sh", "a b", "", "--rank"]);
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(42), "[a b][][--rank]", "trouble\n"));
    cluster.run(&["exec", job, "--", "sh", "-c", "kill -TERM $$"]).assert_error(143, &[]);
    cluster.run(&["exec", job, "no-such-program"]).assert_error(127, &["no-such-program"]);
    cluster.run(&["exec", job, "--rank", "2", "true"]).assert_error(2, &["--rank", "is 1"]);
    cluster.run(&["exec", "-it", job, "true"]).assert_error(2, &["use -i alone"]);
    cluster.open_gate("finish");
    cluster.succeeds(job);
    cluster.run(&["exec", job, "true"]).assert_error(2, &["needs a running job", "succeeded"]);
}

#[test]
fn binary_data_passes_whole_at_the_readers_pace_through_a_new_leader_and_agent() {
    let mut cluster = Cluster::start("--coordinators 3 --nodes 1");
    let job = &idling(&cluster);
    let data: Vec<_> = (0..2_200_000_u32).map(|n| (n.wrapping_mul(n) >> 7) as u8).collect();
    let input = File::open(cluster.write("data", &data)).unwrap();
    let script = r#"cat; touch "$SCRATCH/copied""#;
    let mut exec = cluster.command(&["exec", "-i", job, "--", "sh", "-c", script]);
    let mut exec = exec.stdin(input).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut copy) = (exec.stdout.take().unwrap(), vec![0; 1000]);
    output.read_exact(&mut copy).unwrap();

    cluster.kill(&cluster.leader());
    cluster.kill("node-1");
    cluster.restart("node-1");
    assert_eq!(cluster.ok(&["exec", job, "echo", "back"]), "back\n");
    assert!(!cluster.scratch().join("copied").exists(), "it ran ahead of its reader");
    output.read_to_end(&mut copy).unwrap();
    assert!(copy == data && exec.wait().unwrap().success());
}

#[test]
fn a_command_ends_with_its_client_or_its_job() {
    let cluster = Cluster::start("");
    let job = &idling(&cluster);
    let stubborn =
        "trap '' HUP; (setsid sh -c 'echo $$ >>$SCRATCH/pids; exec sleep 600' &); gate never";
    for (count, with) in [(1, Signal::TERM), (2, Signal::KILL)] {
        let client = exec(&cluster, job, "5s", stubborn);
        let pid = cluster.job_pids(count)[count - 1];
        signal(client.id(), with);
        await_death(pid);
        ends(client);
    }

    let mut client = exec(&cluster, job, "60s", "trap 'echo caught; exit 9' INT; echo; gate never");
    client.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(client.id(), Signal::INT);
    let interrupted = ends(client);
    assert_eq!((interrupted.code, &*interrupted.stdout), (Some(9), "caught\n"));

    let mut client = exec(&cluster, job, "60s", "note pids $$; yes");
    drop(client.stdout.take());
    assert_eq!(ends(client).code, Some(141));
    await_death(cluster.job_pids(3)[2]);

    let mut client = exec(&cluster, job, "60s", "note pids $$; echo; gate never");
    client.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    cluster.open_gate("finish");
    ends(client).assert_error(1, &["cut short"]);
    cluster.succeeds(job);
    assert!(!is_alive(cluster.job_pids(4)[3]));
}

#[test]
fn a_terminal_carries_keys_and_its_size_and_is_restored_however_the_command_ends() {
    let cluster = Cluster::start("");
    let job = &idling(&cluster);
    let open = || {
        let mut shell =
            Terminal::start(cluster.command(&[&["exec", "-it", job], &SHELL[..]].concat()));
        shell.shows("ready>");
        assert!(shell.is_raw());
        shell
    };
    let mut shell = open();
    shell.types("echo $TERM $(stty size </dev/tty)\r");
    shell.shows("vt100 30 100");
    shell.resize(41, 123);
    shell.types("until [ \"$(stty size)\" = '41 123' ]; do sleep 0.05; done; echo re''sized\r");
    shell.shows("resized");
    shell.types("sh -c 'echo as\"\"leep; exec sleep 600'\r");
    shell.shows("asleep");
    shell.types("\x03");
    shell.shows("ready>");
    shell.types("exit\r");
    assert_eq!((shell.ends(), shell.is_raw()), (Some(130), false));

    let mut shell = open();
    signal(shell.child.id(), Signal::TERM);
    assert_eq!((shell.ends(), shell.is_raw()), (Some(143), false));

    let mut shell = open();
    cluster.ok(&["cancel", job]);
    assert!(shell.ends() != Some(0) && !shell.is_raw());
}

#[test]
fn an_interactive_job_waits_its_turn_and_ends_with_its_shell() {
    let cluster = Cluster::start("--nodes 1 --gpus 1");
    idling(&cluster);
    let start = |name| {
        Terminal::start(cluster.command(&[&["run", "-it", "--name", name], &SHELL[..]].concat()))
    };
    let mut impatient = start("impatient");
    impatient.shows("GPU");
    impatient.types("\x03");
    assert_eq!(impatient.ends(), Some(130));
    cluster.ends("impatient", JobState::Cancelled);

    let mut shell = start("shell");
    shell.shows("GPU");
    cluster.open_gate("finish");
    shell.shows("ready>");
    shell.types("[ -t 0 ] && echo has $CUDA_VISIBLE_DEVICES; exit 7\r");
    shell.shows("has GPU-");
    assert_eq!((shell.ends(), shell.is_raw()), (Some(7), false));
    assert_eq!(cluster.status("shell").exit_code, Some(7));

    let mut shell = start("hung-up");
    shell.shows("ready>");
    signal(shell.child.id(), Signal::HUP);
    assert_eq!(shell.ends(), Some(129));
    cluster.job_until("hung-up", "finishes", |job| job.state.is_finished());

    let mut sort = cluster.command(&["run", "-i", "--name", "piped", "sort"]);
    let sorted = Outcome::of(sort.stdin(File::open(cluster.write("lines", "b\na\n")).unwrap()));
    assert_eq!((sorted.code, &*sorted.stdout), (Some(0), "a\nb\n"));
    assert_eq!(cluster.status("piped").state, JobState::Succeeded);
}

#[test]
fn an_interactive_job_frees_its_gpus_when_its_client_dies_and_never_runs_twice() {
    let cluster = Cluster::start("--nodes 1 --gpus 2");
    let start = |name| {
        let run = ["run", "-it", "--patience", "5s", "--name", name];
        Terminal::start(cluster.command(&[&run[..], &SHELL].concat()))
    };
    let mut attached = start("attached");
    attached.shows("ready>");
    idling(&cluster);
    let mut waiting = start("waiting");
    waiting.shows("GPU");
    drop((attached, waiting));
    cluster.open_gate("finish");
    for job in ["attached", "waiting"] {
        assert_eq!(cluster.ends(job, JobState::Failed).exit_code, Some(129));
    }

    let mut evicted = start("evicted");
    evicted.shows("ready>");
    cluster.ok(&["node", "preempt", "node-1", "--in", "1s"]);
    evicted.shows("interrupted");
    assert_eq!((evicted.ends(), evicted.is_raw()), (Some(1), false));
    cluster.ends("evicted", JobState::Cancelled);
}
