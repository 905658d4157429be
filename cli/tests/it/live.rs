//! Launchers that start their own workers, and jobs that resize live.

use std::path::PathBuf;
use std::{env, fs};

use godwit_events::api::{JobState, JobView, MemberState};
use serde_json::json;

use crate::cluster::{Cluster, await_death, is_alive, watch};
use crate::examples::{example, repository};

/// Does as elastic horovodrun does: polls the script, and copies its variables to each new worker.
/// A worker notes who it is, and runs until its host is no longer listed or the test says so.
const LAUNCHER: &str = r#"
    [ "$(command -v ssh)" = "$GODWIT_SSH" ] || exit 90
    worker='. "$SCRATCH/job.sh"
        note workers $GODWIT_NODE $GODWIT_NODE_RANK $CUDA_VISIBLE_DEVICES $$ $(cat shipped) $PWD
        echo "hello from $GODWIT_NODE"
        gate "leave-$0"
        ls $GODWIT_CONTROL_DIR >"$SCRATCH/control-$0"'
    until [ -e "$SCRATCH/finish" ] || [ ! -d "$SCRATCH" ]; do
        now=$($GODWIT_DISCOVERY_SCRIPT | cut -d : -f 1 | xargs)
        [ "$now" = "$before" ] || note hosts $now
        for host in $now; do
            case " $before " in *" $host "*) continue ;; esac
            own="GODWIT_NODE=$GODWIT_NODE CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"
            (ssh -o BatchMode=yes $host "cd $PWD; $own sh -c '$worker' $host"; note ended $host $?) &
        done
        before=$now
        sleep 0.05
    done"#;

fn hasty(flags: &str) -> Cluster {
    let cluster = Cluster::start(flags);
    cluster.ok(&["policy", "set", "restart_cost=1s", "node_settle=0", "interval=200ms"]);
    cluster
}

/// The alias of a rank.
fn host(rank: usize) -> String {
    format!("127.77.0.{}", rank + 1)
}

#[track_caller]
fn lists(cluster: &Cluster, ranks: &[usize]) {
    let expected = ranks.iter().map(|rank| host(*rank)).collect::<Vec<_>>().join(" ");
    watch("the launcher is told", || cluster.notes("hosts", 1), |it| it.last() == Some(&expected));
}

/// Checks that the worker of this rank runs under its own member. Returns its node and pid.
#[track_caller]
fn worker(cluster: &Cluster, job: &str, rank: usize) -> (String, u32) {
    let is_its = |note: &String| note.split(' ').nth(1) == Some(&rank.to_string());
    let find = || cluster.notes("workers", 1).into_iter().find(is_its);
    let note = watch("the worker starts", find, Option::is_some).unwrap();
    let [node, _, gpus, pid, shipped, folder] = note.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{note}")
    };
    assert_eq!(node, cluster.status(job).attempts[0].members[rank].node.as_str());
    assert!(shipped == "yes" && folder.contains(&format!("/nodes/{node}/")), "{note}");
    let own = cluster.nodes().into_iter().find(|it| it.name.as_str() == node).unwrap();
    assert!(serde_json::to_string(&own).unwrap().contains(gpus), "{note}: {own:#?}");
    (node.into(), pid.parse().unwrap())
}

#[track_caller]
fn has_left(cluster: &Cluster, job: &str, rank: usize) {
    let is_so = |job: &JobView| job.attempts[0].members[rank].state == MemberState::Left;
    cluster.job_until(job, "lets a member go", is_so);
}

