//! The real torchrun, with no flags. Its workers do without PyTorch, so that there can be many.

use serde_json::{Value, json};

use super::{Torch, succeeds};
use crate::cluster::Cluster;

const WORKER: &str = "
import multiprocessing, os, signal, sys, time
from pathlib import Path

env, warnings = os.environ, []
rank, scratch = int(env['RANK']), Path(env['SCRATCH'])

def note(name, *words):
    with open(scratch / name, 'a') as notes:
        notes.write(' '.join(map(str, words)) + '\\n')

def wait_until(condition):
    while not condition() and scratch.exists():
        time.sleep(0.05)

def await_warning(number):
    signal.signal(number, lambda *_: warnings.append(number))
    note('ready', rank)
    wait_until(lambda: warnings)

def save(text):
    entry = Path(env['GODWIT_CHECKPOINT_DIR'], 'last')
    entry.mkdir()
    (entry / 'state').write_text(text)
    (entry / 'DONE').touch()
";

/// Runs the script in each worker, under two shells. A second attempt notes what was saved.
fn launch(torch: &Torch, cluster: &Cluster, mut job: Value, script: &str) -> String {
    cluster.write("worker.py", format!("{WORKER}{script}"));
    job["run"] = r#"
        if [ $GODWIT_ATTEMPT != 1 ]; then note resumed $(cat $GODWIT_RESUME_FROM/state); exit; fi
        unset $WITHOUT
        sh -c 'torchrun $SCRATCH/worker.py; echo "launcher $?" >>$SCRATCH/ends'
        note ends "shell $?""#
        .into();
    torch.submit(cluster, job)
}

/// Once `ranks` workers are ready.
fn reclaim(cluster: &Cluster, job: &str, ranks: usize) {
    cluster.notes("ready", ranks);
    cluster.ok(&["node", "preempt", &cluster.running(job, 1)[0], "--in", "10m"]);
}

fn sorted(mut notes: Vec<String>) -> Vec<String> {
    notes.sort();
    notes
}

#[test]
fn ranks_are_numbered_over_unequal_nodes_and_without_gpus() {
    let Some(torch) = Torch::find() else { return };
    let cluster = Cluster::start("--gpus 2");
    let script = "note(env['GODWIT_JOB_NAME'], rank, env['WORLD_SIZE'], env['LOCAL_WORLD_SIZE'], \
                  env['GLOO_SOCKET_IFNAME'])";
    let jobs = [("three", 3), ("none", 0)]
        .map(|(name, gpus)| launch(&torch, &cluster, json!({"name": name, "gpus": gpus}), script));
    jobs.iter().for_each(|job| drop(succeeds(&cluster, job)));
    assert_eq!(sorted(cluster.notes("three", 3)), ["0 3 2 lo", "1 3 2 lo", "2 3 1 lo"]);
    assert_eq!(cluster.notes("none", 1), ["0 1 1 lo"]);
}

/// The wait is the subject: torchrun's 30 seconds are real time, and cannot be set.
#[test]
fn a_save_outlasts_torchruns_30_seconds_although_another_rank_has_failed() {
    let Some(torch) = Torch::find() else { return };
    let cluster = Cluster::start("");
    let script = "
await_warning(signal.SIGTERM)
if rank == 1:
    sys.exit(143)
wait_until(lambda: len(warnings) == 2)  # torchrun has begun to count.
time.sleep(33)
save('slowly')";
    // Older releases know neither variable.
    let env = json!({"WITHOUT": "PET_SHUTDOWN_TIMEOUT TORCH_ELASTIC_SHUTDOWN_TIMEOUT"});
    let job = json!({"gpus": 2, "env": env, "checkpoint": {"signal": "TERM", "grace": "5m"}});
    let job = launch(&torch, &cluster, job, script);
    reclaim(&cluster, &job, 2);
    assert_eq!(cluster.notes("resumed", 1), ["slowly"]);
    assert_eq!(cluster.notes("ends", 2), ["launcher 1", "shell 0"]);
}

#[test]
fn each_of_four_ranks_gets_usr1_once_and_no_wrapper_dies_first() {
    let Some(torch) = Torch::find() else { return };
    let cluster = Cluster::start("");
    let script = "
await_warning(signal.SIGUSR1)
note('warned', rank)
wait_until((scratch / 'leave').exists)
note('counted', rank, len(warnings))";
    let job =
        launch(&torch, &cluster, json!({"gpus": 4, "checkpoint": {"signal": "USR1"}}), script);
    reclaim(&cluster, &job, 4);
    cluster.notes("warned", 4);
    assert_eq!(cluster.notes("ends", 0), [""; 0]);
    cluster.open_gate("leave");
    assert_eq!(sorted(cluster.notes("counted", 4)), ["0 1", "1 1", "2 1", "3 1"]);
    assert_eq!(cluster.notes("ends", 2), ["launcher 0", "shell 0"]);
}

#[test]
fn data_loaders_survive_the_term_that_warns_their_ranks() {
    let Some(torch) = Torch::find() else { return };
    let cluster = Cluster::start("");
    let script = "
ours, theirs = multiprocessing.Pipe()
load = lambda: theirs.send(theirs.recv() + ' loaded')
multiprocessing.get_context('fork').Process(target=load).start()
theirs.close()
await_warning(signal.SIGTERM)
ours.send('batch')
batch = ours.recv()
note('stepped', batch)
if rank == 0:
    save(batch)";
    let job =
        launch(&torch, &cluster, json!({"gpus": 2, "checkpoint": {"signal": "TERM"}}), script);
    reclaim(&cluster, &job, 2);
    assert_eq!(cluster.notes("resumed", 1), ["batch loaded"]);
    assert_eq!(cluster.notes("stepped", 2), ["batch loaded"; 2]);
}