#[test]
fn a_live_job_grows_sheds_nodes_and_takes_them_back_within_one_attempt() {
    let mut cluster = hasty("--nodes 3 --gpus 1");
    cluster.write("code/shipped", "yes");
    cluster.ok(&["node", "drain", "node-3"]);
    let job = &cluster.submit(json!({
        "run": LAUNCHER, "run_on": "first", "resize": "live", "nodes": "1..3", "gpus_per_node": 1,
        "workdir": "code", "checkpoint": {"grace": "10m", "signal": "TERM"},
        "setup": r#"[ $GODWIT_NODE_RANK != 2 ] || { . "$SCRATCH/job.sh"; note slow; gate set-up; echo late; }"#,
    }));
    lists(&cluster, &[0, 1]);
    let ((_, first), (noticed, leaver)) = (worker(&cluster, job, 0), worker(&cluster, job, 1));

    cluster.spawn("follower", cluster.command(&["logs", "-f", job]));
    watch("it follows", || cluster.log("follower"), |log| log.contains("hello"));
    cluster.ok(&["node", "uncordon", "node-3"]);
    cluster.notes("slow", 1);
    let discovered = ["exec", job, "--", "sh", "-c", "$GODWIT_DISCOVERY_SCRIPT"];
    assert_eq!(cluster.ok(&discovered), format!("{}:1\n{}:1\n", host(0), host(1)));
    cluster.open_gate("set-up");
    lists(&cluster, &[0, 1, 2]);
    let (lost, _) = worker(&cluster, job, 2);
    watch("it follows the newcomer", || cluster.log("follower"), |log| log.contains("late"));

    // Its worker is neither signalled nor told to stop, and the node is freed as soon as it goes.
    cluster.ok(&["node", "preempt", &noticed, "--in", "1h"]);
    lists(&cluster, &[0, 2]);
    assert!(is_alive(leaver));
    cluster.open_gate(&format!("leave-{}", host(1)));
    assert_eq!(cluster.notes("ended", 1), [format!("{} 0", host(1))]);
    assert_eq!(fs::read(cluster.scratch().join(format!("control-{}", host(1)))).unwrap(), b"");
    has_left(&cluster, job, 1);

    cluster.vanish(&lost);
    cluster.restart(&lost);
    assert_eq!(cluster.notes("ended", 2)[1], format!("{} 255", host(2)));
    lists(&cluster, &[0, 3]);
    assert_eq!(worker(&cluster, job, 3).0, lost);
    cluster.ok(&["node", "uncordon", &noticed]);
    lists(&cluster, &[0, 3, 4]);
    let (rejoined, last) = worker(&cluster, job, 4);
    assert_eq!(rejoined, noticed);

    let greeted = |log: &String| log.matches("hello from").count() == 5;
    watch("the log has every worker", || cluster.ok(&["logs", job, "--rank", "0"]), greeted);
    assert!(is_alive(first));
    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(job).attempts.len(), 1);
    await_death(last);
}

#[test]
fn a_dismissed_node_goes_at_the_deadline_or_at_once_if_it_is_still_setting_up() {
    let cluster = hasty("--gpus 1");
    cluster.write("code/shipped", "yes");
    let job = &cluster.submit(json!({
        "run": LAUNCHER, "run_on": "first", "resize": "live", "nodes": "1..2", "gpus_per_node": 1,
        "workdir": "code", "checkpoint": {"grace": "1s"},
        "setup": r#"[ $GODWIT_NODE_RANK != 2 ] || { . "$SCRATCH/job.sh"; note slow; gate never; }"#,
    }));
    let (node, stubborn) = worker(&cluster, job, 1);
    cluster.ok(&["node", "drain", &node]);
    await_death(stubborn);
    has_left(&cluster, job, 1);
    cluster.ok(&["node", "uncordon", &node]);
    cluster.notes("slow", 1);
    cluster.ok(&["node", "drain", &node]);
    has_left(&cluster, job, 2);
    cluster.open_gate("finish");
    assert_eq!(cluster.succeeds(job).attempts.len(), 1);
}

#[test]
fn ssh_carries_streams_and_status_through_restarts_and_leaves_other_hosts_alone() {
    let mut cluster = Cluster::start("--gpus 2");
    let mock = cluster.write("bin/ssh", "#!/bin/sh\necho \"the other ssh: $*\"\n");
    fs::set_permissions(&mock, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", mock.parent().unwrap().display(), env::var("PATH").unwrap());
    let job = &cluster.submit(json!({"run_on": "first", "nodes": 2, "gpus_per_node": 2, "run": r#"
        [ "$(command -v ssh)" = "$GODWIT_SSH" ] || exit 90
        cat "$GODWIT_HOSTFILE"
        echo $GODWIT_MIN_WORKERS $GODWIT_MAX_WORKERS
        ssh -p 1 localhost true
        echo piped | ssh 127.77.0.2 '. "$SCRATCH/job.sh"; note pids $$; gate go; cat; exit 7'
        echo status $?"#, "env": {"PATH": path}}));
    cluster.job_pids(1);
    for process in ["node-1", "node-2", &cluster.leader()] {
        cluster.kill(process);
        cluster.restart(process);
    }
    cluster.open_gate("go");
    assert_eq!(cluster.succeeds(job).attempts.len(), 1);
    assert_eq!(
        cluster.ok(&["logs", job, "--rank", "0"]),
        "127.77.0.1 slots=2\n127.77.0.2 slots=2\n4 4\nthe other ssh: -p 1 localhost true\n\
         piped\nstatus 7\n"
    );
}

#[test]
fn a_stop_for_the_whole_job_reaches_a_worker_through_its_own_node_and_spares_ssh() {
    let cluster = Cluster::start("--gpus 1");
    for name in ["USR1", "TERM"] {
        let worker = format!(
            ". $SCRATCH/job.sh; trap 'await_stop; note told-{name}; gate saved-{name}; exit 0' {name}
            note ready-{name}; gate never"
        );
        let job = &cluster.submit(json!({
            "run_on": "first", "nodes": 2, "gpus_per_node": 1, "checkpoint": {"signal": name},
            "run": r#""$GODWIT_SSH" 127.77.0.2 'HOROVOD_LOCAL_RANK=0 sh -c "$WORKER"' && save 3"#,
            "env": {"WORKER": worker},
        }));
        cluster.notes(&format!("ready-{name}"), 1);
        cluster.ok(&["suspend", job]);
        cluster.notes(&format!("told-{name}"), 1);
        cluster.open_gate(&format!("saved-{name}"));
        let job = cluster.job_until(job, "is suspended", |job| job.state == JobState::Suspended);
        assert_eq!((job.checkpoints.len(), job.failures), (1, 0), "{job:#?}");
    }
}

#[test]
#[ignore = "Horovod takes minutes to build; ./x test-slow runs this"]
fn real_horovod_grows_and_shrinks_and_ends_with_the_weights_of_a_steady_run() {
    let tools = env::var_os("GODWIT_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
    assert!(tools.join("envs/horovod/.installed").exists(), "run scripts/install-env.sh horovod");
    let path = format!("{}/envs/horovod/bin:{}", tools.display(), env::var("PATH").unwrap());
    let mut cluster = hasty("--nodes 3 --gpus 1");
    let submit = |cluster: &Cluster, file: &str, flags: &[&str]| {
        let common = ["submit", "-q", file, "--env", &format!("PATH={path}")];
        cluster.ok(&[&common, flags].concat()).trim().to_owned()
    };
    let steps = |log: &str| -> Vec<String> {
        log.lines()
            .filter_map(|line| Some(format!("step {}", line.split_once(":step ")?.1)))
            .collect()
    };
    // Waits until the workers have regrouped at this size since the last call, and made progress.
    let mut seen = 0;
    let mut trains_on = |cluster: &Cluster, job: &str, workers: usize| {
        let log = || cluster.ok(&["logs", job, "--rank", "0"]);
        let regrouped = format!("one of {workers} workers");
        let is_so = |log: &String| {
            log[seen..].split_once(&regrouped).is_some_and(|(_, since)| !steps(since).is_empty())
        };
        seen = watch(&regrouped, log, is_so).len();
    };

    ["node-2", "node-3"].iter().for_each(|node| drop(cluster.ok(&["node", "drain", node])));
    let file = example("horovod/train.yaml");
    let job = &submit(&cluster, &file, &["--env", "STEPS=100000"]);
    trains_on(&cluster, job, 1);
    cluster.ok(&["node", "uncordon", "node-2"]);
    trains_on(&cluster, job, 2);
    cluster.ok(&["node", "uncordon", "node-3"]);
    trains_on(&cluster, job, 3);
    cluster.ok(&["node", "preempt", "node-2", "--in", "1h"]);
    trains_on(&cluster, job, 2);
    has_left(&cluster, job, 1);
    cluster.vanish("node-3");
    trains_on(&cluster, job, 1);
    cluster.restart("node-3");
    trains_on(&cluster, job, 2);
    assert_eq!(cluster.status(job).attempts.len(), 1);

    cluster.ok(&["suspend", job]);
    let suspended = cluster.job_until(job, "is suspended", |job| job.state == JobState::Suspended);
    let saved = suspended.checkpoints.last().unwrap().entry.strip_prefix("step-").unwrap();
    cluster.ok(&["resume", job]);
    let log = || cluster.ok(&["logs", job, "--rank", "0", "--attempt", "2"]);
    cluster.running(job, 2);
    let resumed = watch("it trains again", log, |log| !steps(log).is_empty());
    assert!(resumed.contains(&format!("workers from step {saved}\n")), "{resumed}");
    cluster.ok(&["cancel", job]);
    cluster.ends(job, JobState::Cancelled);

    // The same script at a fixed size, which goes by the host file.
    let last = steps(&resumed).remove(0);
    let count = format!("STEPS={}", last.split([' ', ':']).nth(1).unwrap());
    cluster
        .write("steady/train_horovod.py", fs::read(example("horovod/train_horovod.py")).unwrap());
    cluster.write("steady/job.yaml", fs::read_to_string(file).unwrap().replace("resize: live", ""));
    let flags = ["--nodes", "2", "--env", &count, "--env", "STEP_SECONDS=0"];
    let steady = &submit(&cluster, "steady/job.yaml", &flags);
    cluster.succeeds(steady);
    let log = cluster.ok(&["logs", steady, "--rank", "0"]);
    assert!(log.contains("node-3 is one of 2 workers"), "{log}");
    assert_eq!(steps(&log).last(), Some(&last));
}
